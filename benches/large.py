"""Large input and large output through `fanpipe run`, beside GNU parallel."""

import os
import select
import shutil
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path

from harness import Harness, directly, interleave, print_rates, write_lines
from one_command import FANPIPE, PARALLEL, write_jobs

BLOCKS_SIZE = 480_000_000
OUTPUTS, OUTPUT_SIZE = 8, 60_000_000
TICKS = 20


def compare(lines: dict[str, str], stdin: Path, size: int, runs: int) -> None:
    """Prints megabytes a second. Lines that need GNU parallel are left out if it is missing."""
    if not shutil.which("parallel"):
        print("  GNU parallel is not installed, and so not measured")
        lines = {name: line for name, line in lines.items() if line.startswith(FANPIPE)}
    variants = {name: partial(directly, line, stdin) for name, line in lines.items()}
    print_rates(interleave(runs, dict(variants)), size // 1_000_000)


def blocks(folder: Path, runs: int) -> None:
    """480 MB through `cat` in blocks of 8 MiB, in order; in MB a second"""
    path = write_lines(folder, 63, BLOCKS_SIZE // 64)
    lines = {
        "--pipepart": f"{PARALLEL} --pipepart -a {path} -k --block 8M cat",
        "--pipe": f"{PARALLEL} --pipe -k --block 8M cat",
        "fanpipe run": f"{FANPIPE} -k --block 8MiB -- cat",
    }
    compare(lines, path, BLOCKS_SIZE, runs)


def output(folder: Path, runs: int) -> None:
    """8 jobs that print 60 MB each, in order, in MB a second; then a line's delay beside a flood"""
    command = f"sh -c 'head -c {OUTPUT_SIZE} /dev/zero' _ {{}}"
    lines = {
        "GNU parallel": f"{PARALLEL} -k -q {command}",
        "fanpipe run": f"{FANPIPE} -k -- {command}",
    }
    compare(lines, write_jobs(folder, OUTPUTS), OUTPUTS * OUTPUT_SIZE, runs)
    delays = sorted(delays_beside_a_flood(folder))
    median, longest = statistics.median(delays) * 1000, delays[-1] * 1000
    print(f"  under --line-buffer a line shows after {median:.0f} ms, and at most {longest:.0f} ms")


def delays_beside_a_flood(folder: Path) -> list[float]:
    """One job prints without end, and another prints the time now and then."""
    script = folder / "job"
    script.write_text("[ $1 = 0 ] && exec yes; while sleep 0.1; do date +@%s.%N; done")
    delays: list[float] = []
    with Harness() as harness:
        line = f"{FANPIPE} --line-buffer {write_jobs(folder, 2)} -- sh {script} {{}}"
        stdout = harness.spawn(line, stdout=subprocess.PIPE).stdout
        assert stdout
        rest = b""
        while len(delays) < TICKS and select.select([stdout], [], [], 10)[0]:
            whole, _, rest = (rest + os.read(stdout.fileno(), 1 << 20)).rpartition(b"\n")
            for tick in whole.split(b"@")[1:]:
                delays.append(time.time() - float(tick.partition(b"\n")[0]))
    return delays
