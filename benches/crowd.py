"""Many one-slot workers in one process, each with its own connection: crowd.py ADDRESS COUNT

They follow docs/protocol.md, and finish each job at once. For each line on stdin, the process
prints how many jobs they have done.
"""

import resource
import secrets
import selectors
import struct
import sys
import time
from collections import OrderedDict

import zmq

HELLO, BYE, PING, JOBS, WANT, PRODUCER, REPORT = range(1, 8)
WORKER, DONE = 2, 1
MAX_SIZE, TIMEOUT_SECONDS = 1 << 20, 10

# An idle fanpipe-consumer pings this often.
PING_SECONDS = 1.35


def string(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data


class Worker:
    def __init__(self, context: "zmq.Context[zmq.Socket[bytes]]", address: str) -> None:
        self.id, self.seen = secrets.randbits(63) + 1, 0
        self.socket = context.socket(zmq.DEALER)
        self.socket.routing_id = b"w" + secrets.token_bytes(249)
        self.socket.connect(address)

    def hello(self) -> bytes:
        fields = struct.pack(">BBQQQQ", 1, WORKER, self.id, MAX_SIZE, TIMEOUT_SECONDS * 10**6, 0)
        return bytes([HELLO]) + b"FANPIPE" + fields + string(b"crowd")

    def answer(self, packet: bytes) -> bytes | None:
        if packet[0] == BYE:
            raise RuntimeError(f"the sender ended a session: {packet[5:].decode()}")
        if packet[0] == HELLO:
            return self.credit()
        if packet[0] == JOBS:
            self.socket.recv()
            outcome = struct.pack(">QQBQQ", self.seen, 1, DONE, self.id, 0) + string(b"") * 4
            self.seen += 1
            return self.credit() + outcome
        return None

    def credit(self) -> bytes:
        return struct.pack(">BQQQ", REPORT, self.seen, 1, MAX_SIZE)


class Crowd:
    def __init__(self, address: str, count: int) -> None:
        context = zmq.Context()
        context.set(zmq.MAX_SOCKETS, count)
        self.selector = selectors.DefaultSelector()
        self.selector.register(sys.stdin, selectors.EVENT_READ)
        # When each worker last sent a packet, with the earliest first.
        self.last_sent: OrderedDict[Worker, float] = OrderedDict()
        for _ in range(count):
            worker = Worker(context, address)
            self.selector.register(worker.socket.fileno(), selectors.EVENT_READ, worker)
            self.serve(worker, worker.hello())

    def serve(self, worker: Worker, packet: bytes | None = None) -> None:
        """Sends the packet, and answers all that has come. A send can swallow ZMQ_FD's signal."""
        while True:
            if packet:
                worker.socket.send(packet)
                self.last_sent[worker] = time.monotonic()
                self.last_sent.move_to_end(worker)
            if worker.socket.getsockopt(zmq.EVENTS) == zmq.POLLOUT:
                return
            packet = worker.answer(worker.socket.recv())

    def ping(self) -> float:
        """Sends the heartbeats that are due, and returns the time until the next."""
        now = time.monotonic()
        while True:
            worker, sent = next(iter(self.last_sent.items()))
            if (wait := sent + PING_SECONDS - now) > 0:
                return wait
            self.serve(worker, bytes([PING]))

    def run(self) -> None:
        while True:
            for key, _ in self.selector.select(self.ping()):
                if key.data:
                    self.serve(key.data)
                elif sys.stdin.readline():
                    print(sum(worker.seen for worker in self.last_sent), flush=True)
                else:
                    return


if __name__ == "__main__":
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    Crowd(sys.argv[1], int(sys.argv[2])).run()
