"""The process of one slot of `fanpipe.map`. It loads the function, and calls it with each item."""

import contextlib
import io
import os
import pickle
import select
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from . import _batches, _ending, _records, _setup, _streams
from ._errors import NotPortable, describe
from ._records import Kind, Piece, Record
from ._watcher import Watcher

# No text in UTF-8 starts with this byte.
PICKLE_START = pickle.PROTO[0]


def main() -> None:
    streams = _streams.take()
    # With a larger buffer it could read a recall ahead, which `poll` would then not show.
    requests = io.BufferedReader(io.FileIO(streams.requests, closefd=False), buffer_size=1)
    modules_folder = os.environ.pop("FANPIPE_MODULES", "")
    with _ending.despite_threads():
        with contextlib.suppress(BrokenPipeError):
            if first := _records.read(requests):
                setup = _setup.apply(first.body, modules_folder)
                slot = Slot(setup, streams, is_remote=bool(modules_folder))
                while record := _records.read(requests):
                    if record.kind == Kind.JOBS:
                        slot.answer(record)
        # The caller has all its results, and must not wait for a thread that never ends.
        sys.exit(0)


class Slot:
    def __init__(self, setup: _setup.Setup, streams: _streams.Streams, is_remote: bool) -> None:
        # It needs cloudpickle, which has only now reached this host.
        from ._results import Results

        self._streams, self._tries, self._is_remote = streams, setup.tries, is_remote
        self._takes_batches = bool(os.environ.pop("FANPIPE_BATCH"))
        self._function = self._load(setup.function)
        self._results = Results(streams.answers)
        self._is_last_try = True
        # The items of the present request that have not started, and the position after them.
        self._unstarted: tuple[Iterator[Piece], int] = (iter([]), 0)
        self._input = select.poll()
        self._input.register(streams.requests, select.POLLIN)
        self._watcher = Watcher(self._look)
        _streams.write(streams.answers, _streams.GREETING)

    def answer(self, request: Record) -> None:
        items = _records.split_items(request.body)
        self._results.position = request.position
        self._is_last_try = request.number >= self._tries
        self._watcher.working.set()
        try:
            if self._takes_batches:
                self._call_with_batch(items)
            else:
                self._unstarted = (iter(items), request.position + len(items))
                self._call_with_each(self._unstarted[0])
        finally:
            self._watcher.working.clear()
            self._results.flush()

    def _load(self, pickled: bytes) -> Callable[[Any], object]:
        try:
            function = pickle.loads(pickled)
            loaded: Callable[[Any], object] = function() if _makes_callables(function) else function
        except Exception as error:
            if self._is_remote:
                _streams.refuse(self._streams, f"it cannot load the function: {describe(error)}")
            return _raiser(error)
        return loaded

    def _call_with_each(self, items: Iterator[Piece]) -> None:
        """The watcher writes the answers meanwhile."""
        function, add = self._function, self._results.add
        for item in items:
            try:
                add(function(_load_item(item)))
            except Exception as error:
                self._fail(error)

    def _call_with_batch(self, items: list[Piece]) -> None:
        for result, failure in _batches.call(self._function, items, _load_item):
            try:
                self._results.add(result) if failure is None else self._fail(failure)
            except NotPortable as error:
                self._fail(error)

    def _fail(self, error: Exception) -> None:
        cause = error.__cause__ if isinstance(error, NotPortable) else error
        if self._is_remote and isinstance(cause, ModuleNotFoundError):
            self._results.refuse(f"it cannot run the function: {describe(cause)}")
        elif self._is_last_try:
            # To the engine this is a result, as it would slow down a worker that fails many jobs.
            self._results.add_exception(error)
        else:
            self._results.add_failed_try(error)

    def _look(self) -> None:
        self._results.flush()
        items, end = self._unstarted
        # No request comes while items are unanswered, so any input is a recall.
        if self._input.poll(0) and (count := len(list(items))):
            self._results.give_back(end - count, count)


def _makes_callables(function: object) -> bool:
    """Any other class, such as `int` or `type`, can only be meant as the function itself."""
    if not isinstance(function, type) or function is type:
        return False
    return any("__call__" in vars(it) for it in function.__mro__)


def _load_item(data: Piece) -> Any:
    if not data or data[0] != PICKLE_START:
        return str(data, "utf-8", "surrogatepass")
    try:
        return pickle.loads(data)
    except NotPortable:
        raise
    except Exception as error:
        raise NotPortable(f"it cannot be unpickled: {describe(error)}") from error


def _raiser(error: Exception) -> Callable[[Any], NoReturn]:
    """Stands in for a function that could not be loaded, so that the caller gets the exception."""
    traceback = error.__traceback__

    def fail(_: object) -> NoReturn:
        raise error.with_traceback(traceback)

    return fail
