"""Writes lines of answers several at a time."""

import threading

from . import _streams


class Answers:
    def __init__(self, descriptor: int) -> None:
        self.waiting: list[bytes] = []
        self._descriptor = descriptor
        self._writing = threading.Lock()

    def flush(self) -> None:
        with self._writing:
            # Lines are appended without the lock, so only those copied here may be removed.
            lines = self.waiting[:]
            del self.waiting[: len(lines)]
            _streams.write(self._descriptor, b"".join(lines))
