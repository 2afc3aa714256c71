"""The shell blocks of docs/recipes/, taken from the pages so that a test runs what a user would."""

import os
import re
import shutil
import subprocess

from harness.volume import BUILD, ROOT, TIMEOUT, is_mounted, unmount

PAGES = ROOT / "docs/recipes"


def blocks(page, language="sh|bash"):
    return re.findall(rf"^```(?:{language})\n(.*?)^```$", (PAGES / page).read_text(), re.S | re.M)


def block(page, containing, language="sh|bash"):
    [found] = [text for text in blocks(page, language) if containing in text]
    return found


def contents(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*")
            if path.is_file() and ".crcfs" not in path.parts}


class Shell:
    """Runs blocks with the programs of the build. `places` maps a page's paths to a test's."""

    def __init__(self, directory, places=None, environment=None):
        self.directory, self.places = directory, places or {}
        self.bin, self.tmp, self.cwd = (directory / name for name in ("bin", "tmp", "cwd"))
        for path in self.bin, self.tmp, self.cwd:
            path.mkdir(parents=True)
        self.environment = {"LC_ALL": "C.UTF-8", "HOME": str(directory), "TMPDIR": str(self.tmp),
                            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", ""),
                            "PATH": os.environ["PATH"], **(environment or {})}
        self.real_path = f"{BUILD}:{self.environment['PATH']}"
        self.environment["PATH"] = f"{self.bin}:{self.real_path}"

    def stand_in(self, program, body):
        """Puts a script in a program's place. In `body`, "$real" is the program itself."""
        real = shutil.which(program, path=self.real_path)
        (self.bin / program).write_text(f"#!/bin/sh\nreal='{real}'\n{body}\n")
        (self.bin / program).chmod(0o755)

    def placed(self, text):
        """A place must not end inside a word: /backup is no part of /backups."""
        if not self.places:
            return text
        places = "|".join(map(re.escape, sorted(self.places, key=len, reverse=True)))
        return re.sub(rf"(?:{places})(?!(?<=\w)\w)", lambda found: str(self.places[found[0]]), text)

    def save(self, text):
        """A block with no #! line is one to paste, so its shell gets no option."""
        text = self.placed(text)
        script = self.directory / "recipe"
        script.write_text(text if text.startswith("#!") else f"#!/bin/sh\n{text}")
        script.chmod(0o755)
        return script

    def command(self, *command, input=""):
        result = subprocess.run(command, env=self.environment, cwd=self.cwd, input=input,
                                capture_output=True, encoding="utf-8", errors="surrogateescape",
                                timeout=TIMEOUT)
        assert "Sanitizer" not in result.stderr, result.stderr
        return result

    def run(self, text, *arguments, **options):
        """However a recipe ends, it must leave no file of its own behind."""
        result = self.command(self.save(text), *arguments, **options)
        assert [*self.tmp.iterdir(), *self.cwd.iterdir()] == [], result
        return result

    def succeed(self, text):
        result = self.run(text)
        assert result.returncode == 0, result
        return result


class Machine(Shell):
    """The volume is the pages' /mnt/pool and /srv/nas. Their other paths are beneath `root`.

    There is no fstab line and no systemd here, so mount, umount and systemctl are stand-ins.
    tests/install/fresh.sh follows the NAS recipe with real mounts.
    """

    def __init__(self, volume, places=None):
        self.volume, self.root = volume, volume.directory / "root"
        self.calls_path = volume.directory / "calls"
        self.calls_path.touch()
        present = "/backup", "/mnt/new", "/usr/local/bin", "/var/backups"
        others = *present, "/var/lib/crcfs", "/var/tmp/restored"
        super().__init__(volume.directory / "user", {
            "/mnt/pool": volume.source, "/srv/nas": volume.mnt,
            **{path: self.root / path[1:] for path in others}, **(places or {})})
        for path in present:
            (self.root / path[1:]).mkdir(parents=True)
        self.watch("systemctl", "true")
        self.watch("umount", f"fusermount3 -u {volume.mnt}")
        self.set_fstab("nocreate")

    def watch(self, program, body='exec "$real" "$@"'):
        self.stand_in(program, f"echo {program} >>{self.calls_path}\n{body}")

    def set_fstab(self, options):
        """The pool is a plain directory, so mounting it is nothing."""
        source, mnt = self.volume.source, self.volume.mnt
        self.watch("mount", f'[ "$1" = {source} ] || exec crcfs -o {options} {source} {mnt}')

    @property
    def calls(self):
        return self.calls_path.read_text().split()

    def close(self):
        """Unmounts what a recipe has mounted."""
        if not self.volume.daemon and is_mounted(self.volume.mnt):
            unmount(self.volume.mnt)
            self.volume.ctl("status")  # waits for the daemon to finish
