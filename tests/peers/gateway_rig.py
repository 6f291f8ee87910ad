"""What the checks of the gateway's page share. Importing this starts the browser."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.request import Request, urlopen

import zmq
from browser import NETWORK_ERRORS, browser, mortal_group
from selenium.webdriver.support.select import Select

browser_name, program, web, chat, jobs, work_out, work_in, node = sys.argv[2:]
SITE = f"http://127.0.0.1:{web}"
TOKEN = "sésame 芝麻+&"
context = zmq.Context()
context.linger, context.rcvtimeo = 0, 40_000


def destination(name: str, kind: str, publish: str, subscribe: str, factory: str) -> str:
    ports = {"publish-uri": publish, "subscribe-uri": subscribe}
    uris = "".join(f"<{tag}>tcp://127.0.0.1:{port}</{tag}>" for tag, port in ports.items() if port)
    rest = f"<serializer>json</serializer><message-factory>{factory}</message-factory>"
    settings = f"<zmq><type>{kind}</type>{uris}{rest}</zmq>"
    return f"<destination id='{name}'><properties>{settings}</properties></destination>"


CHAT = destination("Chat", "topic", chat, chat, "default")
JOBS = destination("Jobs", "queue", jobs, "", "raw")
WORK = destination("Work", "queue", work_out, work_in, "raw")
SYMBOL = destination("Symbol", "topic", "", node, "symbol")


class Gateway:
    process: subprocess.Popen[str]

    def start(self, destinations: str = CHAT + JOBS + WORK + SYMBOL, token: str = "") -> None:
        Path("config.xml").write_text(f"<service>{destinations}</service>")
        Path("token").write_text(token, encoding="utf-8")
        flags = ["--listen", web, *(["--token-file", "token"] if token else [])]
        command = [program, "config.xml", *flags]
        self.process = subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, process_group=mortal_group()
        )
        assert any("serving on" in line for line in self.process.stderr or [])

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


gateway, cleanup = Gateway(), ExitStack()
page = cleanup.enter_context(browser(browser_name, expected=NETWORK_ERRORS))


def post(path: str, body: str | bytes, content_type: str = "text/plain") -> None:
    data = body.encode() if isinstance(body, str) else body
    urlopen(Request(f"{SITE}/destinations/{path}", data, {"content-type": content_type})).close()


def pull(port: str) -> zmq.Socket[bytes]:
    socket = context.socket(zmq.PULL)
    socket.connect(f"tcp://127.0.0.1:{port}")
    return socket


def open_page(url: str = SITE) -> None:
    page.get(url)
    page.wait_for_text("#status", "Watching Chat")


def choose(name: str, status: str) -> None:
    Select(page.find("#destination")).select_by_value(name)
    page.wait_for_text("#status", status)


def publish(text: str) -> None:
    page.retype("#body", text)
    page.find("#publish").click()


def value_of(selector: str) -> object:
    return page.find(selector).get_property("value")


def summaries() -> list[str]:
    script = "return [...document.querySelectorAll('.summary')].map((each) => each.innerText)"
    return list(page.execute_script(script))


def wait_for_list(*texts: str) -> None:
    page.wait_for(f"the list {texts}", lambda: summaries() == list(texts))


def is_in_view(selector: str) -> bool:
    """Whether the middle of each edge of the element is on the screen, and not covered."""
    script = """const [element] = arguments, box = element.getBoundingClientRect();
        const [x, y] = [box.left + box.width / 2, box.top + box.height / 2];
        return [[x, box.top + 2], [x, box.bottom - 2], [box.left + 2, y], [box.right - 2, y]]
            .every((point) => element.contains(document.elementFromPoint(...point)));"""
    return bool(page.execute_script(script, page.find(selector)))


def press_anew(selector: str) -> None:
    """A click elsewhere comes first, so that this is not the second half of a double click."""
    page.find("#status").click()
    page.find(selector).click()


def take_jobs() -> None:
    page.wait_for_text("#warning", "takes its jobs")
    press_anew("#take")


def replay_symbol() -> int:
    """Publishes the sample events as a node would, and returns their number."""
    lines = (Path(__file__).parents[2] / "examples/symbol-feed.jsonl").read_text().splitlines()
    with context.socket(zmq.XPUB) as broker:
        broker.linger = 40_000
        broker.bind(f"tcp://127.0.0.1:{node}")
        broker.recv()
        for line in lines:
            broker.send_multipart([bytes.fromhex(frame["hex"]) for frame in json.loads(line)])
    return len(lines)
