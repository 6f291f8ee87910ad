"""A reliable sender that puts each job in a packet of its own, which a producer need not do.

It follows docs/reference/protocol.md, and exits once a spool has stored every job.
"""

import argparse
import secrets
import struct
from collections.abc import Iterator

import zmq

HELLO, BYE, PING, JOBS, WANT, PRODUCER, REPORT = range(1, 8)
SENDER, ACTIVE, ENDED, STORED = 1, 1, 2, 7

ID, NAME, TIMEOUT_SECONDS = secrets.randbits(63) + 1, b"bench", 60
JOB = b"0" * 64 + b"\n"

REPORT_HEAD, OUTCOME_HEAD = struct.Struct(">BQQQ"), struct.Struct(">QQBQQ")


def string(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data


def stored_counts(report: bytes) -> Iterator[int]:
    offset = REPORT_HEAD.size
    while offset < len(report):
        _, count, verdict, _, _ = OUTCOME_HEAD.unpack_from(report, offset)
        if verdict != STORED:
            raise RuntimeError(f"a job was not stored: its verdict is {verdict}")
        yield count
        offset += OUTCOME_HEAD.size
        for _ in ("name", "reason", "stdout", "stderr"):
            offset += 4 + int.from_bytes(report[offset : offset + 4], "big")


def submit(socket: "zmq.Socket[bytes]", count: int, window: int, new_runs: bool) -> None:
    hello = struct.pack(">BBQQQQ", 1, SENDER, ID, 0, TIMEOUT_SECONDS * 10**6, 0)
    socket.send(bytes([HELLO]) + b"FANPIPE" + hello + string(NAME))
    sent = stored = allowed = 0
    while stored < count:
        packet = socket.recv()
        if packet[0] == BYE:
            raise RuntimeError(f"the device ended the session: {packet[5:].decode()}")
        if packet[0] == HELLO:
            socket.send(struct.pack(">BBQ", PRODUCER, ACTIVE, ID))
            socket.send(bytes([WANT, 1]))
        elif packet[0] == REPORT:
            _, seen, jobs, size = REPORT_HEAD.unpack_from(packet)
            allowed = seen + min(jobs, size // len(JOB))
            stored += sum(stored_counts(packet))
        else:
            socket.send(bytes([PING]))
        while sent < min(allowed, stored + window, count):
            run, position = (secrets.randbits(64), 0) if new_runs else (ID, sent)
            socket.send(struct.pack(">BBcQQIB", JOBS, 0, b"\n", run, position, 1, 0), zmq.SNDMORE)
            socket.send(JOB)
            sent += 1
    socket.send(struct.pack(">BBQ", PRODUCER, ENDED, ID))
    socket.send(bytes([BYE]) + string(b""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--window", type=int, default=1000, help="the most unconfirmed jobs")
    parser.add_argument("--new-runs", action="store_true", help="make each job a submission")
    arguments = parser.parse_args()
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.rcvtimeo = socket.sndtimeo = socket.linger = TIMEOUT_SECONDS * 1000
        socket.connect(f"tcp://127.0.0.1:{arguments.port}")
        submit(socket, arguments.count, arguments.window, arguments.new_runs)


if __name__ == "__main__":
    main()
