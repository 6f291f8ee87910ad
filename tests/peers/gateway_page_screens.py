"""The gateway's page on screens of every size, and in many tabs."""

from browser import LAPTOP, PHONE
from gateway_rig import (
    choose,
    is_in_view,
    open_page,
    page,
    publish,
    wait_for_list,
)
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select


def check_seven_tabs_can_watch_and_publish() -> None:
    open_page()
    for _ in range(6):
        page.switch_to.new_window("tab")
        open_page()
    publish("7")
    for tab in page.window_handles:
        page.switch_to.window(tab)
        wait_for_list("7")


def check_it_suits_a_thumb_and_a_keyboard() -> None:
    open_page()
    for name in "destination", "topic", "body", "format", "publish", "watch", "messages":
        page.switch_to.active_element.send_keys(Keys.TAB)
        assert page.switch_to.active_element == page.find(f"#{name}")
    page.find("#body").send_keys(Keys.CONTROL, Keys.ENTER)
    page.find("summary").send_keys(Keys.ENTER)
    page.wait_for_text("pre", "world")

    for size in LAPTOP, PHONE, (320, 568), (844, 390):
        page.resize(size)
        assert all(map(is_in_view, ["#destination", "#watch", "#publish"])), size
        for control in page.find_all("button, input, select, textarea, summary"):
            assert not control.is_displayed() or min(control.size.values()) >= 44, size


def check_short_screens_show_publish() -> None:
    open_page()
    choose("Work", "Not watching")
    Select(page.find("#format")).select_by_value("json")
    publish("oops")
    page.wait_for_text("#outcome", "bad JSON")
    # The last two are what a keyboard leaves.
    for size in (320, 568), (568, 320), (667, 300), (844, 330), (320, 280), (844, 170):
        page.resize(size)
        assert all(map(is_in_view, ["#body", "#publish", "#status"])), size
        assert size[1] < 300 or all(map(is_in_view, ["#destination", "#take", "#outcome"])), size

    page.resize(PHONE)
    choose("Chat", "Watching Chat")
    page.find("#topic").click()
    for size in (320, 240), (844, 170):
        page.resize(size)
        assert is_in_view("#topic"), size
