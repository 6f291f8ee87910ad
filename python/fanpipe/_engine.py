"""The process `fanpipe map`, which starts the workers and deals the items to them."""

import atexit
import codecs
import collections
import contextlib
import io
import os
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Optional

from . import _records
from ._errors import JobError

# The folder that holds this package.
ROOT = Path(__file__).absolute().parent.parent

# What each slot runs. Any Python can get as far as naming its version. A folder that is on the path
# keeps its place, because site-packages may hold old namesakes of standard modules.
START = """\
import os, sys
if sys.version_info[:2] != ({0}, {1}):
    print('{{"fanpipe_refuses":"it has Python %d.%d, and the caller has {0}.{1}; \
choose another with python="}}' % sys.version_info[:2])
    sys.exit(2)
folder = os.environ.get("FANPIPE_MODULES") or sys.argv[1]
sys.path[:] = filter(None, sys.path)
if folder not in sys.path:
    sys.path.insert(0, folder)
from fanpipe._slot import main
main()
""".format(*sys.version_info)

# The feeder and the engine limit what is read ahead, however large the items are.
LIMITS = ("--max-size=2GiB", "--hwm-bytes=1PiB")
FLAGS = ("--name=fanpipe.map", "--persistent", "--stdin", "--quiet", "--workdir=.", *LIMITS)

# An engine that is told to stop gets this long to end its workers.
STOP_SECONDS = 3

# How many of the last lines on stderr explain a run that has failed.
LAST_LINES = 6


class Engine:
    """A context manager. At its end, no worker is left."""

    def __init__(self, flags: Mapping[str, object], show: Callable[[str], None]) -> None:
        given = [f"--{name}={value}" for name, value in flags.items() if value is not None]
        words = [sys.executable, "-c", START, str(ROOT)]
        # Unlike a pipe, a socket can be written without SIGPIPE, and shut down for all threads.
        self._socket, theirs = socket.socketpair()
        with theirs:
            for end in (self._socket, theirs):
                end.setblocking(True)
            self._process = subprocess.Popen(
                [_find_program(), "map", *FLAGS, *given, "--", *words],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                bufsize=0,
            )
        self._owner = os.getpid()
        self._input = io.BufferedReader(self._socket.makefile("rb", buffering=0), 64 * 1024)
        self._last_lines: collections.deque[str] = collections.deque(maxlen=LAST_LINES)
        self._relay = threading.Thread(
            target=self._pass_on, args=[show], name="fanpipe stderr", daemon=True
        )
        self._relay.start()
        atexit.register(self._stop)

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def send(self, pieces: Iterable[_records.Piece]) -> None:
        for piece in pieces:
            self._socket.sendall(piece, getattr(socket, "MSG_NOSIGNAL", 0))

    def receive(self) -> Optional[_records.Record]:
        """The next record, or `None` once the engine has ended."""
        with contextlib.suppress(ConnectionResetError):
            return _records.read(self._input)
        return None

    def finish(self, is_complete: bool) -> None:
        """Waits for the engine's exit. Raises an error if that has left some items undone."""
        status = self._process.wait()
        self._stop()
        if not is_complete:
            cause = "it was interrupted" if status == 130 else f"its engine's status is {status}"
            lines = "".join(self._last_lines).rstrip()
            raise JobError(f"the run ended early, and {cause}" + (lines and f":\n{lines}"))

    def _stop(self) -> None:
        # A forked child has a copy of this object, but the run is its parent's.
        if os.getpid() != self._owner:
            return
        atexit.unregister(self._stop)
        try:
            self._process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(STOP_SECONDS)
        finally:
            self._process.kill()
            self._process.wait()
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            self._input.close()
            self._socket.close()
        # The garbage collector may close the iterator on any thread.
        if threading.current_thread() is not self._relay:
            self._relay.join(STOP_SECONDS)

    def _pass_on(self, show: Callable[[str], None]) -> None:
        """A notebook shows what is written to `sys.stderr`, and not what a child process prints."""
        assert self._process.stderr
        decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
        unfinished = ""
        with self._process.stderr as stderr:
            while block := stderr.read(64 * 1024):
                text = decode(block)
                whole, newline, unfinished = (unfinished + text).rpartition("\n")
                # The bar needs whole lines, but a line may have no end.
                if not newline and len(unfinished) > len(text):
                    whole, unfinished = unfinished, ""
                self._show(whole + newline, show)
            self._show(unfinished + decode(b"", final=True), show)

    def _show(self, text: str, show: Callable[[str], None]) -> None:
        self._last_lines.extend(text.splitlines(keepends=True))
        # The pipe must be read even if stderr is closed, or the workers would block.
        with contextlib.suppress(Exception):
            if text:
                show(text)


def _find_program() -> str:
    """Prefers the one that was installed with this package, whose folder need not be on PATH."""
    folders = [ROOT / "bin"]
    if ROOT.name in ("site-packages", "dist-packages"):
        folders.append(ROOT.parent.parent.parent / "bin")
    path = os.pathsep.join([*map(str, folders), *os.get_exec_path()])
    if program := shutil.which("fanpipe", path=path):
        return program
    raise FileNotFoundError("fanpipe.map needs the fanpipe command; install the wheel, or see PATH")
