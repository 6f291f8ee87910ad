"""An attendee of `fanpipe demo room` that is a script instead of a page."""

import json
import time
from contextlib import suppress
from threading import Thread
from typing import Any
from uuid import uuid4

from websockets import ConnectionClosed
from websockets.sync.client import connect


class Attendee:
    """Joins, and then takes `seconds` over each job. With None it finishes no job."""

    def __init__(self, link: str, name: str, seconds: float | None = 0) -> None:
        address = f"{link.replace('http', 'ws', 1)}/socket"
        self.socket = connect(address, proxy=None, max_queue=None)
        self.seconds = seconds
        self.send(type="hello", token=uuid4().hex)
        self.send(type="join", name=name)
        # Waiting for the first state makes the tags follow the order of joining.
        self.state = self.next_state()
        self.tag: str = self.state["tag"]
        Thread(target=self.work, daemon=True).start()

    def send(self, **request: object) -> None:
        self.socket.send(json.dumps(request))

    def say(self, text: str) -> None:
        self.send(type="send", text=text, key=uuid4().hex)

    def finish(self) -> None:
        self.send(type="done", job=self.state["hand"]["id"])

    def next_state(self) -> Any:
        while (message := json.loads(self.socket.recv()))["type"] != "state":
            assert message["type"] != "error" or hasattr(self, "tag"), message
        return message

    def work(self) -> None:
        finished = None
        with suppress(ConnectionClosed):
            while True:
                self.state = self.next_state()
                hand = self.state["hand"]
                if hand and hand["id"] != finished and self.seconds is not None:
                    time.sleep(self.seconds)
                    finished = hand["id"]
                    self.send(type="done", job=finished)
