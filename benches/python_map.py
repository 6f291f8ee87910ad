"""`fanpipe.map` beside `Pool` and joblib. Each figure is taken in a new Python process, from the
import of the library to the last result."""

import importlib
import importlib.util
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from harness import Result, interleave, print_rates
from small_jobs import make_importable, row
from word_count import count

Work = Callable[[Any], Any]

ROWS = 1_000_000
QUICK, SLOW, SLOW_SECONDS, SLOTS = 20_000, 32, 0.3, 8
ARRAYS, ARRAY_MEGABYTES = 100, 8


def with_fanpipe(work: Work, items: list[Any], slots: int) -> list[Any]:
    return list(importlib.import_module("fanpipe").map(work, items, jobs=slots, progress=False))


def with_pool(work: Work, items: list[Any], slots: int) -> list[Any]:
    from multiprocessing import Pool

    with Pool(slots) as pool:
        return pool.map(work, items)


def with_joblib(work: Work, items: list[Any], slots: int) -> list[Any]:
    joblib = importlib.import_module("joblib")
    return list(joblib.Parallel(slots)(joblib.delayed(work)(item) for item in items))


LIBRARIES = {"Pool.map": with_pool, "joblib": with_joblib, "fanpipe.map": with_fanpipe}


def pause(seconds: float) -> float:
    if seconds:
        time.sleep(seconds)
    return seconds


def negate(value: Any) -> Any:
    return -value


def workload(name: str) -> tuple[Work, list[Any], int]:
    if name == "small":
        return count, [row(number) for number in range(ROWS)], 2
    if name == "uneven":
        return pause, [0] * QUICK + [SLOW_SECONDS] * SLOW, SLOTS
    if name == "arrays":
        ones = importlib.import_module("numpy").ones
        return negate, [ones(ARRAY_MEGABYTES * 125_000) for _ in range(ARRAYS)], 2
    return negate, [1], 2


def measure(name: str, library: str) -> Result:
    return Result(float(subprocess.check_output([sys.executable, __file__, name, library])))


def compare(name: str, runs: int) -> dict[str, Result]:
    make_importable()
    libraries = [it for it in LIBRARIES if it != "joblib" or importlib.util.find_spec(it)]
    if "joblib" not in libraries:
        print("  joblib is not installed, and so not measured")
    return interleave(runs, {library: partial(measure, name, library) for library in libraries})


def map_small(_folder: Path, runs: int) -> None:
    """`fanpipe.map` of a function that parses a JSON line, on two slots"""
    print_rates(compare("small", runs), ROWS)


def map_uneven(_folder: Path, runs: int) -> None:
    """`fanpipe.map` of 20,000 instant items and then 32 of 0.3 s, on eight slots"""
    ideal = SLOW * SLOW_SECONDS / SLOTS
    for name, result in compare("uneven", runs).items():
        print(f"  {name:<14}{result.seconds:.2f} s, {result.seconds / ideal:.2f}x the ideal time")


def map_arrays(_folder: Path, runs: int) -> None:
    """`fanpipe.map` of 100 NumPy arrays of 8 MB, there and back, on two slots"""
    for name, result in compare("arrays", runs).items():
        print(f"  {name:<14}{ARRAYS * ARRAY_MEGABYTES / result.seconds:.0f} MB/s")


def map_one(_folder: Path, runs: int) -> None:
    """`fanpipe.map` of one item"""
    for name, result in compare("one", runs).items():
        print(f"  {name:<14}{result.seconds:.3f} s")


if __name__ == "__main__":
    arguments = workload(sys.argv[1])
    start = time.perf_counter()
    results = LIBRARIES[sys.argv[2]](*arguments)
    print(time.perf_counter() - start)
    assert len(results) == len(arguments[1])
