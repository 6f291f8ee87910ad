"""Uses a gateway from pyzmq and from Chromium: gateway.py zeromq|page WEB PUBLISH SUBSCRIBE"""

import json
import shutil
import sys
from urllib.request import Request, urlopen

import zmq
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

part, web, publish, subscribe = sys.argv[1:]
site, hostile = f"http://localhost:{web}", "<img src=x onerror='document.title=1'>"
context = zmq.Context()
context.linger, context.rcvtimeo = 0, 50_000
publisher, listener = context.socket(zmq.XPUB), context.socket(zmq.SUB)
publisher.bind(f"tcp://127.0.0.1:{subscribe}")
publisher.recv()


def zeromq():
    address = f"{site}/destinations/D?token=sesame&topic=t"
    events = (json.loads(line[5:]) for line in urlopen(address) if line.startswith(b"data:"))
    publisher.send_multipart([b"t", b'{"by":"python"}', b"application/x-amf", b"\x04\x07"])
    assert next(events) == {"topic": "t", "properties": {"by": "python"}, "value": 7}

    listener.subscribe(b"t")
    listener.connect(f"tcp://127.0.0.1:{publish}")
    while not listener.poll(100):
        urlopen(Request(address, b'"hi"', {"content-type": "application/json"}))
    assert listener.recv_multipart() == [b"t", b"{}", b"application/x-amf", b"\x06\x05hi"]


def page():
    options = webdriver.ChromeOptions()
    for argument in ("--headless", "--no-sandbox", "--disable-background-networking"):
        options.add_argument(argument)
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as browser:

        def find(name):
            return browser.find_element("id", name)

        def await_text(name, text):
            WebDriverWait(browser, 50).until(lambda _: text in find(name).text, text)

        browser.get(site)
        await_text("status", "token")
        find("token").send_keys("sesame\t")
        await_text("destination", "D (topic)")
        find("watch").click()
        await_text("status", "Watching D")
        find("publish").click()
        await_text("events", '"value":{"hello":"world"}')
        publisher.send_string(hostile)
        await_text("events", hostile)
        assert not browser.find_elements("tag name", "img")
        find("body").send_keys("oops")
        find("publish").click()
        await_text("status", "bad JSON")

        echo = browser.execute_async_script("""
            const socket = new WebSocket(`ws://${location.host}/destinations/D?token=sesame`);
            socket.onopen = () => socket.send("[1.5]");
            socket.onmessage = ({ data }) => arguments[0](JSON.parse(data).value);""")
        assert echo == [1.5]


{"zeromq": zeromq, "page": page}[part]()
