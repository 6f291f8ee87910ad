"""The form and the other controls of the gateway's page."""

import signal

from gateway_rig import (
    CHAT,
    JOBS,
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
    value_of,
    wait_for_list,
)
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select


def check_publishing_shows_progress_and_its_outcome() -> None:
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


def check_a_double_click_counts_once() -> None:
    # The pause is long enough for the gateway to answer the first click.
    def double_click(selector: str) -> None:
        ActionChains(page, 0).click(page.find(selector)).pause(0.15).click().perform()

    open_page()
    double_click("#watch")
    page.wait_for_text("#status", "Not watching")
    choose("Jobs", "only be published to")
    Select(page.find("#format")).select_by_value("text")
    page.retype("#body", "clicked")
    double_click("#publish")
    wait_for_list("clicked")
    page.retype("#body", "pressed")
    page.find("#body").send_keys(Keys.CONTROL, Keys.ENTER, Keys.ENTER)
    wait_for_list("pressed", "clicked")
    # The same job can still be sent again on purpose.
    press_anew("#publish")
    wait_for_list("pressed", "pressed", "clicked")
    post("Jobs", "end")
    with pull(jobs) as worker:
        assert [worker.recv() for _ in range(4)] == [b"clicked", b"pressed", b"pressed", b"end"]


def check_a_raw_destination_takes_plain_text() -> None:
    open_page()
    page.retype("#topic", "cats")
    choose("Jobs", "only be published to")
    publish("plain  text é")
    assert pull(jobs).recv_string() == "plain  text é"
    wait_for_list("plain  text é")


def check_a_reload_keeps_the_choices() -> None:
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
