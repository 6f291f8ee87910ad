"""What one job costs when it travels alone."""

import statistics
import subprocess
import time
from pathlib import Path

from rig import SETTLE_SECONDS, Process, Rig, cpu_seconds

TRIPS = 1000


def round_trips(client: Process) -> list[float]:
    """From a line on its stdin to a line on its stdout, with a pause in which all tools sleep."""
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
    with Rig() as rig:
        inlet, outlet = rig.zeromq_addresses()
        rig.start(f"stock broker {inlet} {outlet}")
        rig.start(f"stock reply {outlet}")
        return round_trips(rig.spawn(f"stock request {inlet}", subprocess.PIPE, subprocess.PIPE))


def ask_fanpipe() -> list[float]:
    with Rig("reliable") as rig:
        rig.start_device()
        rig.start(f"fanpipe-consumer -c {rig.outlet}")
        producer = f"fanpipe-producer -c {rig.inlet} --joblog /dev/stdout"
        return round_trips(rig.spawn(producer, subprocess.PIPE, subprocess.PIPE))


def latency(_folder: Path, runs: int) -> None:
    """One job at a time, through a device and back"""
    rounds = [(ask_stock(), ask_fanpipe()) for _ in range(runs)]
    times = [[trip for each in rounds for trip in each[side]] for side in (0, 1)]
    for name, trips in zip(("stock", "reliable"), times, strict=True):
        median, p99 = statistics.median(trips), statistics.quantiles(trips, n=100)[-1]
        ratio = median / statistics.median(times[0])
        print(f"  {name:<14}median {median * 1e6:.0f} µs, {ratio:.2f}x; p99 {p99 * 1e6:.0f} µs")


def device_seconds_per_job(workers: int, pace: str, count: int) -> float:
    with Rig("reliable") as rig:
        device = rig.start_device(f"--wait-for {workers}")
        for _ in range(workers):
            rig.start(f"fanpipe-consumer -c {rig.outlet} --delay 0s")
        producer = f"fanpipe-producer -c {rig.inlet} --counter"
        rig.start(f"{producer} -n {workers}").wait()
        before = cpu_seconds(device)
        if rig.start(f"{producer} -n {count} {pace}").wait() != 0:
            raise RuntimeError("the producer failed")
        return (cpu_seconds(device) - before) / count


def workers(_folder: Path, runs: int) -> None:
    """The device's CPU time for each job, with ever more one-slot workers"""
    crowds = (1, 10, 100, 500)
    for title, pace, count in (("flat out", "", 30_000), ("2000/s", "-i 500us", 5000)):
        rounds = [[device_seconds_per_job(n, pace, count) for n in crowds] for _ in range(runs)]
        costs = [statistics.median(each) for each in zip(*rounds, strict=True)]
        figures = ", ".join(f"{n}: {s * 1e6:.1f} µs" for n, s in zip(crowds, costs, strict=True))
        print(f"  {title:<14}{figures}; {max(costs) / min(costs):.2f}x across the range")
