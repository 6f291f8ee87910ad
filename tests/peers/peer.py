"""A stock pyzmq program in any role. Messages are JSON arrays of hex frames, one on each line.

peer.py push|pull|pub|sub [@]ADDRESS [COUNT]      peer.py proxy|xproxy IN OUT

With the @ it binds. It logs how its first handshake ends.
"""

import json
import sys

import zmq
from zmq.utils.monitor import recv_monitor_message

role, address, *rest = sys.argv[1:]
with zmq.Context() as context:
    if role in ("proxy", "xproxy"):
        kinds = (zmq.PULL, zmq.PUSH) if role == "proxy" else (zmq.XSUB, zmq.XPUB)
        front, back = map(context.socket, kinds)
        front.bind(address)
        back.bind(rest[0])
        zmq.proxy(front, back)

    kind = {"push": zmq.PUSH, "pull": zmq.PULL, "pub": zmq.XPUB, "sub": zmq.SUB}[role]
    with context.socket(kind) as socket:
        # libzmq reports a wrong socket type only as a disconnect.
        with socket.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
        ) as events:
            (socket.bind if address.startswith("@") else socket.connect)(address.lstrip("@"))
            succeeded = recv_monitor_message(events)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED
            print("handshake", "succeeded" if succeeded else "failed", file=sys.stderr)
            socket.disable_monitor()
        if role == "sub":
            socket.subscribe(b"")
        if role == "pub":
            socket.recv()
        if role in ("push", "pub"):
            for line in sys.stdin:
                socket.send_multipart([bytes.fromhex(frame) for frame in json.loads(line)])
            # Closing with input unread would reset the connection, so the test ends this process.
            socket.poll()
        else:
            for _ in range(int(rest[0])):
                print(json.dumps([frame.hex() for frame in socket.recv_multipart()]))
