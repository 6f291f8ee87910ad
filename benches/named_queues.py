"""What named queues cost a device."""

import subprocess
import time
from functools import partial
from pathlib import Path

from harness import (
    SETTLE_SECONDS,
    Harness,
    Result,
    cpu_seconds,
    free_ports,
    interleave,
    print_rates,
    write_lines,
)

QUEUES = 1000

# Each job travels alone, so the cost of a turn is not spread over a batch.
SINGLE_JOBS = ("one at a time", 40_000, "--hwm 1")
BATCHED_JOBS = ("in batches", 16_000_000, "")


def fill_spool(spool: Path, idle: int) -> None:
    """Stores one job in each of this many queues."""
    with Harness("reliable") as harness:
        harness.start_device(f"--spool {spool}")
        time.sleep(SETTLE_SECONDS)
        producer = f"fanpipe-producer -c {harness.frontend} --message job --queue"
        names = "".join(f"idle{number}\n" for number in range(idle))
        line = f"xargs -P 20 -n 1 {producer}".split()
        subprocess.run(line, input=names.encode(), env=harness.environment, check=True)


def beside(spool: Path | None, queue: str, flags: str, lines: Path) -> Result:
    """The jobs of the idle queues wait in one spool. A producer for each would take the cores."""
    with Harness("reliable") as harness:
        device = harness.start_device()
        if spool:
            ports = f"--in {free_ports()[0]} --out-connect {harness.frontend}"
            harness.start(f"fanpipe-device --spool {spool} {ports}")
        harness.start(f"fanpipe-consumer -c {harness.backend} --queue {queue}")
        time.sleep(3 * SETTLE_SECONDS)
        before = cpu_seconds(device)
        producer = f"fanpipe-producer -c {harness.frontend} --queue {queue} {flags}"
        return Result(harness.time(producer, lines).seconds, {}, cpu_seconds(device) - before)


def queues(folder: Path, runs: int) -> None:
    """A device's CPU time for each job, with one queue and with 1,000"""
    spool = folder / "idle-queues"
    fill_spool(spool, QUEUES - 1)
    for title, count, flags in (SINGLE_JOBS, BATCHED_JOBS):
        print(f" 64 B, {title}")
        once = partial(beside, flags=flags, lines=write_lines(folder, 64, count))
        variants = {
            "default": partial(once, None, "default"),
            "1 queue": partial(once, None, "busy"),
            "1,000 queues": partial(once, spool, "busy"),
        }
        print_rates(interleave(runs, dict(variants)), count)
