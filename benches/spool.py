"""The spool: beside other queues on disk, with its options, and with much in it."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import (
    SETTLE_SECONDS,
    Harness,
    Result,
    cpu_seconds,
    print_rates,
    status_megabytes,
    summarise,
    write_lines,
)
from small_jobs import HERE, PYTHON, WORKER, make_importable, write_rows

# Spools go here, because the system's temporary folder may not be on a real disk.
DISK = HERE.parent / "target"

NO_INPUT = Path(os.devnull)

# The steps of one run, by name.
Steps = dict[str, Result]
Variants = dict[str, Callable[[], Steps]]


@dataclass
class Workload:
    title: str
    count: int
    # The command that stores the jobs. `{port}` and `{count}` are filled in.
    sender: str
    stdin: Path = NO_INPUT
    consumer_flags: str = ""


def from_file(title: str, jobs: Path, count: int, consumer_flags: str = "") -> Workload:
    return Workload(title, count, "fanpipe-producer -c {port}", jobs, consumer_flags)


def singly(title: str, count: int, flags: str = "", consumer_flags: str = "") -> Workload:
    sender = f"{PYTHON} -m submit {{port}} {{count}} {flags}"
    return Workload(title, count, sender, NO_INPUT, consumer_flags)


@contextmanager
def on_disk() -> Iterator[tuple[Harness, str]]:
    make_importable()
    # The previous run's writes would otherwise slow down this run's syncs.
    os.sync()
    with tempfile.TemporaryDirectory(dir=DISK) as folder, Harness("reliable") as harness:
        yield harness, folder


class Spool:
    """A running device. Each method times a command, and notes what it cost the device."""

    def __init__(self, harness: Harness, folder: str, flags: str) -> None:
        self.harness, self.folder = harness, folder
        self.device = harness.start_device(f"--spool {folder} {flags}")

    def time(self, line: str, stdin: Path = NO_INPUT) -> Result:
        before = cpu_seconds(self.device)
        seconds = self.harness.time(line, stdin).seconds
        # The device may still be recording the last jobs' ends.
        time.sleep(SETTLE_SECONDS / 4)
        peak = {"device": status_megabytes(self.device)}
        return Result(seconds, peak, cpu_seconds(self.device) - before)

    def store(self, work: Workload) -> Result:
        return self.time(
            work.sender.format(port=self.harness.frontend, count=work.count), work.stdin
        )

    def drain(self, work: Workload) -> Result:
        consumer = f"fanpipe-consumer -c {self.harness.backend} --until-done"
        return self.time(f"{consumer} {work.consumer_flags}")

    def command(self, name: str, submission: str = "") -> Result:
        return self.time(f"fanpipe spool {name} {self.folder} {submission}")

    def submissions(self) -> list[tuple[str, int]]:
        """Returns each one's id and its number of waiting jobs."""
        lines = subprocess.check_output(["fanpipe", "spool", "list", "--json", self.folder])
        return [(row["id"], row["waiting"]) for row in map(json.loads, lines.splitlines())]

    def expect_waiting(self, count: int) -> None:
        """Guards against timing a command that did only part of its work."""
        line = ["fanpipe", "spool", "status", self.folder]
        status = subprocess.check_output(line, env=self.harness.environment, text=True)
        if f"waiting {count}" not in status.splitlines():
            raise RuntimeError(f"{count} jobs should be waiting, but the status is {status!r}")


def through_spool(work: Workload, flags: str = "") -> Steps:
    with on_disk() as (harness, folder):
        queue = Spool(harness, folder, flags)
        steps = {"store": queue.store(work)}
        queue.expect_waiting(work.count)
        steps["drain"] = queue.drain(work)
        queue.expect_waiting(0)
        if "--keep-results" in flags:
            steps["results"] = queue.command("results", queue.submissions()[0][0])
        return steps


def through_redis(count: int) -> Steps:
    with on_disk() as (harness, folder):
        durable = "--appendonly yes --appendfsync always --save '' --auto-aof-rewrite-percentage 0"
        harness.start(
            f"redis-server --bind 127.0.0.1 --port {harness.frontend} --dir {folder} {durable}"
        )
        client = f"redis-benchmark -p {harness.frontend} -n {count} -d 64 -c 4 -P 2000 -q -t"
        commands = {"store": "lpush", "drain": "rpop"}
        return {step: harness.time(f"{client} {name}", NO_INPUT) for step, name in commands.items()}


def through_jetstream(count: int) -> Steps:
    with on_disk() as (harness, folder):
        harness.start(
            f"nats-server -a 127.0.0.1 -p {harness.frontend} -js -sd {folder} -l {folder}/log"
        )
        client = f"{PYTHON} -m jetstream {harness.frontend} {count}"
        return {step: harness.time(f"{client} {step}", NO_INPUT) for step in ("store", "drain")}


def by_step(runs: int, variants: Variants) -> dict[str, dict[str, Result]]:
    """Runs the variants in turns, and returns each one's median for each step."""
    results: dict[str, dict[str, list[Result]]] = {}
    for _ in range(runs):
        for name, run in variants.items():
            for step, result in run().items():
                results.setdefault(step, {}).setdefault(name, []).append(result)
    return {
        step: {name: summarise(each) for name, each in rows.items()}
        for step, rows in results.items()
    }


def compare(work: Workload, runs: int, variants: Variants) -> None:
    for step, results in by_step(runs, variants).items():
        print(f" {step}: {work.count:,} jobs {work.title}")
        print_rates(results, work.count)


def with_flags(work: Workload, *flags: str) -> Variants:
    return {flag or "no flag": partial(through_spool, work, flag) for flag in ("", *flags)}


def spool(folder: Path, runs: int) -> None:
    """Storing a million jobs of 64 B on disk and then draining them, beside Redis and JetStream"""
    count = 1_000_000
    work = from_file("of 64 B", write_lines(folder, 64, count), count)
    variants: Variants = {"spool": partial(through_spool, work)}
    peers = {"redis-server": through_redis, "nats-server": through_jetstream}
    for program, through_peer in peers.items():
        if shutil.which(program):
            variants[program] = partial(through_peer, count)
        else:
            print(f"  {program} is not installed, and so not measured")
    compare(work, runs, variants)


def spool_batches(folder: Path, runs: int) -> None:
    """Jobs that arrive in large batches, with and without --fair"""
    count = 10_000_000
    work = from_file("of 64 B", write_lines(folder, 64, count), count)
    compare(work, runs, with_flags(work, "--fair"))


def spool_singles(_folder: Path, runs: int) -> None:
    """Jobs that arrive one by one, with and without --fair"""
    pipelined = singly("in a packet each", 100_000)
    in_step = singly("in a commit each, to one slot", 3000, "--window 1", "--delay 0s")
    for work in (pipelined, in_step):
        compare(work, runs, with_flags(work, "--fair"))


def spool_results(folder: Path, runs: int) -> None:
    """Draining to a Python function on two slots, which prints a line for each job"""
    count = 200_000
    jobs = write_rows(folder / "lines", count)
    work = from_file("for --persistent", jobs, count, f"-j 2 --persistent -- {WORKER}")
    compare(work, runs, with_flags(work, "--fair", "--keep-results"))


def list_and_cancel(work: Workload, flags: str) -> Steps:
    with on_disk() as (harness, folder):
        queue = Spool(harness, folder, flags)
        steps = {"store": queue.store(work), "list": queue.command("list")}
        submissions = queue.submissions()
        middle, waiting = submissions[len(submissions) // 2]
        steps["cancel"] = queue.command("cancel", middle)
        queue.expect_waiting(work.count - waiting)
        if waiting == work.count:
            queue.store(work)
        steps["drain"] = queue.drain(work)
        queue.expect_waiting(0)
        return steps


def spool_scale(folder: Path, runs: int) -> None:
    """`list`, `cancel` and the device's peak memory, as a spool grows"""
    sizes = [singly(f"{n:,} submissions", n, "--new-runs") for n in (100, 10_000, 100_000)]
    for count in (1_000_000, 10_000_000):
        jobs = write_lines(folder, 64, count).rename(folder / f"{count} lines")
        sizes.append(from_file(f"{count:,} jobs", jobs, count))
    for work in sizes:
        print(f" {work.title}")
        flags = {"no flag": "", "--fair": "--fair"}
        steps = by_step(runs, {name: partial(list_and_cancel, work, flags[name]) for name in flags})
        for name in flags:
            times = ", ".join(f"{step} {each[name].seconds:.3f} s" for step, each in steps.items())
            print(f"  {name:<14}{times}; {steps['drain'][name].peak_megabytes['device']:.0f} MB")
        if work.stdin != NO_INPUT:
            work.stdin.unlink()
