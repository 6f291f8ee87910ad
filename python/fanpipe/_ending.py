"""Deals with the threads that keep a program alive after its last answer."""

import atexit
import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import Optional

# Threads that are about to end by themselves get this long.
GRACE_SECONDS = 1.0


@contextlib.contextmanager
def despite_threads() -> Iterator[None]:
    """If the block raises, as `sys.exit` does, other threads cannot keep the process alive.

    Python would wait for them, and the consumer would wait for an answer that never comes.
    After the last job they may be saving its work, so then they are only named.
    """
    try:
        yield
    except BaseException as error:
        code = error.code if isinstance(error, SystemExit) else 1
        status = code if isinstance(code, int) else int(code is not None)
        _watch(status)
        raise
    _watch(None)


def _watch(status: Optional[int]) -> None:
    threading.Thread(target=_await_end, args=(status,), name="fanpipe end", daemon=True).start()


def _await_end(status: Optional[int]) -> None:
    main = threading.main_thread()
    # The script's own `finally` blocks come first.
    main.join()
    time.sleep(GRACE_SECONDS)
    names = [each.name for each in threading.enumerate() if not each.daemon and each is not main]
    if names and status is None:
        # A daemon thread that holds the lock of `sys.stderr` would make Python abort at its exit.
        text = f"fanpipe: Python waits for threads that are not daemons: {', '.join(names)}\n"
        os.write(2, text.encode(errors="backslashreplace"))
    elif names and status is not None:
        try:
            # These may save the work of earlier jobs.
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(status & 0xFF)
