"""A TCP proxy on loopback, which stands for a network link that a test can slow down or cut."""

import socket
import time
from contextlib import suppress
from queue import SimpleQueue
from threading import Event, Thread
from urllib.parse import urlsplit


class Link:
    def __init__(self, url: str) -> None:
        """Leads to the server of `url`. The same page is then at `self.url`."""
        parts = urlsplit(url)
        self._server = ("127.0.0.1", parts.port or 80)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets: list[socket.socket] = []
        self._is_cut = False
        # One for each direction: to the server, and from it.
        self._requests, self._answers = Event(), Event()
        self.url = parts._replace(netloc=f"127.0.0.1:{self._listener.getsockname()[1]}").geturl()
        # How many seconds the bytes take, in each direction.
        self.delay = 0.0
        self.mend()
        Thread(target=self._accept, daemon=True).start()

    def hold(self, *, requests: bool = True, answers: bool = True) -> None:
        """Keeps back what is sent until `mend`, and tells neither side."""
        for is_held, gate in (requests, self._requests), (answers, self._answers):
            if is_held:
                gate.clear()

    def cut(self) -> None:
        """Closes every connection, and each new one until `mend`. What was kept back is lost."""
        self._is_cut = True
        while self._sockets:
            with suppress(OSError):
                self._sockets.pop().shutdown(socket.SHUT_RDWR)

    def mend(self) -> None:
        self._is_cut = False
        self._requests.set()
        self._answers.set()

    def _accept(self) -> None:
        while True:
            client, _ = self._listener.accept()
            try:
                if self._is_cut:
                    raise ConnectionRefusedError
                server = socket.create_connection(self._server)
            except OSError:
                client.close()
                continue
            self._sockets += [client, server]
            self._carry(client, server, self._requests)
            self._carry(server, client, self._answers)

    def _carry(self, source: socket.socket, sink: socket.socket, gate: Event) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        on_the_way: SimpleQueue[tuple[float, bytes]] = SimpleQueue()

        def read() -> None:
            with suppress(OSError):
                while data := source.recv(65536):
                    on_the_way.put((time.monotonic() + self.delay, data))
            on_the_way.put((time.monotonic() + self.delay, b""))

        def write() -> None:
            with suppress(OSError):
                while True:
                    due, data = on_the_way.get()
                    time.sleep(max(0, due - time.monotonic()))
                    gate.wait()
                    if not data:
                        return sink.shutdown(socket.SHUT_WR)
                    sink.sendall(data)

        for work in read, write:
            Thread(target=work, daemon=True).start()
