"""`fanpipe run --copy --fetch` beside GNU parallel and scp, on one sshd."""

import os
import shutil
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

from harness import Result, describe_memory, directly, interleave, print_rates
from one_command import FANPIPE, PARALLEL, SSHD, ssh_server, write_jobs

# GNU parallel logs in several times for each job, so it gets fewer.
SMALL_JOBS = {"GNU parallel": 10, "fanpipe run": 200}
SMALL_SIZE = 100_000
LARGE_MEGABYTES = 1000


def small_files(ssh: str, remote: Path, runs: int) -> None:
    print(f" jobs with a file of {SMALL_SIZE // 1000} KB each way, with the time to log in")
    for number in range(max(SMALL_JOBS.values())):
        Path(str(number)).write_bytes(os.urandom(SMALL_SIZE))
    # GNU parallel's cleaning would remove the folder if it were empty.
    (remote / "kept").touch()
    host, command = f"--ssh '{ssh}' --workdir {remote}", "cp {} {}.out"
    lines = {
        "GNU parallel": f"{PARALLEL} {host} -S 2/bench --trc {{}}.out {command}",
        "fanpipe run": f"{FANPIPE} {host} --on 2/bench --copy {{}} --fetch {{}}.out -- {command}",
    }
    variants = {
        name: partial(directly, lines[name], write_jobs(Path.cwd(), count))
        for name, count in SMALL_JOBS.items()
    }
    results = interleave(runs, dict(variants))
    print_rates({name: Result(results[name].seconds / n) for name, n in SMALL_JOBS.items()}, 1)


def large_file(ssh: str, remote: Path, runs: int) -> None:
    with Path("large").open("wb") as file:
        file.writelines([os.urandom(1_000_000)] * LARGE_MEGABYTES)
    scp = ssh.replace("ssh", "scp -q", 1)
    fanpipe = f"{FANPIPE} --ssh '{ssh}' --on bench --workdir {remote}"

    def move(line: str) -> Result:
        result = directly(line, Path(os.devnull))
        for copy in (remote / "large", Path("back")):
            copy.unlink(missing_ok=True)
        return result

    directions = {
        "to the host": {
            "scp": f"{scp} large bench:{remote}/large",
            "for a job": f"{fanpipe} --copy {{}} -- true ::: large",
            "once": f"{fanpipe} --copy large -- true ::: 1",
        },
        "from the host": {
            "scp": f"{scp} bench:{Path.cwd()}/large back",
            "for a job": f"{fanpipe} --fetch {{}} -- ln {Path.cwd()}/large ::: back",
        },
    }
    for direction, lines in directions.items():
        print(f" a file of {LARGE_MEGABYTES} MB {direction}")
        results = interleave(runs, {name: partial(move, line) for name, line in lines.items()})
        for name, result in results.items():
            rate, ratio = LARGE_MEGABYTES / result.seconds, results["scp"].seconds / result.seconds
            print(f"  {name:<14}{rate:>8.0f} MB/s {ratio:6.2f}x   {describe_memory(result)}")


def files(folder: Path, runs: int) -> None:
    """Files that go to a host and come back, through ssh"""
    if not SSHD.exists():
        print("  openssh-server is not installed, so files are not measured")
        return
    with (
        ssh_server() as ssh,
        tempfile.TemporaryDirectory(dir=folder) as local,
        tempfile.TemporaryDirectory(dir=folder) as remote,
        chdir(local),
    ):
        # Only the first run copies fanpipe to a host, so that one is not timed.
        directly(f"{FANPIPE} --ssh '{ssh}' --on bench -- true ::: 1", Path(os.devnull))
        if shutil.which("parallel") and shutil.which("rsync"):
            small_files(ssh, Path(remote), runs)
        else:
            print("  GNU parallel or rsync is not installed, so small files are not measured")
        large_file(ssh, Path(remote), runs)
