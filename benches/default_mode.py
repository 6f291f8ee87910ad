"""What the default mode costs, beside the modes that speak one protocol alone."""

from functools import partial
from pathlib import Path

from harness import Harness, Result, interleave, print_rates, write_lines

# The size of a line, and how many make a run between fanpipe's tools. Standard peers get fewer.
WORKLOADS = [(64, 16_000_000), (1024, 2_000_000)]


def between_tools(mode: str, receivers: int, lines: Path) -> Result:
    with Harness(mode) as harness:
        harness.start_device(f"--wait-for {receivers}")
        for _ in range(receivers):
            harness.start(f"fanpipe-consumer -c {harness.backend}")
        return harness.time(f"fanpipe-producer -c {harness.frontend}", lines)


def between_standard_peers(mode: str, lines: Path, count: int) -> Result:
    with Harness(mode) as harness:
        frontend, backend = harness.zeromq_addresses()
        harness.start_device()
        receiver = harness.start(f"stock pull {backend} {count}")
        return harness.time(f"stock push {frontend}", lines, receiver)


def default(folder: Path, runs: int) -> None:
    """Lines through a device with no -m, beside -m reliable and -m plain"""
    for size, count in WORKLOADS:
        lines = write_lines(folder, size, count)
        for receivers in (1, 8):
            print(f" {size} B to {receivers} of fanpipe's consumers")
            once = partial(between_tools, receivers=receivers, lines=lines)
            variants = {mode: partial(once, mode) for mode in ("reliable", "auto")}
            print_rates(interleave(runs, dict(variants)), count)
        lines = write_lines(folder, size, count // 4)
        print(f" {size} B between standard peers")
        once = partial(between_standard_peers, lines=lines, count=count // 4)
        variants = {mode: partial(once, mode) for mode in ("plain", "auto")}
        print_rates(interleave(runs, dict(variants)), count // 4)
