"""The cases in which workers are killed, or are far away."""

import statistics
import sys
import time
from functools import partial
from pathlib import Path

from harness import SETTLE_SECONDS, Harness, Result, free_ports, interleave

ROUND_TRIP_SECONDS = 0.08


def rate_under_kills(folder: Path) -> float:
    jobs, log = folder / "jobs", folder / "joblog"
    jobs.write_text("1\n" * 10_000)
    with Harness("auto") as harness:
        harness.start_device()
        worker = f"fanpipe-consumer -c {harness.backend} -j 32 -- sleep {{}}"
        workers = [harness.start(worker) for _ in range(4)]
        harness.start(f"fanpipe-producer -c {harness.frontend} --joblog {log}", jobs)
        time.sleep(3.5)
        before = log.read_text().count("\n")
        for doomed in workers[:3]:
            harness.kill(doomed)
            harness.start(worker)
            time.sleep(10)
        done = log.read_text().count('"outcome":"done"') - before
    log.unlink()
    return done / 30


def churn(folder: Path, runs: int) -> None:
    """1 s jobs on four workers of 32 slots, one of which is killed every 10 s"""
    rate = statistics.median(rate_under_kills(folder) for _ in range(runs))
    print(f"  {rate:.0f} jobs a second, of an ideal 128")


def over_slow_link(far: str, jobs: Path) -> Result:
    with Harness("auto") as harness:
        harness.start_device()
        ports = {"producer": harness.frontend, "worker": harness.backend}
        if far in ports:
            relay, port = Path(__file__).with_name("slow_link.py"), free_ports()[0]
            harness.start(f"{sys.executable} {relay} {port} {ports[far]} {ROUND_TRIP_SECONDS / 2}")
            ports[far] = port
        time.sleep(SETTLE_SECONDS)
        harness.start(f"fanpipe-consumer -c {ports['worker']} -j 4 -- sleep {{}}")
        return harness.time(f"fanpipe-producer -c {ports['producer']}", jobs)


def distance(folder: Path, runs: int) -> None:
    """2 s of short jobs on four slots, with a round trip of 80 ms to the worker or the producer"""
    for milliseconds in (20, 50):
        jobs, count = folder / "jobs", 4 * 2000 // milliseconds
        jobs.write_text(f"{milliseconds / 1000}\n" * count)
        sides = ("nobody", "worker", "producer")
        results = interleave(runs, {far: partial(over_slow_link, far, jobs) for far in sides})
        for far, result in results.items():
            rate, ratio = count / result.seconds, results["nobody"].seconds / result.seconds
            print(f"  {milliseconds} ms jobs, {far + ' far':<14}{rate:5.0f}/s {ratio:5.2f}x")
