"""An smbd of a test's own, and smbclient to talk to it. It needs root.

Its configuration, passwords and state are in one directory. It runs in a network namespace that has
only loopback, so it can neither reach nor be reached by anything else.
"""

import os
import pwd
import subprocess

from harness.volume import TIMEOUT, wait_until

DIRECTORIES = ("private dir", "lock directory", "state directory", "cache directory",
               "pid directory", "ncalrpc dir", "binddns dir")

CONFIGURATION = """\
[global]
server role = standalone server
interfaces = 127.0.0.1
bind interfaces only = yes
smb ports = 445
disable netbios = yes
load printers = no
usershare max shares = 0
"""

NETWORK = "ip link set lo up && hostname localhost"


class Samba:
    """Serves `shares`, which is a part of an smb.conf, to `user`."""

    def __init__(self, home, shares, user):
        self.home, self.daemon = home, None
        self.account, self.password = pwd.getpwuid(user.uid).pw_name, os.urandom(8).hex()
        self.environment = {"PATH": f"{os.environ['PATH']}:/usr/sbin", "LC_ALL": "C.UTF-8",
                            "TZ": "UTC", "PASSWD": self.password}
        self.configuration = home / "smb.conf"
        places = "".join(f"{name} = {home}/{name.split()[0]}\n" for name in DIRECTORIES)
        home.mkdir()
        self.configuration.write_text(CONFIGURATION + places + shares)
        for name in DIRECTORIES:
            (home / name.split()[0]).mkdir()

    def start(self):
        # As it ends, smbd signals its whole process group. So it gets one of its own.
        self.daemon = subprocess.Popen(
            ["unshare", "--net", "--uts", "sh", "-c", f'{NETWORK} && exec "$@"', "sh",
             "smbd", "--foreground", "--no-process-group", "--debug-stdout",
             f"--configfile={self.configuration}", f"--log-basename={self.home}"],
            env=self.environment, cwd=self.home, start_new_session=True, text=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self._await((self.home / "pid/smbd.pid").exists, "smbd, and so its namespace")
        self._await(self.addresses, "smbd to listen")
        added = self.run("smbpasswd", "-c", self.configuration, "-s", "-a", self.account,
                         input=f"{self.password}\n" * 2)
        assert added.returncode == 0, added

    def close(self):
        """Its output ends when the last of its children has, and so has let go of the share."""
        if self.daemon:
            daemon, self.daemon = self.daemon, None
            daemon.terminate()
            print(daemon.communicate(timeout=TIMEOUT)[0])

    def run(self, *command, **options):
        return subprocess.run(
            ["nsenter", f"--target={self.daemon.pid}", "--net", "--uts", *command],
            env=self.environment, capture_output=True, encoding="utf-8", timeout=TIMEOUT, **options)

    def addresses(self):
        return [line.split()[4] for line in self.run("ss", "-Hltun").stdout.splitlines()]

    def client(self, share, commands, directory):
        return self.run("smbclient", f"//127.0.0.1/{share}", f"--configfile={self.configuration}",
                        f"--user={self.account}", "--use-kerberos=off", f"--command={commands}",
                        cwd=directory, stdin=subprocess.DEVNULL)

    def _await(self, condition, what):
        wait_until(lambda: self.daemon.poll() is not None or condition(), what)
        assert self.daemon.poll() is None, "smbd has ended"
