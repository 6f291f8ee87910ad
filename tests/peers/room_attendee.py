"""An attendee of `fanpipe demo room` that is a script instead of a page."""

import json
import time
from contextlib import suppress
from threading import Thread
from typing import Any

from websockets import ConnectionClosed
from websockets.sync.client import connect


class Attendee:
    """Joins, and then takes `seconds` over each job. With None it finishes no job."""

    def __init__(self, link: str, name: str, seconds: float | None = 0) -> None:
        address = f"{link.replace('http', 'ws', 1)}/socket"
        self.socket = connect(address, proxy=None, max_queue=None)
        self.seconds = seconds
        self.send(type="join", name=name)
        # Waiting for the first state makes the tags follow the order of joining.
        self.tag: str = self.next_state()["tag"]
        Thread(target=self.work, daemon=True).start()

    def send(self, **request: object) -> None:
        self.socket.send(json.dumps(request))

    def next_state(self) -> Any:
        while (message := json.loads(self.socket.recv()))["type"] != "state":
            assert message["type"] != "error" or hasattr(self, "tag"), message
        return message

    def work(self) -> None:
        finished = None
        with suppress(ConnectionClosed):
            while True:
                hand = self.next_state()["hand"]
                if hand and hand["id"] != finished and self.seconds is not None:
                    time.sleep(self.seconds)
                    finished = hand["id"]
                    self.send(type="done", job=finished)
