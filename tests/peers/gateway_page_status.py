"""What the gateway's page says about its connection."""

import signal

from gateway_rig import (
    SITE,
    TOKEN,
    choose,
    gateway,
    jobs,
    open_page,
    page,
    post,
    press_anew,
    publish,
    pull,
    summaries,
    wait_for_list,
)
from link import Link
from selenium.webdriver import Keys


def check_it_reconnects_and_marks_the_gap() -> None:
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
        press_anew("#watch")
        page.wait_for_text("#status", status)
    page.wait_for_text("li", "Stopped watching")
    assert summaries() == ["after", "before"]


def check_an_outage_shows_with_nothing_to_watch() -> None:
    def assert_outage_shows(status: str) -> None:
        page.wait_for_text("#status", status)
        gateway.kill()
        page.wait_for_text("#status", "cannot be reached")
        gateway.start()
        page.wait_for_text("#status", status)

    open_page()
    page.find("#watch").click()
    assert_outage_shows("Not watching Chat")
    choose("Work", "Work")
    assert_outage_shows("Not watching Work")
    choose("Jobs", "Jobs")
    assert_outage_shows("Jobs can only be published to")

    gateway.kill()
    publish("a job")
    page.wait_for_text("#outcome[data-tone=bad]", "may not have reached Jobs")
    page.wait_for_text("#status", "cannot be reached")
    gateway.start()
    page.wait_for_text("#status", "Jobs can only be published to")
    page.find("#outcome[data-tone=plain]")
    assert "cannot be reached" not in page.find("body").text

    # An outage can be so short that only the message meets it.
    page.execute_script("""const real = window.fetch.bind(window);
        window.fetch = (url, options) =>
            options.method === "POST" ? Promise.reject(new TypeError()) : real(url, options);""")
    choose("Work", "Work")
    choose("Jobs", "only be published to")
    publish("another job")
    page.wait_for_text("#outcome[data-tone=plain]", "got no answer")


def check_a_hung_gateway_is_noticed() -> None:
    # This makes the page's timeout of 10 s, and its pauses, five times shorter.
    page.preload("""const [timeout, later] = [AbortSignal.timeout.bind(AbortSignal), setTimeout];
        AbortSignal.timeout = (ms) => timeout(ms / 5);
        window.setTimeout = (action, ms) => later(action, ms / 5);""")
    open_page()
    gateway.process.send_signal(signal.SIGSTOP)
    publish("1")
    page.wait_for_text("#outcome", "got no answer")
    page.wait_for_text("#status", "did not answer")
    gateway.process.send_signal(signal.SIGCONT)
    page.wait_for_text("#status", "Watching Chat")


def check_the_choice_survives_a_request_for_the_token() -> None:
    open_page()
    choose("Jobs", "only be published to")
    gateway.kill()
    gateway.start(token=TOKEN)
    page.wait_for_text("#status", "Enter the gateway's token")
    page.switch_to.active_element.send_keys("wrong", Keys.ENTER)
    page.wait_for_text("#status", "token is wrong")
    publish("a job")
    page.wait_for_text("#outcome", "Not published")
    page.retype("#token", TOKEN + Keys.ENTER)
    page.wait_for_text("#status", "Jobs can only")
    assert "token" not in page.find("#outcome").text
    page.find("#publish").click()
    assert pull(jobs).recv() == b"a job"


def check_it_works_and_resumes_without_websockets() -> None:
    # The gateway refuses a WebSocket on this path, as a proxy that supports none would.
    source = """WebSocket = class extends WebSocket {
        constructor() { super(`ws://${location.host}/nowhere`); } }"""
    page.preload(source)
    link = Link(SITE)
    open_page(link.url)
    publish('"by event stream"')
    wait_for_list('"by event stream"')
    link.cut()
    page.wait_for_text("#status", "Trying again")
    post("Chat", "meanwhile")
    link.mend()
    wait_for_list("meanwhile", '"by event stream"')

    # A new gateway does not know the place, and its notice of that is not a message.
    gateway.kill()
    gateway.start()
    post("Chat", "restarted")
    wait_for_list("restarted", "meanwhile", '"by event stream"')
