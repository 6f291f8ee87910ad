"""What the browser tests share: a headless Chromium, and waiting for what a page shows."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from selenium.common import StaleElementReferenceException
from selenium.webdriver import ChromeOptions, ChromeService
from selenium.webdriver.chrome.webdriver import WebDriver
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.wait import WebDriverWait

T = TypeVar("T")

PHONE, LAPTOP, PROJECTOR = (390, 844), (1280, 800), (1920, 1080)
PATIENCE_SECONDS = 40
# Chromium logs these itself, however well the page deals with them.
NETWORK_ERRORS = "Failed to load resource|WebSocket connection to"


class Browser(WebDriver):
    def find(self, selector: str) -> WebElement:
        """Waits for an element that matches a CSS selector."""
        return self.wait_for(selector, lambda: self.find_all(selector))[0]

    def find_all(self, selector: str) -> list[WebElement]:
        return self.find_elements("css selector", selector)

    def wait_for(self, what: str, condition: Callable[[], T]) -> T:
        """Waits until `condition` returns a true value, and returns that value."""
        wait = WebDriverWait(self, PATIENCE_SECONDS, 0.05, [StaleElementReferenceException])
        return wait.until(lambda _: condition(), f"waited in vain for {what}")

    def wait_for_text(self, selector: str, text: str) -> None:
        """Waits until the first element that matches `selector` visibly contains `text`."""
        self.wait_for(f"{text!r} in {selector}", lambda: text in self.find(selector).text)

    def resize(self, size: tuple[int, int]) -> None:
        """Sets the size of this tab's page. A real window cannot be as narrow as a phone."""
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def prefer(self, color_scheme: str) -> None:
        """Makes this tab prefer "light" or "dark"."""
        feature = {"name": "prefers-color-scheme", "value": color_scheme}
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})


@contextmanager
def chromium(size: tuple[int, int] = LAPTOP, expected: str = "") -> Iterator[Browser]:
    """Runs Chromium. Any error in its console fails the test, unless it matches `expected`."""
    options = ChromeOptions()
    for flag in ("headless", "no-sandbox", "disable-background-networking"):
        options.add_argument(f"--{flag}")
    options.add_argument(f"--window-size={size[0]},{size[1]}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with Browser(options, ChromeService(shutil.which("chromedriver"))) as browser:
        browser.resize(size)
        try:
            yield browser
        finally:
            # An error in the console usually explains a failed wait, so it is reported then too.
            log = browser.get_log("browser")  # type: ignore[no-untyped-call]
            logged = [entry["message"] for entry in log]
            errors = [text for text in logged if not (expected and re.search(expected, text))]
            assert not errors, f"errors in the console: {errors}"
