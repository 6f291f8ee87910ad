"""Reads the consumer's requests, many at a time, and gives back those that it recalls."""

import contextlib
import json
import os
import select
import sys
import threading
from collections import deque
from collections.abc import Iterator
from operator import index
from typing import Union

from ._answers import Answers

Frame = Union[str, dict[str, str]]

# The id, the job, and whether the next request belongs to the same batch.
Request = tuple[int, str, bool]

RECALL = b'{"recall":true}\n'

# What a pipe holds on Linux.
READ_SIZE = 64 * 1024

# A consumer sends fewer requests ahead than this, so no recall can lie behind them.
MOST_READ_AHEAD = 5000


class Requests:
    def __init__(self, descriptor: int, answers: Answers) -> None:
        self._descriptor, self._answers = descriptor, answers
        self._waiting: deque[Request] = deque()
        self._unfinished = bytearray()
        self._has_ended = self._is_bad = False
        self._reading = threading.Lock()
        self._input = select.poll()
        self._input.register(descriptor, select.POLLIN)

    def wait(self) -> bool:
        """Waits for a request, and returns whether one has come."""
        with self._reading:
            while not self._waiting and not self._has_ended:
                self._read()
        if self._is_bad and not self._waiting:
            print(
                'fanpipe: expected requests such as {"id":1,"job":"text"} on stdin. '
                "Start this program with `fanpipe-consumer --persistent -- PROGRAM`.",
                file=sys.stderr,
            )
            sys.exit(2)
        return bool(self._waiting) or not self._has_ended

    def take(self) -> Iterator[Request]:
        """The requests that have arrived. Another thread may give the last ones back meanwhile."""
        with contextlib.suppress(IndexError):
            yield from iter(self._waiting.popleft, None)

    def look_for_recall(self) -> None:
        """Never waits."""
        if self._reading.acquire(blocking=False):
            try:
                while len(self._waiting) < MOST_READ_AHEAD and self._can_read():
                    self._read()
            finally:
                self._reading.release()

    def _can_read(self) -> bool:
        return not self._has_ended and bool(self._input.poll(0))

    def _read(self) -> None:
        block = os.read(self._descriptor, READ_SIZE)
        self._has_ended = not block
        end = block.rfind(b"\n") + 1
        if block and not end:
            self._unfinished += block
            return
        *recalled, rest = (self._unfinished + block[:end]).split(RECALL)
        self._unfinished = bytearray(block[end:])
        for lines in recalled:
            self._add(lines)
            self._answers.waiting += [b'{"id":%d,"returned":true}\n' % it[0] for it in self.take()]
            self._answers.flush()
        self._add(rest)

    def _add(self, lines: bytearray) -> None:
        try:
            # One call for all the lines costs a fraction of a call for each.
            requests = json.loads(b"[" + lines.removesuffix(b"\n").replace(b"\n", b",") + b"]")
            self._waiting += [
                (
                    index(it["id"]),
                    job if type(job := it["job"]) is str else _text(job),
                    "more" in it,
                )
                for it in requests
            ]
        except (ValueError, LookupError, TypeError):
            self._has_ended = self._is_bad = True


def _text(job: Union[Frame, list[Frame]]) -> str:
    if isinstance(job, list):
        return "\t".join(map(_text, job))
    if isinstance(job, str):
        return job
    return bytes.fromhex(job["hex"]).decode(errors="surrogateescape")
