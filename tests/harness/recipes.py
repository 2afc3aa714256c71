"""The shell blocks of docs/recipes/, taken from the pages so that a test runs what a user would."""

import os
import re
import shutil
import subprocess

from harness.volume import BUILD, ROOT, TIMEOUT

PAGES = ROOT / "docs/recipes"


def blocks(page):
    return re.findall(r"^```(?:ba)?sh\n(.*?)^```$", (PAGES / page).read_text(), re.S | re.M)


def block(page, containing):
    [found] = [text for text in blocks(page) if containing in text]
    return found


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

    def save(self, text):
        """A block with no #! line is one to paste, so its shell gets no option."""
        if self.places:
            pattern = "|".join(map(re.escape, sorted(self.places, key=len, reverse=True)))
            text = re.sub(pattern, lambda found: str(self.places[found[0]]), text)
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
