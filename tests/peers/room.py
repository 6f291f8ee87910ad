"""Uses the pages of `fanpipe demo room`: room.py TEST BROWSER JOIN-LINK TEACHER-LINK ROOM-PID"""

import os
import signal
import subprocess
import sys
from itertools import product

from browser import NETWORK_ERRORS, PHONE, PROJECTOR, Browser, browser
from link import Link
from room_attendee import Attendee
from room_gestures import (
    crash,
    double_tap,
    enter,
    join,
    on_purpose,
    say,
    second_tap_counts,
    speed_up,
    tap,
)
from selenium.webdriver import ActionChains

test, browser_name, join_link, teacher_link, room_pid = sys.argv[1:]
PROJECTORS = [(1280, 720), (1024, 768), PROJECTOR]
# Many Linux systems fall back on DejaVu Sans, which is wide. The empty name is the page's choice.
FONTS = ["DejaVu Sans", ""]

# Lists the matching elements that reach outside the window, or outside their parent.
OVERFLOWING = """
    const inside = (a, b) => a.left > b.left - 1 && a.top > b.top - 1
        && a.right < b.right + 1 && a.bottom < b.bottom + 1;
    const screen = new DOMRect(0, 0, innerWidth, innerHeight);
    return [...document.querySelectorAll(arguments[0])].filter((element) => {
        const [box, parent] = [element, element.parentNode].map((e) => e.getBoundingClientRect());
        return box.width && !(inside(box, screen) && inside(box, parent));
    }).map((element) => element.outerHTML.slice(0, 200));"""

# Is not zero if some of the job in hand is cut off, or lies under something else.
UNREADABLE = """
    const job = document.querySelector("#job"), { x, top, bottom } = job.getBoundingClientRect();
    const covered = [top + 2, bottom - 2].filter((y) => document.elementFromPoint(x + 2, y) != job);
    return covered.length + job.scrollHeight - job.clientHeight;"""

# Where the middle of each card's bar is. The mark's line moves with it.
MARKS = """
    return [...document.querySelectorAll("#people .card")].map((card) => {
        const bar = card.querySelector(".gauge").getBoundingClientRect();
        return bar.x + bar.width / 2 - card.getBoundingClientRect().x;
    });"""

# A point on the dialog's Remove button that has a card behind it.
OVER_A_CARD = """
    const button = document.querySelector("[value=remove]").getBoundingClientRect();
    for (const card of document.querySelectorAll("#people .card")) {
        const box = card.getBoundingClientRect();
        const [x, y] = [Math.max(box.x, button.x) + 9, Math.max(box.y, button.y) + 9];
        if ([box, button].every((it) => x < it.right && y < it.bottom)) return [x | 0, y | 0];
    }"""


def open_projector(projector: Browser) -> None:
    projector.get(teacher_link)
    projector.wait_for_text("#mode", "Plain")


def await_number(browser: Browser, selector: str, least: int) -> None:
    # A hidden element has no text.
    browser.wait_for(selector, lambda: int(browser.find(selector).text or 0) >= least)


def value(phone: Browser, field: str) -> object:
    return phone.find(field).get_property("value")


def await_fate(phone: Browser, *words: str) -> None:
    """Waits until the newest of a phone's own messages is shown with these words."""
    phone.wait_for(str(words), lambda: all(it in phone.find("#sent li").text for it in words))


def await_totals(projector: Browser, **totals: int) -> None:
    def shown() -> dict[str, int]:
        return {name: int(projector.find(f"#{name}").text or 0) for name in totals}

    projector.wait_for(str(totals), lambda: shown() == totals)


def await_no_dialog(screen: Browser) -> None:
    screen.wait_for("the dialog to close", lambda: not screen.find_all("dialog[open]"))


def give_ada_a_job(projector: Browser, phone: Browser, sender_name: str, text: str) -> Attendee:
    """Ada joins on the phone, in auto mode. The sender has crashed, so the job must go to her."""
    tap(projector, "#auto")
    projector.wait_for_text("#mode", "Auto")
    join(phone, join_link, "Ada")
    sender = Attendee(join_link, sender_name, None)
    sender.send(type="crash")
    projector.wait_for_text("#headcount", "1 crashed")
    sender.say(text)
    phone.wait_for_text("#job", text)
    return sender


def set_look(screen: Browser, font: str, size: tuple[int, int]) -> None:
    screen.execute_script("document.body.style.fontFamily = arguments[0]", font)
    screen.resize(size)
    # The page is laid out again before the next frame.
    screen.execute_async_script("requestAnimationFrame(arguments[0])")


def assert_fits(projector: Browser) -> None:
    parts = "#room > *, header *, footer *, section, .card, .card > *, #strip li, #messages li"
    for font, size in product(FONTS, PROJECTORS):
        set_look(projector, font, size)
        overflowing = projector.execute_script(OVERFLOWING, parts)
        assert not overflowing, (font, size, overflowing[:3])
        marks = projector.execute_script(MARKS)
        assert not marks or max(marks) - min(marks) < 1, (font, size, marks)


def scanned(projector: Browser) -> str:
    command = ["zbarimg", "--quiet", "--raw", "--nodbus", "png:-"]
    picture = projector.get_screenshot_as_png()
    return subprocess.run(command, input=picture, capture_output=True).stdout.decode().strip()


def invitation(projector: Browser, phone: Browser) -> None:
    for size in PROJECTORS:
        projector.resize(size)
        assert scanned(projector) == join_link, size
    assert_fits(projector)
    projector.wait_for_text("#loopback", "--listen '*:8080'")

    join(phone, join_link, "Ada")
    projector.wait_for_text("#people", "Ada")
    assert scanned(projector) == join_link, "the others are still scanning"
    projector.refresh()
    projector.wait_for_text("#people", "Ada")
    assert scanned(projector) == join_link, "a reload keeps the code"
    projector.wait_for_text("#legend", "Click a card to remove someone")
    tap(projector, "#flow")
    assert not scanned(projector)
    projector.refresh()
    projector.wait_for_text("#people", "Ada")
    assert not scanned(projector), "a reload keeps the code away"
    projector.find("body").send_keys("j")
    assert scanned(projector) == join_link

    projector.find("#explain").click()
    projector.wait_for_text("#commands", "fanpipe-device -m plain")
    secret = teacher_link.rsplit("/", 1)[1]
    assert secret not in projector.current_url + projector.page_source


def attending(projector: Browser, phone: Browser) -> None:
    join(phone, join_link, "Ada")
    place = phone.find("#done").rect
    assert not phone.find("#done").is_enabled()
    say(phone, "to myself")
    phone.wait_for_text("#job", "to myself")
    phone.wait_for_text("#sender", "Ada")
    projector.wait_for_text("#messages", "to myself")

    phone.get("about:blank")
    projector.wait_for_text("#people", "away")
    phone.get(join_link)
    phone.wait_for_text("#job", "to myself")
    phone.refresh()
    phone.wait_for_text("#job", "to myself")
    assert phone.find("#tag").text == "1"
    assert phone.find("#done").rect == place

    # A phone that wakes finds that the clock has jumped, and must not trust its old connection.
    phone.execute_script("""
        const [now, Socket] = [Date.now, WebSocket];
        // In Firefox, a test's script has a Date of its own.
        window.Date.now = () => now() + 60_000;
        window.WebSocket = class extends Socket {
            constructor(url) { super(url); window.reopened = this; }
        };
        document.dispatchEvent(new Event("visibilitychange"));""")
    phone.wait_for("waking", lambda: phone.execute_script("return window.reopened?.readyState"))
    phone.wait_for("a connection", phone.find("#done").is_enabled)
    phone.find("#done").click()
    phone.wait_for_text("#counts", "1 done")
    await_number(projector, "#done", 1)
    assert len(projector.find_all("#people .card")) == 1

    await_fate(phone, "to myself", "done by", "Ada")
    crash(phone)
    projector.wait_for_text("#headcount", "0 consumers, 1 crashed")
    tap(phone, "#leave", "[value=leave]")
    phone.wait_for_text("#greeting", "You have left")
    projector.wait_for_text("#headcount", "Nobody")
    assert not projector.find_all("#messages li")


def joining(projector: Browser, phone: Browser) -> None:
    site = join_link.split("/join/")[0]
    for wrong, status in [(site, 404), (f"{join_link}x", 403), (f"{teacher_link}x", 403)]:
        phone.get(wrong)
        phone.wait_for_text("h1", "Scan the code again")
        script = "return performance.getEntriesByType('navigation')[0].responseStatus"
        assert phone.execute_script(script) == status

    link = Link(join_link)
    first_tab = phone.current_window_handle
    phone.get(link.url)
    enter(phone, "#name", "\u3164\u200b\u2800")
    phone.wait_for_text("#notice", "visible characters")

    # The room gets a Join from each tab before either tab has an answer.
    phone.switch_to.new_window("tab")
    phone.get(link.url)
    phone.wait_for_text("#greeting", "Your phone")
    link.hold(requests=False)
    enter(phone, "#name", "Ada")
    projector.wait_for_text("#people", "Ada")
    second_tab = phone.current_window_handle
    phone.switch_to.window(first_tab)
    enter(phone, "#name", "Twin")
    phone.find("body.unanswered")
    link.mend()
    for tab in (first_tab, second_tab):
        phone.switch_to.window(tab)
        phone.find("body:not(.unanswered)")
        phone.wait_for_text("#own-name", "Ada")
    assert projector.find("#headcount").text == "1 consumer"

    # The answer to a Join is lost with the link.
    tap(phone, "#leave", "[value=leave]")
    phone.wait_for_text("#greeting", "You have left")
    link.hold(requests=False)
    enter(phone, "#name", "Bo")
    projector.wait_for_text("#people", "Bo")
    link.cut()
    link.mend()
    phone.wait_for_text("#own-name", "Bo")
    assert projector.find("#headcount").text == "1 consumer"


def fates(projector: Browser, phone: Browser) -> None:
    # Ada's hand is full, with a job whose sender leaves. So her own message has to wait.
    leaver = give_ada_a_job(projector, phone, "Leaver", "orphan")
    leaver.send(type="leave")
    phone.wait_for_text("#sender", "someone who left")
    say(phone, "first")
    await_fate(phone, "first", "waiting")
    bo = Attendee(join_link, "Bo", None)
    await_fate(phone, "now with", "Bo")
    bo.send(type="crash")
    await_fate(phone, "waiting again")
    crash(phone)
    phone.wait_for_text("#cost", "That lost 1 job: its sender has left")
    await_totals(projector, sent=2, unfinished=1, done=0, lost=1, returned=1)
    bo.send(type="restart")
    await_fate(phone, "now with", "Bo")
    phone.wait_for("Bo's job", lambda: bo.state["hand"])
    bo.finish()
    await_fate(phone, "done by", "Bo")
    projector.wait_for_text("#messages", "done")

    # A new round ends a message, and says so even to a phone that was not looking.
    tap(phone, "#restart")
    say(phone, "second")
    await_fate(phone, "second", "now with")
    phone.get("about:blank")
    tap(projector, "#plain")
    await_totals(projector, sent=0, unfinished=0, done=0, lost=0)
    phone.get(join_link)
    phone.wait_for_text(".news", "plain mode. Jobs and counts start from zero")
    await_fate(phone, "second", "ended by the new round")

    bo.send(type="leave")
    projector.wait_for_text("#headcount", "1 consumer")
    say(phone, "third")
    await_fate(phone, "third", "now with", "Ada")
    crash(phone)
    await_fate(phone, "lost by", "Ada")
    await_totals(projector, sent=1, unfinished=0, done=0, lost=1)


def modes(projector: Browser, phone: Browser) -> None:
    join(phone, join_link, "Slow")
    place = phone.find("#done").rect
    for name in ("Ben", "Cy"):
        Attendee(join_link, name)
    speed_up(projector, 10)
    projector.find("#flow").click()
    await_number(projector, "#largest b", 3)
    projector.wait_for_text("#largest", "Slow")
    phone.wait_for_text("#pile-size", "jobs piled up")
    assert phone.find("#done").rect == place
    crash(phone)
    phone.wait_for_text("#cost", "That lost")
    await_number(projector, "#lost", 4)
    projector.wait_for_text("#people", "crashed")
    assert_fits(projector)
    assert phone.find("#done").rect == place
    tap(phone, "#restart")

    projector.find("#auto").click()
    projector.wait_for_text("#mode", "Auto")
    phone.wait_for_text("#mode", "auto mode")
    phone.wait_for_text("#job", "job ")
    await_number(projector, "#done", 15)
    assert phone.find("#pile-size").text == "No pile"
    crash(phone)
    phone.wait_for_text("#cost", "The crash lost nothing: 1 job went back")
    projector.wait_for_text("#returned", "1")
    assert projector.find("#lost").text == "0"
    projector.find("#explain").click()
    projector.wait_for_text("#commands", "--hwm 13")
    projector.wait_for_text("#hwm-note", "the mark of 10 plus one for each person")


def hostile(projector: Browser, phone: Browser) -> None:
    name, text = "<img src=x>", "<img src=x onerror='document.title=1'>"
    join(phone, join_link, name)
    say(phone, text)
    for screen, selector, expected in [
        (phone, "#own-name", name),
        (phone, "#sender", name),
        (phone, "#job", text),
        (projector, "#people", name),
        (projector, "#messages", text),
    ]:
        screen.wait_for_text(selector, expected)
        assert not screen.find_all("img")

    # The widest character, a tower of accents, and writing from right to left.
    for odd in ("\ufdfd" * 20, "Z" + "\u0301" * 19, "\u05e9\u05dc\u05d5\u05dd" * 5):
        attendee = Attendee(join_link, odd)
        attendee.say(odd * 4)
        projector.find(f"#messages .from[data-tag='{attendee.tag}']")
    projector.find("#invite").click()
    assert_fits(projector)
    assert not phone.execute_script(OVERFLOWING, "#consumer > *, header > *, #hand, #job")


def crowd(projector: Browser, phone: Browser) -> None:
    join(phone, join_link, "Slow")
    attendees = [Attendee(join_link, f"Attendee number {n}", 0.2) for n in range(2, 101)]
    projector.wait_for_text("#headcount", "100 consumers")
    assert_fits(projector)
    for attendee in attendees[-8:]:
        attendee.say("a long message " * 5)
    projector.wait_for_text("#messages", "a long message")
    tap(projector, "#flood")
    await_number(projector, "#done", 100)
    assert_fits(projector)

    projector.find("#travellers .tag")
    projector.prefer(reduced_motion=True)
    projector.wait_for("stillness", lambda: not projector.find_all("#travellers .tag"))
    # A flood goes on until it is stopped.
    await_number(projector, "#sent", max(550, int(projector.find("#sent").text) + 20))
    assert not projector.find_all("#travellers .tag")
    tap(projector, "#flood")
    projector.wait_for_text("#flood", "Start flood")
    sent = projector.find("#sent").text
    crash(phone)
    await_totals(projector, unfinished=0, sent=int(sent))


def removal(projector: Browser, phone: Browser) -> None:
    def assert_gone(screen: Browser) -> None:
        script = "return document.querySelector(':is(#consumer, #room)').textContent"
        screen.wait_for("erasure", lambda: "Rude" not in screen.execute_script(script))

    # The rude person holds Ada's message, and she holds theirs.
    rude = give_ada_a_job(projector, phone, "Rude name", "Rude text")
    rude.send(type="restart")
    say(phone, "hello")
    await_fate(phone, "Rude name")
    tap(projector, f"#people [data-owner='{rude.tag}']", "[value=remove]")
    phone.wait_for_text("#job", "(text erased)")
    assert_gone(phone)
    assert_gone(projector)

    # The question goes when its person does.
    tap(projector, "#people .card")
    projector.wait_for_text("#ask", "Ada")
    tap(phone, "#leave", "[value=leave]")
    await_no_dialog(projector)

    # A phone that is out of reach when its owner is removed learns of it later.
    link = Link(join_link)
    join(phone, link.url, "Rude again")
    say(phone, "Rude text")
    phone.wait_for_text("#job", "Rude text")
    phone.find("#text").send_keys("Rude draft")
    link.cut()
    tap(projector, "#people .card", "[value=remove]")
    projector.wait_for_text("#headcount", "Nobody")
    link.mend()
    phone.wait_for_text("#greeting", "removed you")
    assert (value(phone, "#name"), value(phone, "#text")) == ("", "")
    assert_gone(phone)
    assert_gone(projector)


def outages(projector: Browser, phone: Browser) -> None:
    # The teacher's page is on the phone too, whose console may tell of network errors.
    Attendee(join_link, "Bo")
    for url, button in [(join_link, "#leave"), (teacher_link, "#people .card")]:
        link = Link(url)
        if url == join_link:
            join(phone, link.url, "Ada")
        else:
            phone.resize(PROJECTORS[0])
            phone.get(link.url)
        tap(phone, button)
        phone.find("dialog[open]")
        link.cut()
        await_no_dialog(phone)
        phone.find(f":is(:disabled, [inert] *):is({button})")

    # Nobody is invited to join a room that has ended.
    phone.get(join_link)
    phone.wait_for_text("#greeting", "Your phone")
    os.kill(int(room_pid), signal.SIGINT)
    phone.wait_for_text("#notice", "The room has ended")
    assert not phone.find("#join").is_displayed()


def double_taps(projector: Browser, phone: Browser) -> None:
    link = Link(join_link)
    phone.get(link.url)
    phone.wait_for_text("#greeting", "Your phone")
    phone.find("#name").send_keys("Ada")
    double_tap(phone, "#enter", ("#own-name", "Ada"))

    # A message that is lost with the link stays in its field, and can be sent again.
    link.hold()
    enter(phone, "#text", "once")
    link.cut()
    phone.wait_for_text("#notice", "Reconnecting")
    link.mend()
    phone.wait_for("a connection", phone.find("#post").is_enabled)
    assert value(phone, "#text") == "once"
    assert "0 sent" in phone.find("#counts").text

    # On a slow link people tap again.
    link.hold(requests=False)
    tap(phone, "#post", "#post")
    link.mend()
    phone.wait_for("an empty field", lambda: not value(phone, "#text"))
    tap(phone, "#post", "#post")
    assert not phone.find("#notice").text

    # If only the answer is lost, the field is emptied, so that nobody sends the message again.
    link.hold(requests=False)
    enter(phone, "#text", "twice")
    await_totals(projector, sent=2)
    link.cut()
    link.mend()
    phone.wait_for_text("#counts", "2 sent")
    assert not value(phone, "#text")

    double_tap(phone, "#done", ("#job", "twice"))
    double_tap(phone, "#crash", ("#ask-crash", "on purpose"))
    double_tap(phone, "[value=crash]", ("#crashed", "You crashed"))
    double_tap(phone, "#restart", ("#job", "Waiting"))

    # Two messages that arrive together are too many, and the refused one stays in its field.
    link.hold()
    for text in ("third", "fourth"):
        enter(phone, "#text", text)
    link.mend()
    phone.wait_for_text("#notice", "One message a second")
    phone.wait_for_text("#counts", "3 sent")
    assert value(phone, "#text") == "fourth"


def double_clicks(projector: Browser, phone: Browser) -> None:
    join(phone, join_link, "Ada")
    for button, effect in {
        "#flow": ("#flow", "Stop"),
        "#flood": ("#flood", "Stop"),
        "#reset": ("#mark", "10"),
        "#explain": ("#commands", "fanpipe"),
        "#terminals button": ("#mark", "10"),
    }.items():
        double_tap(projector, button, effect)
    phone.wait_for_text("#mode", "Round 2,")
    assert second_tap_counts(projector, "#faster", ("#rate", "2 a second"), 150)
    projector.wait_for_text("#rate", "3 a second")

    for number in range(11):
        Attendee(join_link, f"Person {number}")
    projector.wait_for_text("#headcount", "12 consumers")
    tap(projector, "#people .card")
    x, y = projector.execute_script(OVER_A_CARD)
    tap(projector, "#ask [autofocus]")
    mouse = ActionChains(projector)
    mouse.w3c_actions.pointer_action.move_to_location(x, y).double_click()  # type: ignore[no-untyped-call]
    on_purpose(projector, mouse.perform)
    assert projector.find("#ask").is_displayed()
    # Some systems accept a much slower double click.
    slow = {"clientX": x, "clientY": y, "detail": 2, "bubbles": True, "cancelable": True}
    click = "arguments[0].dispatchEvent(new MouseEvent('click', arguments[1]))"
    remove = projector.find("[value=remove]")
    on_purpose(projector, lambda: projector.execute_script(click, remove, slow))
    assert projector.find("#ask").is_displayed()


def small_screens(projector: Browser, phone: Browser) -> None:
    join(phone, join_link, "Ada with a long name")
    say(phone, "the first of three")
    phone.wait_for_text("#job", "the first")
    tap(phone, "#done")
    sentence = "Whoever gets this message, would you mind waving to me in the very back row now"
    for text in (sentence, "W" * 79):
        say(phone, text)
        phone.wait_for_text("#job", text)
        for font, size in product(FONTS, [(320, 568), (568, 280), (844, 330), PHONE]):
            set_look(phone, font, size)
            parts = "#consumer > *, #hand, #job, button"
            assert not phone.execute_script(OVERFLOWING, parts), (font, size)
            assert not phone.execute_script(UNREADABLE), (font, size, text)
        tap(phone, "#done")
    for size in [(320, 568), (844, 330)]:
        set_look(phone, FONTS[0], size)
        assert not phone.execute_script(OVERFLOWING, "#sent li"), size
    crash(phone)
    for size in [(320, 568), (568, 280)]:
        set_look(phone, FONTS[0], size)
        assert not phone.execute_script(OVERFLOWING, "#consumer > *, #crashed > *"), size


with (
    browser(browser_name, PROJECTOR) as projector,
    browser(browser_name, PHONE, NETWORK_ERRORS) as phone,
):
    open_projector(projector)
    globals()[test](projector, phone)
