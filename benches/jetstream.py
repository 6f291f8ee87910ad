"""A pipelined client that fills or drains a work-queue stream of NATS JetStream.

It writes and parses many messages at a time, so that the server sets the pace and Python does not.
"""

import argparse
import json
import re
import socket
from typing import Any

JOB = b"0" * 64

# The client asks for this many jobs or confirmations at a time, and keeps two such requests open.
STEP = 2000

ACK_SUBJECT = re.compile(rb" (\$JS\.ACK\.\S+) ")


def publication(subject: bytes, body: bytes) -> bytes:
    return b"PUB %s inbox %d\r\n%s\r\n" % (subject, len(body), body)


class Connection:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.partial_line = b""
        self.socket.sendall(b'CONNECT {"verbose":false}\r\nSUB inbox 1\r\n')

    def read_lines(self) -> bytes:
        """Returns the whole lines that have arrived."""
        data = self.socket.recv(1 << 20)
        lines, _, self.partial_line = (self.partial_line + data).rpartition(b"\n")
        if not data or b"-ERR" in lines or b'"error"' in lines:
            raise RuntimeError(f"the server refused or hung up: {lines[-200:]!r}")
        if b"PING\r" in lines:
            self.socket.sendall(b"PONG\r\n")
        return lines

    def call(self, api: str, **request: object) -> Any:
        self.socket.sendall(publication(f"$JS.API.{api}".encode(), json.dumps(request).encode()))
        while not (answer := re.search(rb"^\{.*", self.read_lines(), re.MULTILINE)):
            pass
        return json.loads(answer[0])


def store(nats: Connection, count: int) -> None:
    stream = {"name": "jobs", "subjects": ["jobs"], "retention": "workqueue", "storage": "file"}
    nats.call("STREAM.CREATE.jobs", **stream)
    sent = confirmed = 0
    while confirmed < count:
        if sent < count and sent - confirmed <= STEP:
            more = min(STEP, count - sent)
            nats.socket.sendall(publication(b"jobs", JOB) * more)
            sent += more
        else:
            confirmed += nats.read_lines().count(b'"seq"')


def drain(nats: Connection, count: int) -> None:
    config = {"durable_name": "worker", "ack_policy": "explicit", "max_ack_pending": 10 * STEP}
    nats.call("CONSUMER.DURABLE.CREATE.jobs.worker", stream_name="jobs", config=config)
    asked = received = 0
    while received < count:
        if asked < count and asked - received <= STEP:
            more = min(STEP, count - asked)
            nats.socket.sendall(publication(b"$JS.API.CONSUMER.MSG.NEXT.jobs.worker", b"%d" % more))
            asked += more
        else:
            subjects = ACK_SUBJECT.findall(nats.read_lines())
            nats.socket.sendall(b"".join(b"PUB %s 0\r\n\r\n" % subject for subject in subjects))
            received += len(subjects)
    while nats.call("STREAM.INFO.jobs")["state"]["messages"]:
        pass


def main() -> None:
    actions = {"store": store, "drain": drain}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("action", choices=actions)
    arguments = parser.parse_args()
    actions[arguments.action](Connection(arguments.port), arguments.count)


if __name__ == "__main__":
    main()
