"""Which messages the list of the gateway's page has, and when it moves."""

import time
from threading import Event, Thread

from browser import PHONE
from gateway_rig import (
    CHAT,
    choose,
    gateway,
    is_in_view,
    open_page,
    page,
    post,
    summaries,
    value_of,
    wait_for_list,
)

# Makes a row take 10 ms to draw, so that at most 100 can be drawn in a second, and counts them.
SLOW_PHONE = """
    const create = document.createElement.bind(document);
    window.drawn = 0;
    document.createElement = (tag) => {
        if (tag === "details") {
            window.drawn += 1;
            for (const end = performance.now() + 10; performance.now() < end; );
        }
        return create(tag);
    };"""


def check_the_list_holds_still_while_it_is_read() -> None:
    page.resize((320, 568))
    open_page()
    for number in range(600):
        post("Chat", f"old {number}")
    wait_for_list(*(f"old {number}" for number in range(599, 99, -1)))
    assert not page.find_all(".skipped") and not page.find("#shortfall").text
    page.execute_script("document.getElementById('messages').scrollTop = 1e6")
    before = summaries(), page.find("li:last-child").rect
    for number in range(600):
        post("Chat", f"new {number}")
    page.wait_for_text("#newest", "600 new")
    assert (summaries(), page.find("li:last-child").rect) == before
    assert all(
        map(is_in_view, ["#destination", "#watch", "#newest", "#publish", "li:last-child time"])
    )

    page.find("#newest").click()
    page.wait_for_text("li", "new 599")
    page.find("summary").click()
    place = page.find("summary").rect
    post("Chat", "later")
    page.wait_for_text("#newest", "1 new")
    assert page.find("summary").rect == place
    button = page.find("#newest").rect
    assert button["y"] + button["height"] <= page.find("#messages").rect["y"]
    page.find("summary").click()
    page.wait_for_text("li", "later")


def check_narrowing_the_topic_keeps_what_matches() -> None:
    open_page()
    for topic in "cats", "dogs", "cats/wild", "":
        post(f"Chat?topic={topic}", f"of {topic}")
    wait_for_list("of ", "of cats/wild", "of dogs", "of cats")
    page.find("li:nth-child(2) summary").click()
    page.retype("#topic", "cats")
    page.wait_for_text("#status", "Watching Chat for “cats”")
    wait_for_list("of cats/wild", "of cats")
    page.wait_for_text("li.gap", "Topic changed")
    page.find("[open] summary").click()
    post("Chat?topic=dogs", "woof")
    post("Chat?topic=cats", "miaow")
    wait_for_list("miaow", "of cats/wild", "of cats")
    page.retype("#topic", "d")
    wait_for_list("of dogs")

    choose("Symbol", "Watching Symbol")
    assert summaries() == [] and value_of("#topic") == ""
    page.retype("#topic", "dogs")
    page.wait_for_text("#status", "no such topic")


def check_a_raw_topic_is_narrowed_by_the_start_of_the_body() -> None:
    gateway.kill()
    gateway.start(CHAT.replace("default", "raw"))
    open_page()
    for body in b"cats", b"dogs", b"ca\xff":
        post("Chat", body)
    wait_for_list("6361ff", "dogs", "cats")
    page.retype("#topic", "ca")
    wait_for_list("6361ff", "cats")


def check_a_slow_phone_skips_rows_and_says_so() -> None:
    page.resize(PHONE)
    page.preload(SLOW_PHONE)
    open_page()
    count, is_told = 0, Event()

    def flood() -> None:
        nonlocal count
        while count < 600 or not is_told.is_set():
            for _ in range(10):
                post("Chat", str(count := count + 1))
            time.sleep(0.04)

    sender = Thread(target=flood, daemon=True)
    sender.start()
    page.wait_for_text("#shortfall", "messages skipped to keep up")
    page.wait_for_text(".skipped", "messages skipped to keep up")
    is_told.set()
    sender.join()
    script = "return [document.querySelector('.summary').textContent, window.drawn]"
    drawn = page.wait_for(
        "the last message",
        lambda: (seen := page.execute_script(script))[0] == str(count) and seen[1],
    )
    assert drawn < count / 2, "the last message did not wait for the rows before it"
