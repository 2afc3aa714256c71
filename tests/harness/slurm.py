"""A one-node Slurm of a test's own. It needs root.

Its key, state and configuration are in one directory. It runs in a network namespace that has only
loopback, so it can neither reach nor be reached by anything else, a real cluster included.
"""

import os
import subprocess

from harness.volume import BUILD, TIMEOUT, wait_until

CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=localhost Default=YES
"""

# To getaddrinfo(), a machine whose only address is 127.0.0.1 has no IPv4.
NETWORK = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && hostname localhost"


class Slurm:
    def __init__(self, home):
        self.home, self.daemons = home, []
        self.environment = {name: value for name, value in os.environ.items()
                            if not name.startswith(("SLURM", "SBATCH", "SQUEUE", "SCANCEL"))}
        self.environment.update(SLURM_CONF=f"{home}/slurm.conf",
                                PATH=f"{BUILD}:{os.environ['PATH']}:/usr/sbin")

    def start(self):
        home = self.home
        (home / "slurm.conf").write_text(CONFIGURATION.format(home=home))
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(os.urandom(128))
        self._spawn("unshare", "--net", "--uts", "sh", "-c", f'{NETWORK} && exec "$@"', "sh",
                    "munged", "--foreground", f"--socket={home}/munge.socket",
                    *(f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed")))
        self._await((home / "munge.socket").exists, "munged")
        self._spawn(*self.inside("slurmctld", "-D"))
        self._spawn(*self.inside("slurmd", "-D"))
        self._await(lambda: self.run("sinfo", "-h", "-o%T").stdout == "idle\n", "the node")

    def close(self):
        try:
            if len(self.daemons) == 3 and self._is_up():
                self.cancel_all()
        finally:
            for daemon in reversed(self.daemons):
                daemon.terminate()
                daemon.wait(TIMEOUT)

    def inside(self, *command):
        return ["nsenter", f"--target={self.daemons[0].pid}", "--net", "--uts", *command]

    def run(self, *command):
        return subprocess.run(self.inside(*command), env=self.environment, capture_output=True,
                              text=True, timeout=TIMEOUT)

    def tasks(self, *options):
        """Those in the queue, as JOB_INDEX."""
        result = self.run("squeue", "--noheader", "--array", "--format=%i", *options)
        assert result.returncode == 0, result.stderr
        return result.stdout.split()

    def cancel_all(self):
        self.run("scancel", "--partition=all")
        self._await(lambda: not self.tasks(), "an empty queue")

    def _spawn(self, *command):
        with open(self.home / "log", "ab") as log:
            self.daemons.append(subprocess.Popen(command, env=self.environment, cwd=self.home,
                                                 stdin=subprocess.DEVNULL, stdout=log, stderr=log))

    def _is_up(self):
        return all(daemon.poll() is None for daemon in self.daemons)

    def _await(self, condition, what):
        wait_until(lambda: not self._is_up() or condition(), what)
        assert self._is_up(), (self.home / "log").read_text()
