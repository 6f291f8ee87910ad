"""Uses `fanpipe.map` in a real Jupyter kernel."""

import time
from pathlib import Path

from jupyter_client.manager import start_new_kernel

TIMEOUT = 50

DEFINITIONS = """
import fanpipe, os, time

class Odd(Exception):
    pass

def adder(step):
    return lambda n: n + step

class Model:
    def __init__(self):
        self.add = adder(10)

    def __call__(self, n):
        print("working on", n)
        if n % 2:
            raise Odd(n)
        return self.add(n)
"""

USES = """
assert list(fanpipe.map(lambda n: n * n, range(4))) == [0, 1, 4, 9]
assert list(fanpipe.map(adder(5), range(2))) == [5, 6]
try:
    list(fanpipe.map(Model, [0, 2, 3], jobs=1))
except Odd as error:
    print("caught", error)
assert list(fanpipe.map(Model, [4])) == [14]
"""

HANG = """
def hang(n):
    open(f"worker-{os.getpid()}", "w").close()
    time.sleep(1000)

for _ in fanpipe.map(hang, range(9), jobs=2):
    pass
"""


def run(code):
    """Returns all that the cell has shown."""
    shown = []
    reply = client.execute_interactive(code, timeout=TIMEOUT, output_hook=shown.append)
    assert reply["content"]["status"] == "ok", reply["content"]
    return "".join(message["content"].get("text", "") for message in shown)


def workers():
    return [Path("/proc", path.name.partition("-")[2]) for path in Path().glob("worker-*")]


kernel, client = start_new_kernel()
try:
    run(DEFINITIONS)
    shown = run(USES)
    for text in ("4/4", "caught 3", "working on 4"):
        assert text in shown, shown
    assert "Warning" not in shown, shown

    client.execute(HANG, stop_on_error=False)
    deadline = time.monotonic() + TIMEOUT
    while len(workers()) < 2:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    kernel.interrupt_kernel()
    assert client.get_shell_msg(timeout=TIMEOUT)["content"]["ename"] == "KeyboardInterrupt"
    while any(worker.exists() for worker in workers()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    run("assert list(fanpipe.map(abs, [-1])) == [1]")
finally:
    kernel.shutdown_kernel(now=True)
