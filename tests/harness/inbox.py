"""An alert program that keeps what it is told."""

import json


class Inbox:
    def __init__(self, directory, then=""):
        self.program, self.path = directory / "alert", directory / "alert.jsonl"
        self.program.write_text(f'#!/bin/sh\ncat >>"$0.jsonl"\n{then}\n')
        self.program.chmod(0o755)

    def read(self):
        text = self.path.read_text() if self.path.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]
