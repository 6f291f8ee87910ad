"""Reads the consumer's requests, many at a time."""

import json
import os
import sys
from collections.abc import Iterator
from operator import index
from typing import Union

Frame = Union[str, dict[str, str]]

# What a pipe holds on Linux.
READ_SIZE = 64 * 1024


def read(descriptor: int) -> Iterator[list[tuple[int, str]]]:
    """Yields the id and the job of each request that has arrived, until the input ends."""
    unfinished = bytearray()
    while block := os.read(descriptor, READ_SIZE):
        lines, newline, rest = block.rpartition(b"\n")
        if newline:
            yield _parse(unfinished + lines)
            unfinished.clear()
        unfinished += rest
    if unfinished:
        yield _parse(unfinished)


def _parse(lines: bytearray) -> list[tuple[int, str]]:
    try:
        # One call for all the lines costs a fraction of a call for each.
        requests = json.loads(b"[" + lines.replace(b"\n", b",") + b"]")
        return [
            (index(request["id"]), job if type(job := request["job"]) is str else _text(job))
            for request in requests
        ]
    except (ValueError, LookupError, TypeError):
        print(
            'fanpipe: expected requests such as {"id":1,"job":"text"} on stdin. '
            "Start this program with `fanpipe-consumer --persistent -- PROGRAM`.",
            file=sys.stderr,
        )
        sys.exit(2)


def _text(job: Union[Frame, list[Frame]]) -> str:
    if isinstance(job, list):
        return "\t".join(map(_text, job))
    if isinstance(job, str):
        return job
    return bytes.fromhex(job["hex"]).decode(errors="surrogateescape")
