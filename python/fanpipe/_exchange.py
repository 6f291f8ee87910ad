"""Calls the function for each request, and turns what happens into an answer."""

import contextlib
import inspect
import json
import traceback
from collections.abc import Callable
from json.encoder import encode_basestring as quote
from time import monotonic

from . import _requests
from ._answers import Answers
from ._streams import Streams

GREETING = b'{"fanpipe":1}\n'

# Quick calls share a write for this long, since a write costs as much as a small function.
GATHER_SECONDS = 0.001

_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def run(function: Callable[[str], object], streams: Streams, greeting: bytes = GREETING) -> None:
    """Answers requests until they end or the consumer has gone."""
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise SystemExit("fanpipe: the function must return its result, without async or yield")
    answers = Answers(streams.answers)
    with contextlib.suppress(BrokenPipeError):
        answers.waiting.append(greeting)
        answers.flush()
        for requests in _requests.read(streams.requests):
            answers.working.set()
            try:
                _answer(function, requests, answers)
            finally:
                answers.working.clear()
                answers.flush()


def _answer(
    function: Callable[[str], object], requests: list[tuple[int, str]], answers: Answers
) -> None:
    add = answers.waiting.append
    due = monotonic() + GATHER_SECONDS
    for number, job in requests:
        try:
            result = function(job)
            if result is None:
                add(b'{"id":%d}\n' % number)
            else:
                output = result if isinstance(result, str) else _to_json(result)
                add(b'{"id":%d,"output":%b}\n' % (number, quote(output).encode()))
        except Exception as error:
            add(b'{"id":%d,"error":%b}\n' % (number, _report(error)))
        if monotonic() >= due:
            answers.flush()
            due = monotonic() + GATHER_SECONDS


def _report(error: Exception) -> bytes:
    """Prints the traceback, and returns the type and message as a JSON string."""
    # The first frame is this module's own.
    frames = error.__traceback__ and error.__traceback__.tb_next
    traceback.print_exception(type(error), error, frames)
    reason = type(error).__name__
    # An exception's own __str__ can fail too.
    with contextlib.suppress(Exception):
        if message := str(error):
            reason += f": {message}"
    return quote(reason.encode(errors="backslashreplace").decode()).encode()
