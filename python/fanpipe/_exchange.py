"""Calls the function for each line of request, and turns what happens into an answer."""

import contextlib
import inspect
import os
import traceback
from collections.abc import Callable, Iterator
from json.encoder import encode_basestring as quote
from time import monotonic
from typing import Any

from . import _batches, _json
from ._answers import Answers
from ._errors import describe
from ._requests import Request, Requests
from ._streams import GREETING, Streams
from ._watcher import Watcher

# Quick calls share a write for this long, since a write costs as much as a small function.
GATHER_SECONDS = 0.001


def run(function: Callable[[Any], object], streams: Streams, greeting: bytes = GREETING) -> None:
    """Answers requests until they end or the consumer has gone."""
    takes_batches = bool(os.environ.get("FANPIPE_BATCH"))
    is_generator = inspect.isgeneratorfunction(function) and not takes_batches
    if inspect.iscoroutinefunction(function) or is_generator:
        raise SystemExit("fanpipe: the function must return its result, without async or yield")
    answers = Answers(streams.answers)
    requests = Requests(streams.requests, answers)
    batch: list[Request] = []

    def look() -> None:
        answers.flush()
        requests.look_for_recall()

    watcher = Watcher(look)
    with contextlib.suppress(BrokenPipeError):
        answers.waiting.append(greeting)
        answers.flush()
        while requests.wait():
            watcher.working.set()
            try:
                if takes_batches:
                    _answer_batches(function, batch, requests.take(), answers)
                else:
                    _answer_each(function, requests.take(), answers)
            finally:
                watcher.working.clear()
                answers.flush()


def _answer_each(
    function: Callable[[str], object], requests: Iterator[Request], answers: Answers
) -> None:
    add = answers.waiting.append
    due = monotonic() + GATHER_SECONDS
    for number, job, _ in requests:
        try:
            add(_success(number, function(job)))
        except Exception as error:
            add(_failure(number, error))
        if monotonic() >= due:
            answers.flush()
            due = monotonic() + GATHER_SECONDS


def _answer_batches(
    function: Callable[[list[str]], object],
    batch: list[Request],
    requests: Iterator[Request],
    answers: Answers,
) -> None:
    """`batch` keeps the requests of a batch whose last has not come yet."""
    add = answers.waiting.append
    for request in requests:
        batch.append(request)
        if request[2]:
            continue
        outcomes = _batches.call(function, [job for _, job, _ in batch], str)
        for (number, _, _), (result, failure) in zip(batch, outcomes):
            try:
                add(_success(number, result) if failure is None else _failure(number, failure))
            except Exception as error:
                add(_failure(number, error))
        batch.clear()


def _success(number: int, result: object) -> bytes:
    if result is None:
        return b'{"id":%d}\n' % number
    output = result if isinstance(result, str) else _json.encode(result)
    return b'{"id":%d,"output":%b}\n' % (number, quote(output).encode())


def _failure(number: int, error: Exception) -> bytes:
    """Also prints the traceback."""
    # The first frame is this package's own.
    if frames := error.__traceback__:
        traceback.print_exception(type(error), error, frames.tb_next)
    return b'{"id":%d,"error":%b}\n' % (number, quote(describe(error)).encode())
