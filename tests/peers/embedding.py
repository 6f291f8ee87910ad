"""Checks examples/embed.py on this machine and a host, while the host's worker is killed."""

import os
import signal
import sys
from pathlib import Path

import fanpipe
import numpy
from embed import Embedder

WORDS = "the quick brown fox jumps over a lazy dog while two cats sleep in the sun".split()  # noqa: SIM905
LINES = [f"{n} " + " ".join(WORDS[n % 7 : 8 + n % 9]) for n in range(2000)]
FOLDER = Path.cwd()


class Victim(Embedder):
    def __call__(self, lines):
        place = "host" if "SSH_CONNECTION" in os.environ else "here"
        if (FOLDER / "host").exists() and place == "host" and not (FOLDER / "killed").exists():
            (FOLDER / "killed").touch()
            os.kill(os.getppid(), signal.SIGKILL)
        (FOLDER / place).touch()
        return super().__call__(lines)


os.environ.pop("SSH_CONNECTION", None)
embed = Embedder()
expected = [embed([line])[0] for line in LINES]
vectors = list(fanpipe.map(Victim, LINES, batch=64, on=["1/:", "1/host"], python=sys.executable))
numpy.testing.assert_allclose(vectors, expected, atol=1e-5)
assert all((FOLDER / mark).exists() for mark in ("here", "host", "killed")), os.listdir()
print(f"All {len(vectors)} vectors match those of a plain loop.")
