"""Jobs too small to be worth a process each: a Python function, and commands that take batches."""

import importlib.util
import json
import os
import shlex
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import Harness, Result, describe_memory, directly, interleave, print_rates

HERE = Path(__file__).parent
PYTHON = shlex.quote(sys.executable)
WORKER = f"{PYTHON} -m fanpipe word_count:count"
FILTER = f"{PYTHON} -m word_count"

JOBS = 200_000

# The slower peers get this share of the jobs, so that a run takes seconds.
POOL_SHARE = 0.1
CELERY_SHARE = 0.005

WORDS = ["the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog"] * 3


def row(number: int) -> str:
    return json.dumps({"id": number, "text": " ".join(WORDS[: 5 + number % 20])})


def write_rows(path: Path, count: int) -> Path:
    with path.open("w") as file:
        file.writelines(f"{row(number)}\n" for number in range(count))
    return path


def write_requests(path: Path, count: int) -> Path:
    with path.open("w") as file:
        file.writelines(f"{json.dumps({'id': n, 'job': row(n)})}\n" for n in range(count))
    return path


def make_importable() -> None:
    os.environ["PYTHONPATH"] = f"{HERE}:{HERE.parent / 'python'}"


def from_files(half: Path) -> Result:
    """Two workers each answer a file of requests, with nothing between them and the files."""
    with Harness() as harness:
        return harness.time(f"""sh -c '"$@" <"$0" & "$@" && wait $!' {half} {WORKER}""", half)


def on_two_slots(flags: str, jobs: Path, producer_flags: str = "-k") -> Result:
    with Harness("auto") as harness:
        harness.start_device()
        harness.start(f"fanpipe-consumer -c {harness.backend} -j 2 {flags}")
        return harness.time(f"fanpipe-producer -c {harness.frontend} {producer_flags}", jobs)


def on_celery(jobs: Path, first: Path) -> Result:
    with Harness() as harness:
        url = f"redis://127.0.0.1:{harness.frontend}"
        harness.environment |= {"CELERY_BROKER_URL": url, "CELERY_RESULT_BACKEND": url}
        harness.start(f"redis-server --bind 127.0.0.1 --port {harness.frontend} --save ''")
        worker = harness.start(f"{PYTHON} -m celery -q -A word_count_celery worker -c 2 -l error")
        client = f"{PYTHON} -m word_count_celery"
        try:
            # This waits until the worker is up.
            harness.time(client, first)
            return harness.time(client, jobs)
        finally:
            # Killing it would leave its pool's processes behind.
            worker.terminate()
            worker.wait()


def scaled(run: Callable[[], Result], share: float) -> Result:
    result = run()
    return Result(result.seconds / share, result.peak_megabytes)


def functions(folder: Path, runs: int) -> None:
    """A Python function that parses a JSON line, on two slots, with results in order"""
    make_importable()
    persistent = partial(on_two_slots, f"--persistent -- {WORKER}")
    jobs = write_rows(folder / "lines", JOBS)
    pool_jobs = write_rows(folder / "pool", int(JOBS * POOL_SHARE))
    variants: dict[str, Callable[[], Result]] = {
        "from files": partial(from_files, write_requests(folder / "requests", JOBS // 2)),
        "--persistent": partial(persistent, jobs),
        "Pool.imap": partial(scaled, partial(directly, f"{FILTER} --pool", pool_jobs), POOL_SHARE),
    }
    if shutil.which("redis-server") and all(map(importlib.util.find_spec, ("celery", "redis"))):
        few = write_rows(folder / "celery", int(JOBS * CELERY_SHARE))
        celery = partial(on_celery, few, write_rows(folder / "first", 1))
        variants["Celery"] = partial(scaled, celery, CELERY_SHARE)
    else:
        print("  Celery on Redis is not installed, and so not measured")
    results = interleave(runs, variants)
    print_rates(results, JOBS)
    for peer in list(results)[2:]:
        ratio = results[peer].seconds / results["--persistent"].seconds
        print(f"  --persistent has {ratio:.1f}x the rate of {peer}")
    print(f"  ten times the input: {describe_memory(persistent(write_rows(jobs, 10 * JOBS)))}")


def batches(folder: Path, runs: int) -> None:
    """`--batch` on two slots: that function as a filter, and then `true {}`"""
    make_importable()
    jobs = write_rows(folder / "lines", JOBS)
    # About as many lines as GNU parallel's default block of 1 MiB holds.
    batched = partial(on_two_slots, f"--batch 10000 -- {FILTER}")
    variants: dict[str, Callable[[], Result]] = {}
    if shutil.which("parallel"):
        line = f"parallel --will-cite -j2 --pipe -k -q {FILTER}"
        variants["GNU parallel"] = partial(directly, line, jobs)
    else:
        print("  GNU parallel is not installed, and so not measured")
    print(" a filter, with results in order")
    print_rates(interleave(runs, {**variants, "--batch": partial(batched, jobs)}), JOBS)
    print(f"  ten times the input: {describe_memory(batched(write_rows(jobs, 10 * JOBS)))}")

    jobs.write_text("".join(f"{number:08}\n" for number in range(JOBS)))
    variants = {
        "xargs": partial(directly, "xargs -P2 -n100 true", jobs),
        "--batch": partial(on_two_slots, "--batch 100 -- true {}", jobs, ""),
    }
    print(" 100 arguments for each command")
    print_rates(interleave(runs, variants), JOBS)
