"""Every shell block of every recipe. `make test-cloud` runs this, since it installs shellcheck."""

import subprocess

import pytest

from harness.recipes import PAGES, blocks

pytestmark = pytest.mark.cloud

BLOCKS = [pytest.param(text, id=f"{page.stem}-{number}") for page in sorted(PAGES.glob("*.md"))
          for number, text in enumerate(blocks(page.name), 1)]
OPENINGS = {"#!/bin/sh": "set -eu", "#!/bin/bash": "set -euo pipefail"}


@pytest.mark.parametrize("text", BLOCKS)
def test_a_block_passes_shellcheck_and_a_script_stops_on_errors(text):
    first, *rest = text.splitlines()
    is_script = first.startswith("#!")
    result = subprocess.run(["shellcheck", *([] if is_script else ["--shell=sh"]), "-"], input=text,
                            capture_output=True, encoding="utf-8")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    if is_script:
        assert next(line for line in rest if not line.startswith("#")) == OPENINGS[first]
