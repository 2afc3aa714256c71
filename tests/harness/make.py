"""The project's own Makefile, run as a user would run it."""

import os
import subprocess

from harness.volume import BUILD, ROOT


def make(*arguments, source=ROOT, **options):
    """Runs make afresh, whichever make is running the tests."""
    environment = {name: value for name, value in os.environ.items()
                   if name not in ("MAKEFLAGS", "MAKELEVEL", "BUILD", "PREFIX", "DESTDIR")}
    return subprocess.run(["make", "-s", "-C", source, *arguments], env=environment,
                          capture_output=True, text=True, **options)


def make_from_build(*arguments, **options):
    """The same with the programs under test, which it does not rebuild."""
    build = os.path.relpath(BUILD, ROOT)
    return make("-o", "all", f"BUILD={build}", "MAKE=make -o all", *arguments, **options)
