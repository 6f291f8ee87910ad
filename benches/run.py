"""The benchmark's cases. Run it through bin-scripts/bench."""

import argparse
import os
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import chart
from adversity import churn, distance
from default_mode import default
from files import files
from harness import (
    SETTLE_SECONDS,
    Harness,
    Result,
    cpu_seconds,
    describe_memory,
    directly,
    interleave,
    print_rates,
    status_megabytes,
    write_lines,
)
from large import blocks, output
from named_queues import queues
from one_command import run
from per_job import latency, workers
from python_map import map_arrays, map_one, map_small, map_uneven
from resume import resume
from small_jobs import batches, functions
from spool import spool, spool_batches, spool_results, spool_scale, spool_singles
from subscribers import gateway

ROOT = Path(__file__).parent.parent

MODES = ["plain", "auto"]

# The other ZeroMQ pipelines, and their programs.
PEERS = {"stock": "stock", "omq.rs": "omq-pipeline"}

# The size of a line, and how many make a run.
WORKLOADS = [(64, 8_000_000), (1024, 1_000_000)]


def through_peer(program: str, lines: Path, count: int) -> Result:
    with Harness() as harness:
        frontend, backend = harness.zeromq_addresses()
        harness.start(f"{program} proxy {frontend} {backend}")
        return harness.time(
            f"{program} push {frontend}", lines, harness.start(f"{program} pull {backend} {count}")
        )


def through_bare_tcp(lines: Path) -> Result:
    with Harness() as harness:
        frontend, backend = (f"127.0.0.1:{port}" for port in (harness.frontend, harness.backend))
        harness.start(f"stock relay {frontend} {backend}")
        time.sleep(SETTLE_SECONDS)
        return harness.time(
            f"stock send {frontend}", lines, harness.start(f"stock receive {backend}")
        )


def through_fanpipe(mode: str, lines: Path, count: int, watched: bool = False) -> Result:
    with Harness(mode) as harness:
        if watched:
            harness.start("fanpipe top --json")
        harness.start_device()
        consumer = harness.start(f"fanpipe-consumer -c {harness.backend} -n {count}")
        return harness.time(f"fanpipe-producer -c {harness.frontend}", lines, consumer)


def throughput(folder: Path, runs: int) -> None:
    """Lines from a file through a device to /dev/null; draws docs/performance.svg"""
    rates = {}
    for size, count in WORKLOADS:
        lines = write_lines(folder, size, count)
        variants = {name: partial(through_peer, peer, lines, count) for name, peer in PEERS.items()}
        variants |= {mode: partial(through_fanpipe, mode, lines, count) for mode in MODES}
        results = interleave(runs, {**variants, "bare TCP": partial(through_bare_tcp, lines)})
        print(f" {count:,} lines of {size} B")
        print_rates(results, count)
        share = results["omq.rs"].seconds / results["plain"].seconds
        print(f"  plain mode has {share:.2f}x the rate of omq.rs")
        rates[f"Lines of {size} B"] = {name: count / each.seconds for name, each in results.items()}
    chart.draw(ROOT / "docs/performance.svg", rates, MODES)


def reports(folder: Path, runs: int) -> None:
    """The same at 64 B, with and without `fanpipe top` listening"""
    for mode, count in (("plain", 3_000_000), ("auto", 30_000_000)):
        once = partial(through_fanpipe, mode, write_lines(folder, 64, count), count)
        variants = {mode: once, "watched": partial(once, watched=True)}
        print_rates(interleave(3 * runs, dict(variants)), count)


def memory(folder: Path, runs: int) -> None:
    """The default mode's peak memory, for an input and for ten times as much"""
    for count in (3_000_000, 30_000_000):
        once = partial(through_fanpipe, "auto", write_lines(folder, 64, count), count)
        print(f"  {count:>10,} lines   {describe_memory(interleave(runs, {'': once})[''])}")


def on_workers(mode: str, worker_flags: list[str], jobs: Path) -> Result:
    """In plain mode the producer cannot tell when work ends, so each worker counts its share."""
    with Harness(mode) as harness:
        harness.start_device(f"--wait-for {len(worker_flags)}")
        share = len(jobs.read_bytes().splitlines()) // len(worker_flags)
        stop = f"-n {share}" if mode == "plain" else "--until-done"
        started = [
            harness.start(f"fanpipe-consumer -c {harness.backend} {stop} {flags}")
            for flags in worker_flags
        ]
        return harness.time(f"fanpipe-producer -c {harness.frontend}", jobs, *started)


def commands(folder: Path, runs: int) -> None:
    """`true {}` on two slots"""
    count = 3000
    jobs = write_lines(folder, 8, count)
    variants = {"xargs": partial(directly, "xargs -P2 -n1 true", jobs)}
    variants |= {mode: partial(on_workers, mode, ["-j 2 -- true {}"], jobs) for mode in MODES}
    if shutil.which("parallel"):
        variants["GNU parallel"] = partial(directly, "parallel --will-cite -j2 true {}", jobs)
    else:
        print("  GNU parallel is not installed, and so not measured")
    print_rates(interleave(runs, dict(variants)), count)


def uneven(folder: Path, runs: int) -> None:
    """400 jobs on workers that take 10, 10, 10 and 100 ms"""
    count, times = 400, [0.01, 0.01, 0.01, 0.1]
    ideal = count / sum(1 / seconds for seconds in times)
    jobs = folder / "jobs"
    jobs.write_text("job\n" * count)
    worker_flags = [f"--delay {seconds * 1000:.0f}ms" for seconds in times]
    results = interleave(
        runs, {mode: partial(on_workers, mode, worker_flags, jobs) for mode in MODES}
    )
    for mode, result in results.items():
        print(f"  {mode:<14}{result.seconds:.2f} s, {result.seconds / ideal:.2f}x the ideal time")


def send_one(mode: str) -> Result:
    with Harness(mode) as harness:
        harness.start_device()
        harness.start(f"fanpipe-consumer -c {harness.backend}")
        return harness.time(
            f"fanpipe-producer -c {harness.frontend} --message hello", Path(os.devnull)
        )


def startup(_folder: Path, runs: int) -> None:
    """A producer with one message, from start to exit"""
    variants = {mode: partial(send_one, mode) for mode in (*MODES, "reliable")}
    for mode, result in interleave(4 * runs, dict(variants)).items():
        print(f"  {mode:<14}{result.seconds * 1000:.1f} ms")


def idle(_folder: Path, runs: int) -> None:
    """Connected tools with nothing to do"""
    for mode in MODES:
        with Harness(mode) as harness:
            harness.start_device()
            harness.start(f"fanpipe-consumer -c {harness.backend}")
            harness.start(f"fanpipe-producer -c {harness.frontend} --counter -i 1h")
            time.sleep(1)
            before = [cpu_seconds(process) for _, process in harness.processes]
            time.sleep(runs)
            for (name, process), start in zip(harness.processes, before, strict=True):
                share, peak = ((cpu_seconds(process) - start) / runs, status_megabytes(process))
                print(f"  {mode:<14}{name:<10}{share:.2%} of a core, {peak:.1f} MB")


SPEED = (throughput, default, distance, latency, workers, gateway)
JOBS = (commands, run, files, blocks, output, functions, batches, uneven, churn)
MAP = (map_small, map_uneven, map_arrays, map_one)
SPOOL = (spool, spool_batches, spool_singles, spool_results, spool_scale)
COSTS = (queues, reports, memory, resume, startup, idle)
CASES = {case.__name__: case for case in (*SPEED, *JOBS, *MAP, *SPOOL, *COSTS)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench")
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; default: all")
    parser.add_argument("--runs", type=int, default=5, help="each figure is a median of these")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no case is called {unknown.pop()}; choose from {', '.join(CASES)}")
    # The input files stay in memory, so that disk speed does not affect the figures.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        for name in arguments.cases or CASES:
            print(f"{name}: {CASES[name].__doc__}", flush=True)
            CASES[name](Path(folder), arguments.runs)


if __name__ == "__main__":
    main()
