"""The binary records between the caller and the engine, and between a worker and its slots.

`crates/consumer/src/command/persistent/records.rs` describes them.
"""

import enum
import struct
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple, Optional, Union

Piece = Union[bytes, memoryview]

HEADER = struct.Struct(">QQQQ")

# What comes before each item: whether more frames follow, which they never do, and its length.
FRAME = struct.Struct(">BI")

# The first byte of a body of results. One large pickle follows, or else a pickled list of answers.
ONE, MANY = b"1", b"*"

# A smaller body is copied, so that it takes one write with its header.
LARGEST_COPIED = 256 * 1024


class Kind(enum.IntEnum):
    SETUP = 0
    JOBS = 1
    RECALL = 2
    DONE = 3
    FAILED = 4
    RETURNED = 5
    REFUSAL = 6
    DEALT = 7


class Record(NamedTuple):
    kind: int
    position: int
    number: int
    """How many jobs an answer covers, or which try a request is."""
    body: bytes


def pack(kind: Kind, body: Sequence[Piece], position: int = 0, number: int = 0) -> list[Piece]:
    """The pieces to write, in order."""
    length = sum(map(len, body))
    pieces: list[Piece] = [HEADER.pack(kind, position, number, length), *body]
    return [b"".join(pieces)] if length <= LARGEST_COPIED else pieces


def read(file: BinaryIO) -> Optional[Record]:
    """The next record, or `None` at the end."""
    header = file.read(HEADER.size)
    if len(header) < HEADER.size:
        return None
    kind, position, number, length = HEADER.unpack(header)
    body = file.read(length)
    return Record(kind, position, number, body) if len(body) == length else None


def split_items(body: bytes) -> list[Piece]:
    """The bytes of each item in a request."""
    # A small slice is quicker to copy than to view.
    view = body if len(body) <= LARGEST_COPIED else memoryview(body)
    items: list[Piece] = []
    end = 0
    unpack, header, length = FRAME.unpack_from, FRAME.size, len(body)
    while end < length:
        start = end + header
        end = start + unpack(body, end)[1]
        items.append(view[start:end])
    return items
