"""Runs a Python function in parallel: `map` from Python, or `serve` under `--persistent`."""

from collections.abc import Callable
from typing import Any

from ._errors import JobError
from ._map import map

__all__ = ["JobError", "map", "serve"]


def serve(function: Callable[[Any], object]) -> None:
    """Calls `function` with each job, and returns when the consumer has no more.

    A returned `str` is the job's output, `None` is no output, and anything else is written as JSON.
    An exception fails the job. Under `--batch`, the function gets a list of jobs and returns as
    many results. From this call on, stdin is empty and stdout goes to stderr.
    """
    from . import _ending, _exchange, _streams

    with _ending.despite_threads():
        # The newline ends any line that the script left unfinished while it loaded.
        _exchange.run(function, _streams.take(), b"\n" + _streams.GREETING)
