"""Uses the pages of `fanpipe demo room`: room.py TEST BROWSER JOIN-LINK TEACHER-LINK"""

import subprocess
import sys
from itertools import product

from browser import NETWORK_ERRORS, PHONE, PROJECTOR, Browser, browser
from room_attendee import Attendee
from selenium.webdriver import Keys

test, browser_name, join_link, teacher_link = sys.argv[1:]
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

# Taps a button at a made-up time, and counts the requests that this sends.
TAP = """
    const [button, time] = arguments, send = WebSocket.prototype.send;
    let count = 0;
    WebSocket.prototype.send = function (text) { count += 1; send.call(this, text); };
    const tap = Object.defineProperty(new MouseEvent("click"), "timeStamp", { value: time });
    document.querySelector(button).dispatchEvent(tap);
    WebSocket.prototype.send = send;
    return count;"""


def join(phone: Browser, name: str) -> None:
    phone.get(join_link)
    phone.wait_for("a connection", phone.find("#enter").is_enabled)
    phone.find("#name").send_keys(name, Keys.ENTER)
    phone.wait_for("a tag", lambda: phone.find("#tag").text)


def open_projector(projector: Browser) -> None:
    projector.get(teacher_link)
    projector.wait_for_text("#mode", "Plain")


def speed_up(projector: Browser) -> None:
    for rate in (2, 3, 5, 10):
        projector.find("#faster").click()
        projector.wait_for_text("#rate", f"{rate} a second")


def await_number(browser: Browser, selector: str, least: int) -> None:
    # A hidden element has no text.
    browser.wait_for(selector, lambda: int(browser.find(selector).text or 0) >= least)


def crash(phone: Browser) -> None:
    phone.find("#crash").click()
    phone.find("[value=crash]").click()


def assert_fits(projector: Browser) -> None:
    parts = "#room > *, header *, footer *, section, .card, .card > *, #strip li, #messages li"
    for font, size in product(FONTS, PROJECTORS):
        projector.execute_script("document.body.style.fontFamily = arguments[0]", font)
        projector.resize(size)
        # The page is laid out again before the next frame.
        projector.execute_async_script("requestAnimationFrame(arguments[0])")
        overflowing = projector.execute_script(OVERFLOWING, parts)
        assert not overflowing, (font, size, overflowing[:3])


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

    join(phone, "Ada")
    projector.wait_for_text("#people", "Ada")
    assert scanned(projector) == join_link, "the others are still scanning"
    projector.find("#flow").click()
    assert not scanned(projector)
    projector.find("body").send_keys("j")
    assert scanned(projector) == join_link

    projector.refresh()
    projector.wait_for_text("#people", "Ada")
    projector.find("#explain").click()
    projector.wait_for_text("#commands", "fanpipe-device -m plain")
    secret = teacher_link.rsplit("/", 1)[1]
    assert secret not in projector.current_url + projector.page_source


def attending(projector: Browser, phone: Browser) -> None:
    join(phone, "Ada")
    place = phone.find("#done").rect
    assert not phone.find("#done").is_enabled()
    phone.find("#text").send_keys("to myself", Keys.ENTER)
    phone.wait_for_text("#job", "to myself")
    phone.wait_for_text("#sender", "Ada")
    phone.wait_for("an empty field", lambda: not phone.find("#text").get_property("value"))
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

    projector.find("#people .card").click()
    projector.find("#ask [value=remove]").click()
    phone.wait_for_text("#greeting", "removed you")
    projector.wait_for_text("#headcount", "Nobody")
    assert not projector.find_all("#messages li")


def modes(projector: Browser, phone: Browser) -> None:
    join(phone, "Slow")
    place = phone.find("#done").rect
    for name in ("Ben", "Cy"):
        Attendee(join_link, name)
    speed_up(projector)
    projector.find("#flow").click()
    await_number(projector, "#largest b", 3)
    projector.wait_for_text("#largest", "Slow")
    phone.wait_for_text("#pile-size", "jobs piled up")
    assert phone.find("#done").rect == place
    crash(phone)
    phone.wait_for_text("#cost", "That lost")
    await_number(projector, "#lost", 4)
    projector.wait_for_text("#people", "crashed")
    assert phone.find("#done").rect == place
    phone.find("#restart").click()

    projector.find("#auto").click()
    projector.wait_for_text("#mode", "Auto")
    phone.wait_for_text("#mode", "Auto")
    phone.wait_for_text("#job", "job ")
    await_number(projector, "#done", 15)
    assert phone.find("#pile-size").text == "No pile"
    crash(phone)
    phone.wait_for_text("#cost", "Nothing was lost: 1 job went back")
    projector.wait_for_text("#returned", "1")
    assert projector.find("#lost").text == "0"
    projector.find("#explain").click()
    projector.wait_for_text("#commands", "--hwm 13")
    projector.wait_for_text("#hwm-note", "the mark of 10 plus one for each person")


def hostile(projector: Browser, phone: Browser) -> None:
    name, text = "<img src=x>", "<img src=x onerror='document.title=1'>"
    join(phone, name)
    phone.find("#text").send_keys(text, Keys.ENTER)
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
        attendee.send(type="send", text=odd * 4)
        projector.find(f"#messages .from[data-tag='{attendee.tag}']")
    projector.find("#invite").click()
    assert_fits(projector)
    assert not phone.execute_script(OVERFLOWING, "#consumer > *, header > *, #hand, #job")


def crowd(projector: Browser, phone: Browser) -> None:
    join(phone, "Slow")
    attendees = [Attendee(join_link, f"Attendee number {n}", 0.2) for n in range(2, 101)]
    projector.wait_for_text("#headcount", "100 consumers")
    assert_fits(projector)
    for attendee in attendees[-8:]:
        attendee.send(type="send", text="a long message " * 5)
    projector.wait_for_text("#messages", "a long message")
    projector.find("#flood").click()
    await_number(projector, "#done", 100)
    assert_fits(projector)

    projector.find("#flow").click()
    projector.find("#travellers .tag")
    projector.prefer(reduced_motion=True)
    projector.wait_for("stillness", lambda: not projector.find_all("#travellers .tag"))
    projector.find("#flood").click()
    await_number(projector, "#done", int(projector.find("#done").text) + 5)
    assert not projector.find_all("#travellers .tag")


def wrong_links(_: Browser, phone: Browser) -> None:
    site = join_link.split("/join/")[0]
    for link, status in [(site, 404), (f"{join_link}x", 403), (f"{teacher_link}x", 403)]:
        phone.get(link)
        phone.wait_for_text("h1", "Scan the code again")
        script = "return performance.getEntriesByType('navigation')[0].responseStatus"
        assert phone.execute_script(script) == status


def double_taps(projector: Browser, phone: Browser) -> None:
    join(phone, "Ada")
    assert [projector.execute_script(TAP, "#flood", time) for time in (0, 120)] == [1, 0]
    phone.wait_for_text("#pile-size", "jobs piled up")
    first = phone.find("#job").text
    assert phone.execute_script(TAP, "#done", 0) == 1
    phone.wait_for("the next job", lambda: phone.find("#job").text != first)
    assert [phone.execute_script(TAP, "#done", time) for time in (120, 250)] == [0, 1]
    phone.wait_for_text("#counts", "2 done")


def refusal(_: Browser, phone: Browser) -> None:
    join(phone, "Ada")
    phone.execute_script("""
        const field = document.querySelector("#text");
        for (field.value of ["first", "second"]) field.form.requestSubmit();""")
    phone.wait_for_text("#notice", "One message a second")
    phone.wait_for_text("#counts", "1 sent")
    assert phone.find("#text").get_property("value") == "second"


def landscape(projector: Browser, phone: Browser) -> None:
    join(phone, "Ada")
    projector.find("#flood").click()
    phone.wait_for_text("#pile-size", "jobs piled up")
    for size in [(568, 280), (844, 330)]:
        phone.resize(size)
        assert not phone.execute_script(OVERFLOWING, "#consumer > *, #hand, #job, button"), size
    crash(phone)
    projector.wait_for_text("#headcount", "0 consumers, 1 crashed")
    phone.find("#leave").click()
    phone.find("[value=leave]").click()
    phone.wait_for_text("#greeting", "You have left")


with (
    browser(browser_name, PROJECTOR) as projector,
    browser(browser_name, PHONE, NETWORK_ERRORS) as phone,
):
    open_projector(projector)
    globals()[test](projector, phone)
