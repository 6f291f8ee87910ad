"""The latency and CPU cost of a job that is sent alone, not in a batch."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness import SETTLE_SECONDS, Harness, Process, cpu_seconds

TRIPS = 1000
WINDOW_SECONDS = 5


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


def jobs_done(crowd: Process) -> int:
    assert crowd.stdin
    assert crowd.stdout
    crowd.stdin.write(b"\n")
    crowd.stdin.flush()
    return int(crowd.stdout.readline())


def device_seconds_per_job(workers: int, pace: str) -> float:
    """Measures once every worker has had a job, and so includes heartbeats but no greetings."""
    with Harness("auto") as harness:
        device = harness.start_device(f"--wait-for {workers}")
        script, (_, backend) = Path(__file__).with_name("crowd.py"), harness.zeromq_addresses()
        line = f"{sys.executable} {script} {backend} {workers}"
        crowd = harness.spawn(line, subprocess.PIPE, subprocess.PIPE)
        producer = harness.start(f"fanpipe-producer -c {harness.frontend} --counter {pace}")
        while (jobs_before := jobs_done(crowd)) < workers:
            if producer.poll() is not None:
                raise RuntimeError("the producer failed")
            time.sleep(SETTLE_SECONDS)
        cpu_before = cpu_seconds(device)
        time.sleep(WINDOW_SECONDS)
        jobs = jobs_done(crowd) - jobs_before
        return (cpu_seconds(device) - cpu_before) / jobs


def workers(_folder: Path, runs: int) -> None:
    """The device's CPU time for each job, with ever more one-slot workers"""
    counts = (10, 500, 5000)
    for title, pace in (("flat out", ""), ("2000/s", "-i 500us")):
        rounds = [[device_seconds_per_job(n, pace) for n in counts] for _ in range(runs)]
        costs = [statistics.median(each) for each in zip(*rounds, strict=True)]
        figures = ", ".join(f"{n}: {s * 1e6:.1f} µs" for n, s in zip(counts, costs, strict=True))
        print(f"  {title:<14}{figures}; {costs[-1] / costs[0]:.2f}x from first to last")
