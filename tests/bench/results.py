"""What a benchmark has measured, as figures.py gets it: a JSON line for each comparison."""

import json
import os
import statistics
from typing import NamedTuple


def spread(values):
    return statistics.median(values), min(values), max(values)


class Result(NamedTuple):
    title: str
    ours: str
    peer: str  # the best of the other contenders
    figures: dict  # each contender's median
    ratio: list  # of ours to the peer; then, if there were rounds, the ends of its range
    cpu: dict = {}  # of a mount: each daemon's microseconds for an operation

    def record(self):
        """Adds it to the file that $BENCH_RESULTS names, if any."""
        if path := os.environ.get("BENCH_RESULTS"):
            with open(path, "a") as file:
                print(json.dumps(self._asdict()), file=file)


def read_results(path):
    return [Result(**json.loads(line)) for line in path.read_text().splitlines()]
