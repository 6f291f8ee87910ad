"""What people do on the pages of `fanpipe demo room`."""

import time
from collections.abc import Callable

from browser import Browser
from selenium.webdriver import Keys

DOUBLE_TAP_SECONDS = 0.5
MESSAGE_INTERVAL_SECONDS = 1
RATES = (2, 3, 5, 10)

# Taps again in the place of the last tap, as if so many ms after it, however slow the test is.
# Returns whether that has reached the page's controls.
SECOND_TAP = """
    const { clientX, clientY, timeStamp } = window.lastClick;
    const place = { clientX, clientY, detail: 2, bubbles: true, cancelable: true };
    const tap = new MouseEvent("click", place);
    Object.defineProperty(tap, "timeStamp", { value: timeStamp + arguments[0] });
    let hasArrived = false;
    document.addEventListener("click", () => (hasArrived = true), { capture: true, once: true });
    const isAllowed = document.elementFromPoint(clientX, clientY).dispatchEvent(tap);
    return hasArrived || isAllowed;"""

last_taps: dict[Browser, float] = {}
last_messages: dict[Browser, float] = {}


def on_purpose(screen: Browser, act: Callable[[], object]) -> None:
    """Acts late enough not to be the second half of a double tap."""
    time.sleep(max(0, last_taps.get(screen, 0) + DOUBLE_TAP_SECONDS - time.monotonic()))
    act()
    last_taps[screen] = time.monotonic()


def tap(screen: Browser, *selectors: str) -> None:
    for selector in selectors:
        on_purpose(screen, screen.find(selector).click)


def second_tap_counts(screen: Browser, selector: str, effect: tuple[str, str], ms: int) -> bool:
    """Taps again once an element shows the text that is the first tap's effect."""
    screen.execute_script("addEventListener('click', (it) => (window.lastClick = it), true)")
    tap(screen, selector)
    screen.wait_for_text(*effect)
    return bool(screen.execute_script(SECOND_TAP, ms))


def double_tap(screen: Browser, selector: str, effect: tuple[str, str]) -> None:
    assert not second_tap_counts(screen, selector, effect, 300), selector


def enter(phone: Browser, field: str, text: str) -> None:
    phone.wait_for(field, phone.find(field).is_displayed)
    phone.retype(field, text)
    on_purpose(phone, lambda: phone.find(field).send_keys(Keys.ENTER))


def say(phone: Browser, text: str) -> None:
    """Sends a message as soon as the room allows another, and waits until it is accepted."""
    time.sleep(max(0, last_messages.get(phone, 0) + MESSAGE_INTERVAL_SECONDS - time.monotonic()))
    enter(phone, "#text", text)
    phone.wait_for("an empty field", lambda: not phone.find("#text").get_property("value"))
    last_messages[phone] = time.monotonic()


def join(phone: Browser, link: str, name: str) -> None:
    phone.get(link)
    enter(phone, "#name", name)
    phone.wait_for("a tag", lambda: phone.find("#tag").text)


def crash(phone: Browser) -> None:
    tap(phone, "#crash", "[value=crash]")
    phone.wait_for_text("#crashed", "You crashed")


def speed_up(projector: Browser, rate: int) -> None:
    for step in RATES[: RATES.index(rate) + 1]:
        tap(projector, "#faster")
        projector.wait_for_text("#rate", f"{step} a second")
