"""A reliable worker that upper-cases each job, written from docs/reference/protocol.md.

pip install pyzmq
python3 examples/worker.py tcp://127.0.0.1:9999
"""

import secrets
import struct
import sys
import time

import zmq

HELLO, BYE, PING, JOBS, WANT, PRODUCER, REPORT = range(1, 8)
WORKER, DONE, FAILED = 2, 1, 2
WANTS_OUTPUT, FRAMED = 2, 4

ID, NAME, STARTED = secrets.randbits(63) + 1, b"python", time.monotonic()
MAX_SIZE, TIMEOUT = 1 << 20, 10


def work(job: bytes) -> bytes:
    """No heartbeat is sent while this runs, so work that takes seconds would need a thread."""
    return job.decode().upper().encode() + b"\n"


def string(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data


def microseconds_since(start: float) -> int:
    return int((time.monotonic() - start) * 1e6)


def only_job(flags: int, delimiter: int, body: bytes) -> bytes:
    """Returns the job, its frames joined by tabs. We ask for one job, so a batch has only one."""
    if not flags & FRAMED:
        return body.removesuffix(bytes([delimiter]))
    frames = []
    while body:
        end = 5 + int.from_bytes(body[1:5], "big")
        frames.append(body[5:end])
        body = body[end:]
    return b"\t".join(frames)


def run(number: int, header: bytes, body: bytes) -> bytes:
    """Does a job, and returns its outcome."""
    start, verdict, reason, output = time.monotonic(), DONE, b"", b""
    try:
        output = work(only_job(header[1], header[2], body))
    except ValueError as error:
        verdict, reason = FAILED, str(error).encode()
    if not header[1] & WANTS_OUTPUT:
        sys.stdout.buffer.write(output)
        sys.stdout.buffer.flush()
        output = b""
    fixed = struct.pack(">QQBQQ", number, 1, verdict, ID, microseconds_since(start))
    return fixed + b"".join(map(string, (NAME, reason, output, b"")))


def session(socket: "zmq.Socket[bytes]") -> None:
    """Serves one connection, until the sender sends BYE or is silent for TIMEOUT seconds."""
    hello = struct.pack(
        ">BBQQQQ", 1, WORKER, ID, MAX_SIZE, TIMEOUT * 10**6, microseconds_since(STARTED)
    )
    socket.send(bytes([HELLO]) + b"FANPIPE" + hello + string(NAME))
    seen = 0

    def report(outcomes: bytes) -> None:
        socket.send(struct.pack(">BQQQ", REPORT, seen, 1, MAX_SIZE) + outcomes)

    while socket.poll(TIMEOUT * 1000):
        header, *body = socket.recv_multipart()
        if header[0] == BYE:
            socket.send(bytes([BYE]) + string(b""))
            return
        if header[0] == HELLO:
            report(b"")
        elif header[0] == JOBS:
            seen += 1
            report(run(seen - 1, header, body[0]))
        else:
            socket.send(bytes([PING]))


def main() -> None:
    context = zmq.Context()
    while True:
        with context.socket(zmq.DEALER) as socket:
            socket.linger = 100
            # A tool in the default mode knows this protocol by a routing id of 250 bytes. The id
            # must be unique, and ZeroMQ reserves those that begin with a zero byte.
            socket.routing_id = b"w" + secrets.token_bytes(249)
            socket.connect(sys.argv[1])
            session(socket)
        time.sleep(0.1)


if __name__ == "__main__":
    main()
