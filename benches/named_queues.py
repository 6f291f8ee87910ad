"""What named queues cost a device."""

import time
from functools import partial
from pathlib import Path

from harness import Harness, Result, cpu_seconds, interleave, print_rates, write_lines

QUEUES = 1000

# Each job travels alone, so the cost of a turn is not spread over a batch.
SINGLE_JOBS = ("one at a time", 40_000, "--hwm 1")
BATCHED_JOBS = ("in batches", 16_000_000, "")


def beside(idle: int, queue: str, flags: str, lines: Path, one_job: Path) -> Result:
    """Each idle queue has a producer whose job waits for a worker."""
    with Harness("reliable") as harness:
        device = harness.start_device()
        producer = f"fanpipe-producer -c {harness.frontend} --queue"
        for number in range(idle):
            harness.start(f"{producer} idle{number}", one_job)
        harness.start(f"fanpipe-consumer -c {harness.backend} --queue {queue}")
        time.sleep(idle / 300)
        before, start = cpu_seconds(device), time.perf_counter()
        # `Harness.time` would spend a core on sampling the memory of a thousand processes.
        if harness.start(f"{producer} {queue} {flags}", lines).wait() != 0:
            raise RuntimeError("the producer has failed")
        return Result(time.perf_counter() - start, {}, cpu_seconds(device) - before)


def queues(folder: Path, runs: int) -> None:
    """A device's CPU time for each job, with one queue and with 1,000"""
    one_job = folder / "one-job"
    one_job.write_text("job\n")
    for title, count, flags in (SINGLE_JOBS, BATCHED_JOBS):
        print(f" 64 B, {title}")
        once = partial(beside, flags=flags, lines=write_lines(folder, 64, count), one_job=one_job)
        variants = {
            "default": partial(once, 0, "default"),
            "1 queue": partial(once, 0, "busy"),
            "1,000 queues": partial(once, QUEUES - 1, "busy"),
        }
        print_rates(interleave(runs, dict(variants)), count)
