"""The thread that reads the caller's items and sends them to the engine.

It is a thread so that results keep coming while the iterable blocks.
"""

import contextlib
import contextvars
import pickle
import threading
from collections.abc import Iterator
from itertools import islice
from typing import Any, Optional

from . import _records
from ._engine import Engine
from ._pickling import LARGE, NUMBERS, ItemPickler
from ._records import FRAME, Kind, Piece
from ._watcher import Watcher

# For each item that the workers can hold, this many may be on their way there or back.
AHEAD = 4

# Fewer are on their way if their results are likely to take more bytes than this.
MOST_EXPECTED = 64 << 20

# Small items are sent once there are this many bytes of them.
RECORD_SIZE = 128 * 1024


class Feeder:
    def __init__(
        self, engine: Engine, setup: bytes, items: Iterator[Any], pickler: ItemPickler, batch: int
    ) -> None:
        self.error: Optional[BaseException] = None
        """What the iterable has raised."""
        self._engine, self._pickler, self._batch = engine, pickler, batch
        self._frames: list[bytes] = []
        self._sending = threading.Lock()
        self._changed = threading.Condition()
        self._read = self._answered = self._dealt = 0
        # What the workers hold before the first answer, which is one batch for each slot.
        self._first_dealt = 0
        self._answer_size = 1
        self._is_paused = self._is_stopped = self._has_ended = False
        self._watcher = Watcher(self._flush)
        run = contextvars.copy_context().run
        arguments = (self._feed, setup, items)
        threading.Thread(target=run, args=arguments, name="fanpipe items", daemon=True).start()

    def set_dealt(self, count: int) -> None:
        with self._changed:
            self._dealt = count
            if not self._answered:
                self._first_dealt = count
            self._notify()

    def add_answered(self, count: int, size: int) -> None:
        with self._changed:
            self._answered += count
            self._answer_size = size // count + 1
            self._notify()

    def set_paused(self, is_paused: bool) -> None:
        if is_paused != self._is_paused:
            with self._changed:
                self._is_paused = is_paused
                self._notify()

    def stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            self._changed.notify()
        self._watcher.stop()

    def is_answered(self) -> bool:
        """Whether the items have ended, and each has had its answer."""
        return self._has_ended and self._answered == self._read

    def _notify(self) -> None:
        if self._room():
            self._changed.notify()

    def _room(self) -> int:
        """How many items to read now. It is whole batches, and enough to be worth a wake-up."""
        fitting = max(MOST_EXPECTED // self._answer_size, 2 * (self._first_dealt + self._batch))
        window = min(AHEAD * (self._dealt + 2 * self._batch), fitting)
        room = window - (self._read - self._answered)
        return 0 if self._is_paused or room < window // AHEAD else room - room % self._batch

    def _feed(self, setup: bytes, items: Iterator[Any]) -> None:
        # If the engine has gone, the thread that reads the results says why.
        with contextlib.suppress(OSError):
            self._engine.send(_records.pack(Kind.SETUP, [setup]))
            while not self._has_ended:
                with self._changed:
                    self._changed.wait_for(lambda: self._is_stopped or self._room())
                    room = self._room()
                if self._is_stopped:
                    return
                self._watcher.working.set()
                try:
                    self._has_ended = self._read_items(islice(items, room)) < room
                except BaseException as error:
                    self.error, self._has_ended = error, True
                self._watcher.working.clear()
                self._flush()
            self._engine.send(_records.pack(Kind.JOBS, []))

    def _read_items(self, items: Iterator[Any]) -> int:
        """Each item is pickled at once, as the iterable may change it to make the next.

        Short text goes as UTF-8. That is quicker, and never looks like a pickle.
        """
        add, header, dumps = self._frames.append, FRAME.pack, pickle.dumps
        before, size = self._read, 0
        for item in items:
            if self._is_stopped:
                break
            self._read += 1
            if type(item) is str and len(item) < LARGE:
                data = item.encode("utf-8", "surrogatepass")
            elif type(item) in NUMBERS:
                data = dumps(item)
            else:
                pieces, length = self._pickler.dump_item(item)
                if length >= LARGE:
                    self._flush([header(0, length), *pieces])
                    continue
                data = b"".join(pieces)
            add(header(0, len(data)) + data)
            size += len(data)
            if size >= RECORD_SIZE and (self._read - before) % self._batch == 0:
                self._flush()
                size = 0
        return self._read - before

    def _flush(self, last: Optional[list[Piece]] = None) -> None:
        with self._sending:
            # Frames are appended without the lock, so only those copied here may be removed.
            frames = self._frames[:]
            del self._frames[: len(frames)]
            if frames:
                self._engine.send(_records.pack(Kind.JOBS, [b"".join(frames)]))
            if last:
                self._engine.send(_records.pack(Kind.JOBS, last))
