"""Deals with the threads and child processes that keep a program alive after its last answer."""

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
    """If the block raises, as `sys.exit` does, no thread or child can keep the process alive.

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


def run_exit_handlers() -> bool:
    """Does what Python would do at its exit, and returns whether every `atexit` handler succeeded.

    Python itself prints a handler's exception, and then exits with 0.
    """
    errors: list[Optional[BaseException]] = []
    print_error = sys.unraisablehook

    def note(event: "sys.UnraisableHookArgs") -> None:
        if "atexit" in (event.err_msg or ""):
            errors.append(event.exc_value)
        print_error(event)

    # The handlers may rely on the other threads having ended.
    threading._shutdown()  # type: ignore[attr-defined]
    sys.unraisablehook = note
    try:
        atexit._run_exitfuncs()
    except BaseException as error:
        # Python 3.9 raises the last exception, where later versions call the hook.
        errors.append(error)
    finally:
        sys.unraisablehook = print_error
    return all(isinstance(error, SystemExit) and not error.code for error in errors)


def _watch(status: Optional[int]) -> None:
    # The script's own `finally` blocks come first. Joining the main thread would not do, because
    # that counts as alive while it waits for the pools of `concurrent.futures`.
    script_ended = threading.Event()
    try:
        threading._register_atexit(script_ended.set)  # type: ignore[attr-defined]
    except RuntimeError:
        # It has ended already, and left the jobs to this thread.
        script_ended.set()
    arguments = (script_ended, status)
    threading.Thread(target=_await_end, args=arguments, name="fanpipe end", daemon=True).start()


def _kill_children() -> bool:
    """Kills the processes that `multiprocessing` would wait for. Returns whether there were any."""
    module = sys.modules.get("multiprocessing")
    children = [each for each in module.active_children() if not each.daemon] if module else []
    for child in children:
        child.kill()
    return bool(children)


def _await_end(script_ended: threading.Event, status: Optional[int]) -> None:
    script_ended.wait()
    time.sleep(GRACE_SECONDS)
    if status is not None and _kill_children():
        time.sleep(GRACE_SECONDS)
    main = threading.main_thread()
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
