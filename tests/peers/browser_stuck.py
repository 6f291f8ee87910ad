"""Prints the process ids of a browser and its driver, and then hangs: browser_stuck.py BROWSER"""

import signal
import sys

from browser import browser

with browser(sys.argv[1]) as page:
    [own] = [pid for name, pid in page.capabilities.items() if name.endswith(":processID")]
    print(f"{own} {page.service.process.pid}", flush=True)
    signal.pause()
