"""The latency and CPU cost of a job that is sent alone, not in a batch."""

import statistics
import subprocess
import time
from pathlib import Path

from harness import SETTLE_SECONDS, Harness, Process, cpu_seconds

TRIPS = 1000


def round_trips(client: Process) -> list[float]:
    """Times each line from stdin to stdout. A pause between lines lets all tools go idle."""
    assert client.stdin
    assert client.stdout
    time.sleep(SETTLE_SECONDS)
    times = []
    for _ in range(TRIPS):
        time.sleep(0.001)
        start = time.perf_counter()
        client.stdin.write(b"job\n")
        client.stdin.flush()
        assert client.stdout.readline()
        times.append(time.perf_counter() - start)
    return times


def ask_stock() -> list[float]:
    with Harness() as harness:
        frontend, backend = harness.zeromq_addresses()
        harness.start(f"stock broker {frontend} {backend}")
        harness.start(f"stock reply {backend}")
        return round_trips(
            harness.spawn(f"stock request {frontend}", subprocess.PIPE, subprocess.PIPE)
        )


def ask_fanpipe() -> list[float]:
    with Harness("auto") as harness:
        harness.start_device()
        harness.start(f"fanpipe-consumer -c {harness.backend}")
        producer = f"fanpipe-producer -c {harness.frontend} --joblog /dev/stdout"
        return round_trips(harness.spawn(producer, subprocess.PIPE, subprocess.PIPE))


def latency(_folder: Path, runs: int) -> None:
    """One job at a time, through a device and back"""
    rounds = [(ask_stock(), ask_fanpipe()) for _ in range(runs)]
    times = [[trip for each in rounds for trip in each[side]] for side in (0, 1)]
    for name, trips in zip(("stock", "auto"), times, strict=True):
        median, p99 = statistics.median(trips), statistics.quantiles(trips, n=100)[-1]
        ratio = median / statistics.median(times[0])
        print(f"  {name:<14}median {median * 1e6:.0f} µs, {ratio:.2f}x; p99 {p99 * 1e6:.0f} µs")


def device_seconds_per_job(workers: int, pace: str, count: int) -> float:
    with Harness("auto") as harness:
        device = harness.start_device(f"--wait-for {workers}")
        for _ in range(workers):
            harness.start(f"fanpipe-consumer -c {harness.backend} --delay 0s")
        producer = f"fanpipe-producer -c {harness.frontend} --counter"
        harness.start(f"{producer} -n {workers}").wait()
        before = cpu_seconds(device)
        if harness.start(f"{producer} -n {count} {pace}").wait() != 0:
            raise RuntimeError("the producer failed")
        return (cpu_seconds(device) - before) / count


def workers(_folder: Path, runs: int) -> None:
    """The device's CPU time for each job, with ever more one-slot workers"""
    counts = (1, 10, 100, 500)
    for title, pace, count in (("flat out", "", 30_000), ("2000/s", "-i 500us", 5000)):
        rounds = [[device_seconds_per_job(n, pace, count) for n in counts] for _ in range(runs)]
        costs = [statistics.median(each) for each in zip(*rounds, strict=True)]
        figures = ", ".join(f"{n}: {s * 1e6:.1f} µs" for n, s in zip(counts, costs, strict=True))
        print(f"  {title:<14}{figures}; {max(costs) / min(costs):.2f}x across the range")
