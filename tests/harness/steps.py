"""What a reader does with a section of the manual, block by block.

A reader saves a block that follows "Save this as `FILE`:", adds an fstab block to /etc/fstab, and
runs a shell block. `steps.py PAGE HEADING` prints a shell script that does so.
"""

import re
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

_BLOCK = re.compile(r"(?:Save\sthis\sas\s`([^`]+)`:\n\n)?^```(\w*)\n(.*?)^```$", re.S | re.M)


class Step(NamedTuple):
    file: str
    language: str
    text: str

    def command(self):
        text = shlex.quote(self.text)
        if self.file:
            return f"printf %s {text} >{shlex.quote(self.file)}"
        return f"printf %s {text} >>/etc/fstab" if self.language == "fstab" else f"sh -exc {text}"


def section(page, heading):
    found = re.search(rf"^## {re.escape(heading)}\n(.*?)(?=^## |\Z)", page.read_text(), re.S | re.M)
    assert found, f"{page} has no section '{heading}'"
    return found[1]


def steps(text):
    blocks = [Step(*found) for found in _BLOCK.findall(text)]
    return [step for step in blocks if step.file or step.language in ("fstab", "sh")]


if __name__ == "__main__":
    page, heading = sys.argv[1:]
    print("set -e", *(step.command() for step in steps(section(Path(page), heading))), sep="\n")
