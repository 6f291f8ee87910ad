"""Attends to what must not wait behind a slow call.

The answers of the quick calls before it are thus written within about 20 ms. No thread can run
during C code that keeps the interpreter's lock, so they then wait for that code.
"""

import contextlib
import threading
import time
from collections.abc import Callable

# Each look takes the interpreter's lock away from the function, so it is not done more often.
LOOK_SECONDS = 0.01


class Watcher:
    """A thread that calls `look` now and then, while `working` is set."""

    def __init__(self, look: Callable[[], None]) -> None:
        self.working = threading.Event()
        self._is_stopped = False
        threading.Thread(target=self._watch, args=[look], name="fanpipe watch", daemon=True).start()

    def stop(self) -> None:
        self._is_stopped = True
        self.working.set()

    def _watch(self, look: Callable[[], None]) -> None:
        # The thread that does the work meets the same error at its next write.
        with contextlib.suppress(OSError):
            while not self._is_stopped and self.working.wait():
                time.sleep(LOOK_SECONDS)
                look()
