"""One call of `fanpipe.map`: items go to the engine, and results come back."""

import contextlib
import pickle
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sized
from typing import Any, Optional

from . import _pickling, _progress, _records, _setup
from ._engine import Engine
from ._errors import JobError, WorkerTraceback, describe
from ._feeder import Feeder
from ._records import Kind, Record

# While the results that wait for an earlier one weigh this much, no more items are read.
MOST_HELD = 64 << 20
# Roughly the memory that a record takes, apart from its body.
RECORD_WEIGHT = 300


class Call:
    def __init__(
        self,
        function: Callable[..., Any],
        items: Iterable[object],
        jobs: Optional[int],
        batch: Optional[int],
        tries: int,
        flags: Mapping[str, Optional[str]],
    ) -> None:
        self._items, self._batch = iter(items), batch or 1
        self._total = _length(items)
        pickled, self._classes = _pickling.dump_function(function)
        is_local = flags["on"] is None
        self._setup = _setup.make(function, pickled, tries, is_local)
        if is_local and self._total is not None:
            # A process that would get no item need not start.
            needed = max(1, -(-self._total // self._batch))
            # The default is otherwise left to the engine, which knows of a container's CPU quota.
            if needed < (jobs or _setup.cores()):
                jobs = needed
        self._flags = {**flags, "jobs": jobs, "batch": batch, "tries": tries}

    def results(
        self, ordered: bool, raises: bool, progress: Optional[bool]
    ) -> Generator[Any, None, None]:
        with contextlib.ExitStack() as stack:
            bar = stack.enter_context(_progress.Bar(progress, self._total))
            engine = stack.enter_context(Engine(self._flags, bar.write))
            pickler = _pickling.ItemPickler(self._classes)
            feeder = Feeder(engine, self._setup, self._items, pickler, self._batch)
            stack.callback(feeder.stop)
            # A traceback would keep the iterable alive, and that may be a map with its own workers.
            del self._items
            runs = _arrivals(engine, feeder, bar)
            for position, answers, _ in _in_order(runs, feeder) if ordered else runs:
                for index, answer in enumerate(answers, position - 1):
                    if type(answer) is not tuple:
                        yield answer
                        continue
                    result, has_failed = _unpack(index, *answer)
                    if has_failed and raises:
                        raise result
                    yield result
            engine.finish(is_complete=feeder.is_answered())
            if feeder.error is not None:
                raise feeder.error


# The position of the first of some consecutive items, their answers, and the weight of those.
Run = tuple[int, list[Any], int]


def _length(items: Iterable[object]) -> Optional[int]:
    # A range can be too long for `len`, and a data loader need not know its length.
    with contextlib.suppress(OverflowError, TypeError, NotImplementedError):
        if isinstance(items, Sized):
            return len(items)
    return None


def _arrivals(engine: Engine, feeder: Feeder, bar: _progress.Bar) -> Iterator[Run]:
    while record := engine.receive():
        if record.kind == Kind.DEALT:
            feeder.set_dealt(record.number)
            continue
        answers = _answers(record)
        feeder.add_answered(len(answers), len(record.body))
        bar.add(len(answers))
        yield record.position, answers, len(record.body) + RECORD_WEIGHT


def _answers(record: Record) -> list[Any]:
    """An answer is a plain result, or a tuple of the arguments of `_unpack`."""
    if record.kind == Kind.FAILED:
        reason = record.body.decode(errors="replace").replace("the program", "its process", 1)
        return [(None, reason)] * record.number
    body = memoryview(record.body)
    answers: list[Any] = [(body[1:],)] if body[:1] == _records.ONE else pickle.loads(body[1:])
    return answers


def _in_order(runs: Iterator[Run], feeder: Feeder) -> Iterator[Run]:
    held: dict[int, Run] = {}
    position, weight = 1, 0
    for run in runs:
        held[run[0]] = run
        weight += run[2]
        while position in held:
            run = held.pop(position)
            position += len(run[1])
            weight -= run[2]
            yield run
        feeder.set_paused(weight > MOST_HELD)


def _unpack(
    index: int, data: Optional[bytes], failure: Optional[str] = None, traceback: str = ""
) -> tuple[Any, bool]:
    """Returns an item's result or exception, and whether the item has failed."""
    value: Any = None
    if data is not None:
        try:
            value = pickle.loads(data)
        except Exception as error:
            what = f"its exception ({failure})" if failure else "its result"
            data, failure = None, f"{what} cannot be unpickled: {describe(error)}"
    if failure is None:
        return value, False
    if data is None:
        value = JobError(f"item {index} failed: {failure}")
        value.index = index
    if traceback:
        # The exception's class may forbid assignment, as a frozen dataclass does.
        cause = WorkerTraceback(f"item {index}, on {traceback}")
        BaseException.__setattr__(value, "__cause__", cause)
    return value, True
