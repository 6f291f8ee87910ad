"""The benchmark's cases. Run it through bin-scripts/bench."""

import argparse
import os
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import chart
from browsers import gateway
from rig import SETTLE_SECONDS, Result, Rig, cpu_seconds, in_turn, status_megabytes, summarise
from single import latency, workers

ROOT = Path(__file__).parent.parent

# A real disk, which a temporary folder may not be.
DISK = ROOT / "target"

MODES = ["plain", "reliable"]

# The size of a line, and how many make a run.
WORKLOADS = [(64, 8_000_000), (1024, 1_000_000)]


def write_lines(folder: Path, size: int, count: int) -> Path:
    path = folder / "lines"
    block = b"".join(b"%0*d\n" % (size, n) for n in range(1000))
    with path.open("wb") as file:
        file.writelines([block] * (count // 1000))
    return path


def through_stock(lines: Path, count: int) -> Result:
    with Rig() as rig:
        inlet, outlet = rig.zeromq_addresses()
        rig.start(f"stock proxy {inlet} {outlet}")
        return rig.time(f"stock push {inlet}", lines, rig.start(f"stock pull {outlet} {count}"))


def through_bare_tcp(lines: Path) -> Result:
    with Rig() as rig:
        inlet, outlet = (f"127.0.0.1:{port}" for port in (rig.inlet, rig.outlet))
        rig.start(f"stock relay {inlet} {outlet}")
        time.sleep(SETTLE_SECONDS)
        return rig.time(f"stock send {inlet}", lines, rig.start(f"stock receive {outlet}"))


def through_fanpipe(mode: str, lines: Path, count: int, watched: bool = False) -> Result:
    with Rig(mode) as rig:
        if watched:
            rig.start("fanpipe top --json")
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
    """Lines from a file through a device to /dev/null; draws docs/performance.svg"""
    rates = {}
    for size, count in WORKLOADS:
        lines = write_lines(folder, size, count)
        contenders = {"stock": partial(through_stock, lines, count)}
        contenders |= {mode: partial(through_fanpipe, mode, lines, count) for mode in MODES}
        results = in_turn(runs, {**contenders, "bare TCP": partial(through_bare_tcp, lines)})
        print(f" {count:,} lines of {size} B")
        print_rates(results, count)
        rates[f"Lines of {size} B"] = {name: count / each.seconds for name, each in results.items()}
    chart.draw(ROOT / "docs/performance.svg", rates, MODES)


def reports(folder: Path, runs: int) -> None:
    """The same at 64 B, with and without `fanpipe top` listening"""
    for mode, count in (("plain", 3_000_000), ("reliable", 30_000_000)):
        run = partial(through_fanpipe, mode, write_lines(folder, 64, count), count)
        print_rates(in_turn(3 * runs, {mode: run, "watched": partial(run, watched=True)}), count)


def memory(folder: Path, runs: int) -> None:
    """Reliable mode's peak memory, for an input and for ten times as much"""
    for count in (3_000_000, 30_000_000):
        run = partial(through_fanpipe, "reliable", write_lines(folder, 64, count), count)
        print(f"  {count:>10,} lines   {describe_memory(in_turn(runs, {'': run})[''])}")


def on_workers(mode: str, crew: list[str], jobs: Path) -> Result:
    """In plain mode only the workers know when they are done, and each is dealt an equal share."""
    with Rig(mode) as rig:
        rig.start_device(f"--wait-for {len(crew)}")
        share = len(jobs.read_bytes().splitlines()) // len(crew)
        stop = f"-n {share}" if mode == "plain" else "--until-done"
        started = [rig.start(f"fanpipe-consumer -c {rig.outlet} {stop} {flags}") for flags in crew]
        return rig.time(f"fanpipe-producer -c {rig.inlet}", jobs, *started)


def directly(line: str, jobs: Path) -> Result:
    with Rig() as rig:
        return rig.time(line, jobs)


def commands(folder: Path, runs: int) -> None:
    """`true {}` on two slots"""
    count = 3000
    jobs = write_lines(folder, 8, count)
    contenders = {"xargs": partial(directly, "xargs -P2 -n1 true", jobs)}
    contenders |= {mode: partial(on_workers, mode, ["-j 2 -- true {}"], jobs) for mode in MODES}
    if shutil.which("parallel"):
        contenders["GNU parallel"] = partial(directly, "parallel --will-cite -j2 true {}", jobs)
    else:
        print("  GNU parallel is not installed, and so not measured")
    print_rates(in_turn(runs, dict(contenders)), count)


def uneven(folder: Path, runs: int) -> None:
    """400 jobs on workers that take 10, 10, 10 and 100 ms"""
    count, times = 400, [0.01, 0.01, 0.01, 0.1]
    ideal = count / sum(1 / seconds for seconds in times)
    jobs = folder / "jobs"
    jobs.write_text("job\n" * count)
    crew = [f"--delay {seconds * 1000:.0f}ms" for seconds in times]
    results = in_turn(runs, {mode: partial(on_workers, mode, crew, jobs) for mode in MODES})
    for mode, result in results.items():
        print(f"  {mode:<14}{result.seconds:.2f} s, {result.seconds / ideal:.2f}x the ideal time")


def through_spool(lines: Path, count: int) -> list[Result]:
    with tempfile.TemporaryDirectory(dir=DISK) as spool, Rig("reliable") as rig:
        rig.start_device(f"--spool {spool}")
        store = rig.time(f"fanpipe-producer -c {rig.inlet}", lines)
        return [store, rig.time(f"fanpipe-consumer -c {rig.outlet} --until-done", lines)]


def through_redis(lines: Path, count: int) -> list[Result]:
    with tempfile.TemporaryDirectory(dir=DISK) as folder, Rig() as rig:
        durable = "--appendonly yes --appendfsync always --save '' --auto-aof-rewrite-percentage 0"
        rig.start(f"redis-server --bind 127.0.0.1 --port {rig.inlet} --dir {folder} {durable}")
        client = f"redis-benchmark -p {rig.inlet} -n {count} -d 64 -c 4 -P 2000 -q -t"
        return [rig.time(f"{client} {command}", lines) for command in ("lpush", "rpop")]


def spool(folder: Path, runs: int) -> None:
    """Storing 10 million jobs of 64 B on disk, and then draining them"""
    count = 10_000_000
    lines = write_lines(folder, 64, count)
    rounds = [(through_redis(lines, count), through_spool(lines, count)) for _ in range(runs)]
    for phase, name in enumerate(("store", "drain")):
        print(f" {name}")
        redis, ours = (summarise([each[side][phase] for each in rounds]) for side in (0, 1))
        print_rates({"Redis": redis, "spool": ours}, count)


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
                share, peak = (cpu_seconds(process) - start) / runs, status_megabytes(process)
                print(f"  {mode:<14}{name:<10}{share:.2%} of a core, {peak:.1f} MB")


SPEED = (throughput, commands, uneven, latency, workers, spool, gateway)
COSTS = (reports, memory, startup, idle)
CASES = {case.__name__: case for case in (*SPEED, *COSTS)}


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
