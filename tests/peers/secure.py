"""A stock pyzmq program that uses a password or keys. It passes messages on.

secure.py plain PASSWORD-FILE IN OUT      secure.py curve KEY PEER.pub IN OUT

It is a server on IN, and a client on OUT.
"""

import sys
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator


def keys_in(path):
    return [line.split()[1].encode() for line in Path(path).read_text().splitlines()]


class OnlyThePeer:
    def callback(self, _domain, key):
        return [key] == keys_in(files[1])


mechanism, *files, input_address, output_address = sys.argv[1:]
context = zmq.Context()
authenticator = ThreadAuthenticator(context)
authenticator.start()
server, client = context.socket(zmq.PULL), context.socket(zmq.PUSH)
if mechanism == "plain":
    password = Path(files[0]).read_text().strip()
    authenticator.configure_plain(passwords={"fanpipe": password})
    server.plain_server = True
    client.plain_username, client.plain_password = b"anyone", password.encode()
else:
    authenticator.configure_curve_callback(credentials_provider=OnlyThePeer())
    server.curve_server = True
    server.curve_secretkey = keys_in(files[0])[0]
    client.curve_secretkey, client.curve_publickey = keys_in(files[0])
    [client.curve_serverkey] = keys_in(files[1])
server.bind(input_address)
client.connect(output_address)
zmq.proxy(server, client)
