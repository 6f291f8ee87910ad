"""Makes sure that a program which has stopped answering also exits."""

import atexit
import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator

# Threads that are about to end by themselves get this long.
GRACE_SECONDS = 1.0


@contextlib.contextmanager
def despite_threads() -> Iterator[None]:
    """If the block raises, as `sys.exit` does, other threads cannot keep the process alive.

    Python would wait for them, and the consumer would wait for an answer that never comes.
    """
    try:
        yield
    except BaseException as error:
        code = error.code if isinstance(error, SystemExit) else 1
        status = code if isinstance(code, int) else int(code is not None)
        threading.Thread(target=_exit, args=(status,), name="fanpipe exit", daemon=True).start()
        raise


def _exit(status: int) -> None:
    main = threading.main_thread()
    # The script's own `finally` blocks come first.
    main.join()
    time.sleep(GRACE_SECONDS)
    if any(not thread.daemon and thread is not main for thread in threading.enumerate()):
        try:
            # These may save the work of earlier jobs.
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(status & 0xFF)
