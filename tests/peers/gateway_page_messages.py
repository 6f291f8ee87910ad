"""How the gateway's page shows and copies a message."""

import json

from gateway_rig import (
    choose,
    open_page,
    page,
    post,
    publish,
    replay_symbol,
    summaries,
    value_of,
    wait_for_list,
)
from selenium.webdriver import Keys

JSON = "application/json"
# Each is changed by a trip through JSON.parse and JSON.stringify, or looks like its neighbour.
VALUES = ['"123"', "123", "1.0", '{"b":1,"10":2,"9":[]}', f"[{2**70 + 1}]", '""', "null"]


def copied(row: int) -> object:
    """Unfolds a row, presses Copy, and returns what can then be pasted."""
    page.find(f"li:nth-child({row}) summary").click()
    page.find(f"li:nth-child({row}) .copy").click()
    page.wait_for_text(f"li:nth-child({row}) .copy", "Copied")
    page.retype("#body", "")
    page.find("#body").send_keys(Keys.CONTROL, "v")
    return page.wait_for("the pasted text", lambda: value_of("#body"))


def check_values_appear_as_they_were_sent() -> None:
    open_page()
    for value in VALUES:
        post("Chat", value, JSON)
    post("Chat", "123")
    post("Chat", b"\xff\x00")
    wait_for_list("ff00", "123", *reversed(VALUES))
    assert [each.text for each in page.find_all(".format")] == ["hex", "text"]
    page.find("li:nth-child(6) summary").click()
    page.wait_for_text("pre", '{\n  "b": 1,\n  "10": 2,\n  "9": []\n}')


def check_copy_gives_the_whole_message() -> None:
    # A phone on plain HTTP has no such object.
    page.preload("delete Navigator.prototype.clipboard;")
    open_page()
    awkward = json.dumps('a "quote", a \\ and {[:,]} é\n' * 20, ensure_ascii=False)
    message = f'{{"z":{awkward},"10":[1.0,{{}},{{"\\\\":18446744073709551615}}],"2":"123"}}'
    text = "  two\n\n\tlines " * 40
    post("Chat?topic=t&10=x", message, JSON)
    post("Chat", text)
    page.wait_for("both", lambda: len(summaries()) == 2)
    assert copied(2) == message
    assert json.loads(page.find("pre").text) == json.loads(message)
    assert copied(1) == text


def check_json_is_published_as_it_was_typed() -> None:
    message = f'{{"b": 1.0, "10": [{2**70 + 1}, 1E400], "b": "\\u00e9"}}'
    open_page()
    publish(message)
    wait_for_list(message)
    assert copied(1) == message


def check_what_is_published_appears_as_text() -> None:
    open_page()
    page.find("#publish").click()
    hello = '{"hello": "world"}'
    wait_for_list(hello)
    markup = "<img src=x onerror='document.title=1'>  two\n  lines"
    post("Chat?topic=%3Cimg%3E&%3Cimg%3E=%3Cimg%3E", markup)
    wait_for_list(markup, hello)
    page.find("summary").click()
    page.wait_for_text("dl", "property <img>")
    assert not page.find_all("img")
    publish("[18446744073709551615]")
    page.wait_for_text("li", "[18446744073709551615]")


def check_a_script_publishes_over_a_websocket() -> None:
    open_page()
    page.execute_script("""const socket = new WebSocket(`ws://${location.host}/destinations/Chat`);
        socket.onopen = () => socket.send("[1.5]");""")
    wait_for_list("[1.5]")


def check_symbol_events_are_summarized() -> None:
    open_page()
    choose("Symbol", "Watching Symbol")
    count = replay_symbol()
    page.wait_for("every event", lambda: len(summaries()) == count)
    assert all(0 < len(text) < 200 and '":' not in text for text in summaries())

    def narrow(topic: str, count: int) -> None:
        page.retype("#topic", topic)
        page.wait_for_text("#status", f"for “{topic}”")
        page.wait_for(f"the rows of {topic}", lambda: len(summaries()) == count)

    # These are the two rows of one payment.
    narrow("Transaction", 2)
    for_recipient, for_signer = summaries()
    assert for_signer.startswith("for signer") and "to NB65S3…CBJQ" in for_signer
    assert for_recipient.startswith("for recipient NB65S3…CBJQ")
    narrow("transaction:nb65s3-ZVCUCKEX7EHEY6ONI6OOHL5HY6GDJCBJQ", 1)
    assert summaries() == [for_recipient]

    next(each for each in page.find_all("#topics button") if each.text == "block").click()
    page.wait_for("blocks", lambda: [tag.text for tag in page.find_all(".tag")] == ["block"])
    page.find("summary").click()
    page.wait_for_text("pre", "previous_block_hash")
