"""Uses the gateway's page in a browser: gateway_page.py TEST BROWSER GATEWAY PORT..."""

import json
import signal
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import zmq
from browser import LAPTOP, NETWORK_ERRORS, PHONE, browser
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

test, browser_name, program, web, chat, jobs, work_out, work_in, node = sys.argv[1:]
SITE = f"http://127.0.0.1:{web}"
TOKEN = "sésame 芝麻+&"
EXAMPLES = Path(__file__).parents[2] / "examples"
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
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert any("serving on" in line for line in self.process.stderr or [])

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def post(path: str, text: str) -> None:
    urlopen(f"{SITE}/destinations/{path}", text.encode()).close()


def pull(port: str) -> zmq.Socket[bytes]:
    socket = context.socket(zmq.PULL)
    socket.connect(f"tcp://127.0.0.1:{port}")
    return socket


def open_page() -> None:
    page.get(SITE)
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


def wait_for_warning() -> None:
    page.wait_for_text("#warning", "takes its jobs")


def is_in_view(selector: str) -> bool:
    script = """const box = arguments[0].getBoundingClientRect();
        return box.top >= 0 && box.left >= 0 && box.bottom <= innerHeight
            && box.right <= innerWidth && box.width > 0"""
    return bool(page.execute_script(script, page.find(selector)))


def assert_untouched(name: str, port: str) -> None:
    """Jobs go to the receivers in turn, so the page would get one of these if it were watching."""
    for job in "abcd":
        post(name, job)
    with pull(port) as worker:
        assert [worker.recv_string() for _ in range(4)] == list("abcd")


def the_list_holds_still_while_it_is_read() -> None:
    page.resize(PHONE)
    open_page()
    for number in range(600):
        post("Chat", f"old {number}")
    wait_for_list(*(f"old {number}" for number in range(599, 99, -1)))
    page.execute_script("document.getElementById('messages').scrollTop = 1e6")
    before = summaries(), page.find("li:last-child").rect
    for number in range(600):
        post("Chat", f"new {number}")
    page.wait_for_text("#newest", "600 new")
    assert (summaries(), page.find("li:last-child").rect) == before
    assert all(map(is_in_view, ["#destination", "#watch", "#newest", "#publish", "li:last-child"]))

    page.find("#newest").click()
    page.wait_for_text("li", "new 599")
    page.find("summary").click()
    post("Chat", "later")
    page.wait_for_text("#newest", "1 new")
    page.find("summary").click()
    page.wait_for_text("li", "later")


def the_choice_survives_a_request_for_the_token() -> None:
    open_page()
    choose("Jobs", "only be published to")
    gateway.kill()
    gateway.start(token=TOKEN)
    publish("a job")
    page.wait_for_text("#status", "Enter the gateway's token")
    page.wait_for_text("#outcome", "Not published")
    page.switch_to.active_element.send_keys("wrong", Keys.ENTER)
    page.wait_for_text("#status", "token is wrong")
    page.retype("#token", TOKEN + Keys.ENTER)
    page.wait_for_text("#status", "Jobs can only")
    assert page.find("#outcome").text == "Not published to Jobs."
    page.find("#publish").click()
    assert pull(jobs).recv() == b"a job"


def a_queue_is_only_taken_after_a_warning() -> None:
    open_page()
    choose("Work", "Not watching")
    wait_for_warning()
    assert_untouched("Work", work_out)
    page.find("#take").click()
    page.wait_for_text("#status", "Taking the jobs of Work")
    post("Work", "mine")
    wait_for_list("mine")

    page.refresh()
    wait_for_warning()
    page.find("#take").click()
    page.wait_for_text("#status", "Taking")
    gateway.kill()
    gateway.start()
    wait_for_warning()
    assert_untouched("Work", work_out)

    with urlopen(f"{SITE}/destinations/Work"):
        page.find("#take").click()
        page.wait_for_text("#status", "already has one")


def a_restart_never_leads_to_another_destination() -> None:
    open_page()
    gateway.kill()
    gateway.start(WORK)
    page.wait_for_text("#status", "does not serve Chat")
    assert value_of("#destination") == "Chat" and not page.find("#publish").is_displayed()
    gateway.kill()
    gateway.start(WORK.replace("Work", "Chat"))
    wait_for_warning()
    assert_untouched("Chat", work_out)


def the_list_matches_the_controls() -> None:
    open_page()
    post("Chat?topic=cats", "old")
    wait_for_list("old")
    page.retype("#topic", "dogs")
    page.wait_for_text("#status", "Watching Chat for “dogs”")
    post("Chat?topic=cats", "miaow")
    post("Chat?topic=dogs", "woof")
    wait_for_list("woof")
    choose("Symbol", "Watching Symbol")
    assert summaries() == [] and value_of("#topic") == ""
    page.retype("#topic", "dogs")
    page.wait_for_text("#status", "no such topic")


def it_reconnects_and_marks_the_gap() -> None:
    open_page()
    post("Chat", "before")
    wait_for_list("before")
    gateway.process.send_signal(signal.SIGINT)
    gateway.process.wait()
    page.wait_for_text("#status", "Trying again")
    gateway.start()
    page.wait_for_text("#status", "Watching Chat")
    post("Chat", "after")
    wait_for_list("after", "before")
    page.wait_for_text("li:nth-child(2).gap", "Connection lost")

    for status in "Not watching", "Watching Chat":
        page.find("#watch").click()
        page.wait_for_text("#status", status)
    page.wait_for_text("li", "Stopped watching")
    assert summaries() == ["after", "before"]


def publishing_shows_progress_and_its_outcome() -> None:
    open_page()
    publish("1")
    page.wait_for_text("#outcome", "Published to Chat")
    gateway.process.send_signal(signal.SIGSTOP)
    publish("2")
    page.wait_for_text("#outcome", "Publishing to Chat")
    gateway.process.send_signal(signal.SIGCONT)
    page.wait_for_text("#outcome", "Published to Chat")
    publish("oops")
    page.wait_for_text("#outcome", "bad JSON")
    gateway.process.send_signal(signal.SIGSTOP)
    publish("3")
    page.wait_for_text("#outcome", "did not answer")


def seven_tabs_can_watch_and_publish() -> None:
    open_page()
    for _ in range(6):
        page.switch_to.new_window("tab")
        open_page()
    publish("7")
    for tab in page.window_handles:
        page.switch_to.window(tab)
        wait_for_list("7")


def what_is_published_appears_as_text() -> None:
    open_page()
    page.find("#publish").click()
    wait_for_list('{"hello":"world"}')
    markup = "<img src=x onerror='document.title=1'>  two\n  lines"
    post("Chat?topic=%3Cimg%3E&%3Cimg%3E=%3Cimg%3E", markup)
    wait_for_list(markup, '{"hello":"world"}')
    page.find("summary").click()
    page.wait_for_text("dl", "property <img>")
    assert not page.find_all("img")
    publish("[18446744073709551615]")
    page.wait_for_text("li", "[18446744073709551615]")


def symbol_events_are_summarized() -> None:
    broker = context.socket(zmq.XPUB)
    broker.bind(f"tcp://127.0.0.1:{node}")
    broker.recv()
    lines = (EXAMPLES / "symbol-feed.jsonl").read_text().splitlines()

    def replay() -> None:
        for line in lines:
            broker.send_multipart([bytes.fromhex(frame["hex"]) for frame in json.loads(line)])

    open_page()
    choose("Symbol", "Watching Symbol")
    replay()
    page.wait_for("every event", lambda: len(summaries()) == len(lines))
    assert all(0 < len(text) < 200 and '":' not in text for text in summaries())
    assert any("to NB65S3…CBJQ" in text for text in summaries())

    next(each for each in page.find_all("#topics button") if each.text == "block").click()
    page.wait_for_text("#status", "for “block”")
    replay()
    page.wait_for_text(".summary", "height")
    assert {tag.text for tag in page.find_all(".tag")} == {"block"}
    page.find("summary").click()
    page.wait_for_text("dl", "previous_block_hash")


def a_raw_destination_takes_plain_text() -> None:
    open_page()
    page.retype("#topic", "cats")
    choose("Jobs", "only be published to")
    publish("plain  text é")
    assert pull(jobs).recv_string() == "plain  text é"
    wait_for_list("plain  text é")


def a_reload_keeps_the_choices() -> None:
    gateway.kill()
    gateway.start(JOBS + CHAT, TOKEN)
    page.get(SITE)
    page.wait_for_text("#status", "token")
    page.retype("#token", TOKEN + Keys.ENTER)
    page.wait_for_text("#status", "Jobs")
    choose("Chat", "Watching Chat")
    page.retype("#topic", "cats")
    page.retype("#body", "a draft")
    Select(page.find("#format")).select_by_value("text")
    page.refresh()
    page.wait_for_text("#status", "Watching Chat for “cats”")
    assert [value_of("#body"), value_of("#format")] == ["a draft", "text"]
    elsewhere = "return [localStorage.length, document.cookie, location.href]"
    assert page.execute_script(elsewhere) == [0, "", f"{SITE}/"]


def it_suits_a_thumb_and_a_keyboard() -> None:
    open_page()
    for name in "destination", "topic", "body", "format", "publish", "watch", "messages":
        page.switch_to.active_element.send_keys(Keys.TAB)
        assert page.switch_to.active_element == page.find(f"#{name}")
    page.find("#body").send_keys(Keys.CONTROL, Keys.ENTER)
    page.find("summary").send_keys(Keys.ENTER)
    page.wait_for_text("dl", "world")

    for size in LAPTOP, PHONE, (320, 568), (844, 390):
        page.resize(size)
        assert all(map(is_in_view, ["#destination", "#watch", "#publish"])), size
        for control in page.find_all("button, input, select, textarea, summary"):
            assert not control.is_displayed() or min(control.size.values()) >= 44, size


def it_works_without_websockets() -> None:
    # The gateway refuses a WebSocket on this path, as a proxy that supports none would.
    source = """WebSocket = class extends WebSocket {
        constructor() { super(`ws://${location.host}/nowhere`); } }"""
    page.preload(source)
    open_page()
    publish('"by event stream"')
    wait_for_list("by event stream")


def a_script_publishes_over_a_websocket() -> None:
    open_page()
    page.execute_script("""const socket = new WebSocket(`ws://${location.host}/destinations/Chat`);
        socket.onopen = () => socket.send("[1.5]");""")
    wait_for_list("[1.5]")


gateway = Gateway()
gateway.start()
try:
    with browser(browser_name, expected=NETWORK_ERRORS) as page:
        globals()[test]()
finally:
    gateway.kill()
