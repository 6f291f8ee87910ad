"""What the browser tests share: a headless Chromium or Firefox, and waiting for what it shows."""

import os
import re
import shutil
import subprocess
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from selenium.common import StaleElementReferenceException
from selenium.webdriver import ChromeOptions, ChromeService, FirefoxOptions, FirefoxService, Keys
from selenium.webdriver.chrome.webdriver import WebDriver as ChromeDriver
from selenium.webdriver.firefox.webdriver import WebDriver as FirefoxDriver
from selenium.webdriver.remote.webdriver import WebDriver
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.wait import WebDriverWait

T = TypeVar("T")

PHONE, LAPTOP, PROJECTOR = (390, 844), (1280, 800), (1920, 1080)
PATIENCE_SECONDS = 40
# The browsers log these themselves, however well the page deals with them.
NETWORK_ERRORS = (
    "Failed to load resource|WebSocket connection to"
    "|establish a connection to the server|was interrupted while the page was loading"
)

# These add to what geckodriver turns off, such as updates and telemetry.
FIREFOX_PREFERENCES: dict[str, str | int | bool] = {
    # The tests use addresses, so only Firefox's own services would look up a name.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "media.gmp-manager.updateEnabled": False,
    # Spare processes would only take time from the tests.
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
    "browser.newtabpage.enabled": False,
}


def installed(program: str) -> str:
    """The path of a program. Without one, Selenium would try to download the program."""
    path = shutil.which(program)
    assert path, f"{program} is not on PATH"
    return path


@cache
def mortal_group() -> int:
    """A process group that is killed when this script ends, even if the script itself is killed."""
    # The pipe's other end stays open for as long as this process lives.
    lifeline, _ = os.pipe()
    return subprocess.Popen(["sh", "-c", "cat; kill -KILL 0"], stdin=lifeline, process_group=0).pid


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

    def retype(self, selector: str, text: str) -> None:
        """Types over what a field holds. In Firefox, Ctrl stays down until the end of a call."""
        self.find(selector).send_keys(Keys.CONTROL, "a")
        self.find(selector).send_keys(text or Keys.BACKSPACE)

    @abstractmethod
    def resize(self, size: tuple[int, int]) -> None:
        """Sets the size of this tab's page. A real window cannot be as narrow as a phone."""

    @abstractmethod
    def prefer(self, *, dark: bool = False, reduced_motion: bool = False) -> None:
        """Sets what the user prefers, as a page's media queries see it."""

    @abstractmethod
    def preload(self, source: str) -> None:
        """Runs a script before those of each page that this tab loads from now on."""

    @abstractmethod
    def console_errors(self) -> list[str]: ...


class Chromium(Browser, ChromeDriver):
    def __init__(self) -> None:
        options = ChromeOptions()
        options.binary_location = installed("chromium")
        options.add_argument("--headless")
        options.add_argument("--disable-background-networking")
        options.add_argument(f"--window-size={PROJECTOR[0]},{PROJECTOR[1]}")
        # Chromium's sandbox refuses to run as root.
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        group = {"process_group": mortal_group()}
        service = ChromeService(installed("chromedriver"), popen_kw=group)
        ChromeDriver.__init__(self, options, service)

    def resize(self, size: tuple[int, int]) -> None:
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def prefer(self, *, dark: bool = False, reduced_motion: bool = False) -> None:
        features = [
            {"name": "prefers-color-scheme", "value": "dark" if dark else "light"},
            {"name": "prefers-reduced-motion", "value": "reduce" if reduced_motion else ""},
        ]
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def preload(self, source: str) -> None:
        self.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": source})

    def console_errors(self) -> list[str]:
        return [entry["message"] for entry in self.get_log("browser")]  # type: ignore[no-untyped-call]


class Firefox(Browser, FirefoxDriver):
    def __init__(self) -> None:
        options = FirefoxOptions()
        options.binary_location = installed("firefox-esr")
        options.add_argument("--headless")
        options.enable_bidi = True
        for name, value in FIREFOX_PREFERENCES.items():
            options.set_preference(name, value)
        # `prefer` needs this access, to change preferences while Firefox runs.
        flags, group = ["--allow-system-access"], {"process_group": mortal_group()}
        service = FirefoxService(installed("geckodriver"), service_args=flags, popen_kw=group)
        FirefoxDriver.__init__(self, options, service)
        self.log: list[Any] = []
        self.script.add_console_message_handler(self.log.append)
        self.script.add_javascript_error_handler(self.log.append)

    def resize(self, size: tuple[int, int]) -> None:
        viewport = {"width": size[0], "height": size[1]}
        self.browsing_context.set_viewport(context=self.current_window_handle, viewport=viewport)

    def prefer(self, *, dark: bool = False, reduced_motion: bool = False) -> None:
        script = """Services.prefs.setIntPref("ui.systemUsesDarkTheme", arguments[0]);
            Services.prefs.setIntPref("ui.prefersReducedMotion", arguments[1]);"""
        with self.context(self.CONTEXT_CHROME):
            self.execute_script(script, int(dark), int(reduced_motion))

    def preload(self, source: str) -> None:
        self.script.add_preload_script(
            f"() => {{ {source} }}", contexts=[self.current_window_handle]
        )

    def console_errors(self) -> list[str]:
        return [entry.text for entry in self.log if entry.level == "error"]


BROWSERS: dict[str, Callable[[], Browser]] = {"chromium": Chromium, "firefox": Firefox}


@contextmanager
def browser(name: str, size: tuple[int, int] = LAPTOP, expected: str = "") -> Iterator[Browser]:
    """Runs a browser. Any error in its console fails the test, unless it matches `expected`."""
    with BROWSERS[name]() as running:
        running.resize(size)
        try:
            yield running
        finally:
            # An error in the console usually explains a failed wait, so it is reported then too.
            logged = running.console_errors()
            errors = [text for text in logged if not (expected and re.search(expected, text))]
            assert not errors, f"errors in the console: {errors}"
