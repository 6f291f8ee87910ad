"""Uses the gateway's page: gateway_page.py GROUP BROWSER GATEWAY PORT...

A group is a file `gateway_page_GROUP.py`. Each of its checks has a new gateway and a new tab, but
they share the browser, which is slow to start.
"""

import sys
from importlib import import_module

from browser import LAPTOP
from gateway_rig import cleanup, gateway, page

with cleanup:
    group = vars(import_module(f"gateway_page_{sys.argv[1]}"))
    checks = [check for name, check in group.items() if name.startswith("check_")]
    assert checks
    for check in checks:
        used = page.window_handles
        page.switch_to.new_window("tab")
        tab = page.current_window_handle
        for other in used:
            page.switch_to.window(other)
            page.close()
        page.switch_to.window(tab)
        page.resize(LAPTOP)
        gateway.start()
        try:
            check()
        finally:
            gateway.kill()
