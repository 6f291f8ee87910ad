"""Starts the processes of one run, and measures them."""

import os
import random
import re
import select
import shlex
import socket
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import TracebackType

Process = subprocess.Popen[bytes]

# How long the tools get to start and connect before a measurement begins.
SETTLE_SECONDS = 0.4
SAMPLE_SECONDS = 0.02


@dataclass
class Result:
    seconds: float
    peak_megabytes: dict[str, float] = field(default_factory=dict)
    device_cpu_seconds: float = 0


class Harness:
    """Starts processes, and kills them all at the end of the `with` block."""

    def __init__(self, mode: str = "plain") -> None:
        self.environment = {**os.environ, "FANPIPE_MODE": mode, "RUST_LOG": "error"}
        self.processes: list[tuple[str, Process]] = []
        self.peaks: dict[str, float] = {}
        self.frontend, self.backend = free_ports()

    def __enter__(self) -> "Harness":
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        for _, process in self.processes:
            self.kill(process)

    def spawn(
        self, line: str, stdin: int = subprocess.DEVNULL, stdout: int = subprocess.DEVNULL
    ) -> Process:
        words = shlex.split(line)
        process = subprocess.Popen(words, stdin=stdin, stdout=stdout, env=self.environment)
        self.processes.append((Path(words[0]).name.removeprefix("fanpipe-"), process))
        return process

    def start(self, line: str, stdin: Path = Path(os.devnull)) -> Process:
        with stdin.open("rb") as source:
            return self.spawn(line, source.fileno())

    def kill(self, process: Process) -> None:
        process.kill()
        process.wait()

    def start_device(self, flags: str = "") -> Process:
        return self.start(f"fanpipe-device --in {self.frontend} --out {self.backend} {flags}")

    def zeromq_addresses(self) -> tuple[str, str]:
        return f"tcp://127.0.0.1:{self.frontend}", f"tcp://127.0.0.1:{self.backend}"

    def time(self, line: str, stdin: Path, *others: Process) -> Result:
        """Times a command, from its start until it and `others` have ended."""
        time.sleep(SETTLE_SECONDS)
        start = time.perf_counter()
        for process in (self.start(line, stdin), *others):
            self.await_exit(process)
        return Result(time.perf_counter() - start, self.peaks)

    def await_exit(self, process: Process) -> None:
        # Sampled, because the kernel's own figure for a child includes this script's memory.
        with os.fdopen(os.pidfd_open(process.pid)) as ended:
            while not select.select([ended], [], [], SAMPLE_SECONDS)[0]:
                for name, running in self.processes:
                    self.peaks[name] = max(self.peaks.get(name, 0), status_megabytes(running))
        if process.wait() != 0:
            raise RuntimeError(f"{process.args!r} exited with {process.returncode}")


def free_ports() -> tuple[int, int]:
    """Returns two ports below the range that the kernel gives to outgoing connections."""
    free = (port for port in random.sample(range(10_000, 20_000), 100) if is_free(port))
    return next(free), next(free)


def is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def status_megabytes(process: Process, key: str = "VmHWM") -> float:
    if process.returncode is not None:
        return 0
    found = re.search(rf"{key}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def cpu_seconds(process: Process) -> float:
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def interleave(runs: int, variants: dict[str, Callable[[], Result]]) -> dict[str, Result]:
    """Returns median times and highest peaks. Runs alternate, so noise affects all alike."""
    rounds = [{name: run() for name, run in variants.items()} for _ in range(runs)]
    return {name: summarise([each[name] for each in rounds]) for name in variants}


def summarise(results: list[Result]) -> Result:
    peaks: dict[str, float] = {}
    for result in results:
        for name, peak in result.peak_megabytes.items():
            peaks[name] = max(peaks.get(name, 0), peak)
    seconds = statistics.median(result.seconds for result in results)
    return Result(seconds, peaks, statistics.median(each.device_cpu_seconds for each in results))


def write_lines(folder: Path, size: int, count: int) -> Path:
    path = folder / "lines"
    block = b"".join(b"%0*d\n" % (size, n) for n in range(1000))
    with path.open("wb") as file:
        file.writelines([block] * (count // 1000))
    return path


def directly(line: str, jobs: Path) -> Result:
    with Harness() as harness:
        return harness.time(line, jobs)


def describe_memory(result: Result) -> str:
    return ", ".join(f"{name} {peak:.0f} MB" for name, peak in result.peak_megabytes.items())


def print_rates(results: dict[str, Result], count: int) -> None:
    """Prints each rate, and its ratio to the first one."""
    baseline = next(iter(results.values())).seconds
    for name, result in results.items():
        rate, ratio = count / result.seconds, baseline / result.seconds
        costs = describe_memory(result)
        if result.device_cpu_seconds:
            costs += f" and {result.device_cpu_seconds / count * 1e6:.2f} µs of CPU a job"
        print(f"  {name:<14}{rate:>12,.0f}/s {ratio:6.2f}x   {costs}")
