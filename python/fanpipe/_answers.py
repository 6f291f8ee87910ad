"""Writes answers several at a time, without leaving any behind a slow call."""

import contextlib
import os
import threading
import time

# Each look takes the interpreter's lock away from the function, so it is not done more often.
LOOK_SECONDS = 0.01


class Answers:
    """Lines for the consumer. While `working` is set, a thread writes any that are left waiting."""

    def __init__(self, descriptor: int) -> None:
        self.waiting: list[bytes] = []
        self.working = threading.Event()
        self._descriptor = descriptor
        self._writing = threading.Lock()
        threading.Thread(target=self._watch, name="fanpipe answers", daemon=True).start()

    def flush(self) -> None:
        with self._writing:
            # Lines are appended without the lock, so only those copied here may be removed.
            lines = self.waiting[:]
            del self.waiting[: len(lines)]
            data = memoryview(b"".join(lines))
            while data:
                data = data[os.write(self._descriptor, data) :]

    def _watch(self) -> None:
        # The main thread meets the same error at its next write.
        with contextlib.suppress(BrokenPipeError):
            while self.working.wait():
                time.sleep(LOOK_SECONDS)
                self.flush()
