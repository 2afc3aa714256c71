"""Makes requests overlap in a chosen order, by having the shim hold them at chosen calls.

The shim cannot tell whose a call is. So mount with `nopoll`, and set its `hurry` to 0.
"""

import concurrent.futures
import contextlib
import math
import time

from harness.volume import wait_until
from shim import HOLD

# A request may rightly wait for one that is held. After this many seconds it is taken to be.
BLOCKED_AFTER = 0.25


class Request:
    """An action on the mount, in a thread of its own. It starts when it is first run."""

    def __init__(self, shim, gate, start):
        self._shim, self._gate, self._start = shim, gate, start
        self._future = None

    def go_on(self):
        """Returns whether it has ended."""
        self._shim.waiting[self._gate] = 0
        self._future = self._future or self._start()
        return self._future.done()

    def run_to(self, kinds, nth=1, may_block=False):
        """Returns whether it is now held at its nth further call of these kinds."""
        shim = self._shim
        deadline = time.monotonic() + (BLOCKED_AFTER if may_block else math.inf)
        shim.gate = self._gate
        shim.arm(HOLD, kinds, nth)
        self.go_on()
        wait_until(lambda: shim.waiting[self._gate] or self._future.done()
                   or time.monotonic() > deadline, "a call to hold")
        shim.disarm()
        return bool(shim.waiting[self._gate])

    def run(self):
        """Until it ends, or is blocked."""
        self.go_on()
        concurrent.futures.wait([self._future], BLOCKED_AFTER)

    def result(self, timeout=None):
        return self._future.result(timeout)


@contextlib.contextmanager
def overlapping(shim):
    """Gives request(action, *args), which makes a Request. At the end, all are run to theirs."""
    requests = []

    def request(action, *args):
        requests.append(Request(shim, len(requests), lambda: pool.submit(action, *args)))
        return requests[-1]

    with concurrent.futures.ThreadPoolExecutor(len(shim.waiting)) as pool:
        try:
            yield request
        finally:
            shim.disarm()
            wait_until(lambda: all([each.go_on() for each in requests]), "the requests to end")
