"""Runs a Python function as a worker under `fanpipe-consumer --persistent`."""

from collections.abc import Callable

from . import _ending, _exchange, _streams

__all__ = ["serve"]


def serve(function: Callable[[str], object]) -> None:
    """Calls `function` with each job, and returns when the consumer has no more.

    A returned `str` is the job's output, `None` is no output, and anything else is written as JSON.
    An exception fails the job. From this call on, stdin is empty and stdout goes to stderr.
    """
    with _ending.despite_threads():
        # The newline ends any line that the script left unfinished while it loaded.
        _exchange.run(function, _streams.take(), b"\n" + _exchange.GREETING)
