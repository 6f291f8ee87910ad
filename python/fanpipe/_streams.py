"""Keeps the consumer's pipes away from everything else in the process."""

import functools
import io
import os
import sys
from typing import NamedTuple, NoReturn, Union

GREETING = b'{"fanpipe":1,"gives_back":true}\n'


class Streams(NamedTuple):
    """The file descriptors that lead from and to the consumer."""

    requests: int
    answers: int


@functools.cache
def take() -> Streams:
    """Moves stdin and stdout to private descriptors. C code and child processes cannot see them."""
    streams = Streams(os.dup(0), os.dup(1))
    _point_at_null(0)
    os.dup2(2, 1)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    # A forked child that kept the pipes open would hide this process's death from the consumer.
    os.register_at_fork(after_in_child=lambda: _point_at_null(*streams))
    return streams


def write(descriptor: int, data: Union[bytes, memoryview]) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def refuse(streams: Streams, reason: str) -> NoReturn:
    """In place of the greeting. The worker reports it once, however many slots it has."""
    import json

    write(streams.answers, f"{json.dumps({'fanpipe_refuses': reason})}\n".encode())
    sys.exit(1)


def _point_at_null(*descriptors: int) -> None:
    with open(os.devnull, "r+b") as null:
        for descriptor in descriptors:
            os.dup2(null.fileno(), descriptor, inheritable=os.get_inheritable(descriptor))
