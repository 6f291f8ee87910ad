"""The benchmark's cases. Run it through bin-scripts/bench."""

import argparse
import os
import tempfile
import time
from functools import partial
from pathlib import Path

from rig import Result, Rig, cpu_seconds, in_turn, peak_megabytes

MODES = ["plain"]

# The size of a line, and how many make a run.
WORKLOADS = [(64, 4_000_000), (1024, 1_000_000)]


def write_lines(folder: Path, size: int, count: int) -> Path:
    path = folder / "lines"
    block = b"".join(b"%0*d\n" % (size, n) for n in range(1000))
    with path.open("wb") as file:
        file.writelines([block] * (count // 1000))
    return path


def through_stock(lines: Path, count: int) -> Result:
    with Rig() as rig:
        inlet, outlet = (f"tcp://127.0.0.1:{port}" for port in (rig.inlet, rig.outlet))
        rig.start(f"stock proxy {inlet} {outlet}")
        return rig.time(f"stock push {inlet}", lines, rig.start(f"stock pull {outlet} {count}"))


def through_fanpipe(mode: str, lines: Path, count: int) -> Result:
    with Rig(mode) as rig:
        rig.start_device()
        consumer = rig.start(f"fanpipe-consumer -c {rig.outlet} -n {count}")
        return rig.time(f"fanpipe-producer -c {rig.inlet}", lines, consumer)


def describe_memory(result: Result) -> str:
    return ", ".join(f"{name} {peak:.0f} MB" for name, peak in result.peak_megabytes.items())


def print_rates(results: dict[str, Result], count: int) -> None:
    """The first result is the yardstick."""
    yardstick = next(iter(results.values())).seconds
    for name, result in results.items():
        rate, ratio = count / result.seconds, yardstick / result.seconds
        print(f"  {name:<14}{rate:>12,.0f}/s {ratio:6.2f}x   {describe_memory(result)}")


def throughput(folder: Path, runs: int) -> None:
    """Lines from a file through a device to /dev/null"""
    for size, count in WORKLOADS:
        lines = write_lines(folder, size, count)
        contenders = {"stock": partial(through_stock, lines, count)}
        contenders |= {mode: partial(through_fanpipe, mode, lines, count) for mode in MODES}
        print(f" {count:,} lines of {size} B")
        print_rates(in_turn(runs, dict(contenders)), count)


def send_one(mode: str) -> Result:
    with Rig(mode) as rig:
        rig.start_device()
        rig.start(f"fanpipe-consumer -c {rig.outlet}")
        return rig.time(f"fanpipe-producer -c {rig.inlet} --message hello", Path(os.devnull))


def startup(_folder: Path, runs: int) -> None:
    """A producer with one message, from start to exit"""
    for mode, result in in_turn(runs, {mode: partial(send_one, mode) for mode in MODES}).items():
        print(f"  {mode:<14}{result.seconds * 1000:.1f} ms")


def idle(_folder: Path, runs: int) -> None:
    """Connected tools with nothing to do"""
    for mode in MODES:
        with Rig(mode) as rig:
            rig.start_device()
            rig.start(f"fanpipe-consumer -c {rig.outlet}")
            rig.start(f"fanpipe-producer -c {rig.inlet} --counter -i 1h")
            time.sleep(1)
            before = [cpu_seconds(process) for _, process in rig.processes]
            time.sleep(runs)
            for (name, process), start in zip(rig.processes, before, strict=True):
                share = (cpu_seconds(process) - start) / runs
                print(
                    f"  {mode:<14}{name:<10}{share:.2%} of a core, {peak_megabytes(process):.1f} MB"
                )


CASES = {case.__name__: case for case in (throughput, startup, idle)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench")
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; default: all")
    parser.add_argument("--runs", type=int, default=5, help="each figure is a median of these")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no case is called {unknown.pop()}; choose from {', '.join(CASES)}")
    # In memory, so that the disk plays no part.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        for name in arguments.cases or CASES:
            print(f"{name}: {CASES[name].__doc__}", flush=True)
            CASES[name](Path(folder), arguments.runs)


if __name__ == "__main__":
    main()
