"""Uses a gateway from pyzmq: gateway.py WEB PUBLISH SUBSCRIBE"""

import json
import sys
from urllib.request import Request, urlopen

import zmq

web, publish, subscribe = sys.argv[1:]
site = f"http://localhost:{web}"
context = zmq.Context()
context.linger, context.rcvtimeo = 0, 50_000
publisher, listener = context.socket(zmq.XPUB), context.socket(zmq.SUB)
publisher.bind(f"tcp://127.0.0.1:{subscribe}")
publisher.recv()

address = f"{site}/destinations/D?token=sesame&topic=t"
events = (json.loads(line[5:]) for line in urlopen(address) if line.startswith(b"data:"))
publisher.send_multipart([b"t", b'{"by":"python"}', b"application/x-amf", b"\x04\x07"])
assert next(events) == {"topic": "t", "properties": {"by": "python"}, "value": 7}

listener.subscribe(b"t")
listener.connect(f"tcp://127.0.0.1:{publish}")
while not listener.poll(100):
    urlopen(Request(address, b'"hi"', {"content-type": "application/json"}))
assert listener.recv_multipart() == [b"t", b"{}", b"application/x-amf", b"\x06\x05hi"]
