"""Writes the answers of one slot of `fanpipe.map`, several at a time."""

import os
import pickle
import sys
import threading
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

from . import _pickling, _records, _streams
from ._errors import NotPortable, describe
from ._pickling import LARGE, NUMBERS, TEXTS
from ._records import Kind, Piece


class Results:
    """Answers are added in the order of their items. `_call.py` has the other end."""

    def __init__(self, descriptor: int) -> None:
        self.position = 0
        """The position of the first item whose answer has not been written."""
        self._descriptor = descriptor
        self._waiting: list[object] = []
        self._pickler = _pickling.Pickler(_pickling.received)
        self._writing = threading.RLock()

    def add(self, result: Any) -> None:
        kind = type(result)
        if (kind in TEXTS and len(result) < LARGE) or kind in NUMBERS:
            return self._waiting.append(result)
        # It is pickled at once, as the function's next call may change it.
        pieces, length = self._pickler.dump_pieces(result, "its result")
        if length < LARGE:
            self._waiting.append((b"".join(pieces),))
        else:
            self._write_next(Kind.DONE, [_records.ONE, *pieces])

    def add_exception(self, error: Exception) -> None:
        if isinstance(error, NotPortable):
            return self._waiting.append((None, str(error)))
        text = f"{os.uname().nodename}\n{_format_traceback(error)}"
        try:
            self._waiting.append((self._pickler.dump_exception(error), describe(error), text))
        except NotPortable as reason:
            self._waiting.append((None, str(reason), text))

    def add_failed_try(self, error: Exception) -> None:
        self._write_next(Kind.FAILED, [describe(error)[:1000].encode()])

    def give_back(self, position: int, count: int) -> None:
        self._write(_records.pack(Kind.RETURNED, [], position, count))

    def refuse(self, reason: str) -> NoReturn:
        """The worker leaves the run, and its items go to other hosts."""
        self._write(_records.pack(Kind.REFUSAL, [reason.encode()]))
        sys.exit(2)

    def flush(self) -> None:
        with self._writing:
            # Answers are appended without the lock, so only those copied here may be removed.
            if answers := self._waiting[:]:
                del self._waiting[: len(answers)]
                body = [_records.MANY, pickle.dumps(answers)]
                self._write(_records.pack(Kind.DONE, body, self.position, len(answers)))
                self.position += len(answers)

    def _write_next(self, kind: Kind, body: Sequence[Piece]) -> None:
        with self._writing:
            self.flush()
            self._write(_records.pack(kind, body, self.position, 1))
            self.position += 1

    def _write(self, pieces: list[Piece]) -> None:
        with self._writing:
            for piece in pieces:
                _streams.write(self._descriptor, piece)


def _format_traceback(error: Exception) -> str:
    frames = error.__traceback__
    # The first frames are this package's own.
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("fanpipe."):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
