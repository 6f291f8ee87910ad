"""A stock pyzmq program in any role. Messages are JSON arrays of hex frames, one on each line.

peer.py push|pull|pub|sub ADDRESS [COUNT]      peer.py proxy|xproxy IN OUT
"""

import json
import sys

import zmq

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
        socket.connect(address)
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
