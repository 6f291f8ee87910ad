"""`fanpipe run` beside xargs, HyperQueue and GNU parallel, on this machine and over ssh."""

import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from harness import Harness, Result, directly, interleave, print_rates

SSHD = Path("/usr/sbin/sshd")

FANPIPE = "fanpipe run -qq -j2"
PARALLEL = "parallel --will-cite --plain -j2"

# HyperQueue's local cluster listens on every address, so it gets a network of its own.
ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]

LOCAL_JOBS = 2000
# GNU parallel logs in for each job, so the same number of jobs would take it many minutes.
REMOTE_JOBS = {"GNU parallel": 16, "fanpipe run": 2000}


def write_jobs(folder: Path, count: int) -> Path:
    path = folder / f"jobs-{count}"
    path.write_text("".join(f"{number}\n" for number in range(count)))
    return path


@contextmanager
def ssh_server() -> Iterator[str]:
    """Starts an sshd on loopback, and yields the ssh command that knows it as the host `bench`."""
    # The copy of fanpipe runs from this folder, which /dev/shm often forbids.
    with tempfile.TemporaryDirectory() as name, Harness() as harness:
        home, port = Path(name), harness.frontend
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", home / key], check=True)
        (home / "known_hosts").write_text(f"[127.0.0.1]:{port} {(home / 'host.pub').read_text()}")
        (home / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {home}/host\nPidFile none\n"
            f"AuthorizedKeysFile {home}/user.pub\nAuthenticationMethods publickey\n"
            f"StrictModes no\nLogLevel FATAL\nSetEnv HOME={home} XDG_CACHE_HOME={home}/cache\n"
            "Subsystem sftp internal-sftp\n"
        )
        (home / "config").write_text(
            f"Host bench\nHostName 127.0.0.1\nPort {port}\nBatchMode yes\n"
            f"IdentityFile {home}/user\nIdentitiesOnly yes\nIdentityAgent none\n"
            f"UserKnownHostsFile {home}/known_hosts\n"
        )
        if os.geteuid() == 0:
            # As root, sshd needs this empty folder, which its service would have made.
            Path("/run/sshd").mkdir(exist_ok=True)
        server = harness.start(f"{SSHD} -D -e -f {home}/sshd_config")
        while not is_listening(port):
            if server.poll() is not None:
                raise RuntimeError(f"sshd exited with {server.returncode}")
            time.sleep(0.01)
        yield f"ssh -F {home}/config"


def is_listening(port: int) -> bool:
    try:
        socket.create_connection(("127.0.0.1", port)).close()
    except ConnectionRefusedError:
        return False
    return True


def on_hyperqueue(jobs: Path) -> Result:
    line = [*ISOLATED, sys.executable, str(Path(__file__).with_name("on_hyperqueue.py"))]
    quiet = {**os.environ, "TQDM_DISABLE": "1", "RUST_LOG": "error"}
    printed = subprocess.check_output(line, input=jobs.read_bytes(), env=quiet)
    # The server prints a table about itself first.
    return Result(float(printed.split()[-1]))


def many_jobs(folder: Path, runs: int) -> None:
    print(f" {LOCAL_JOBS:,} jobs")
    jobs = write_jobs(folder, LOCAL_JOBS)
    lines = {"xargs": "xargs -P2 -n1 true", "fanpipe run": f"{FANPIPE} -- true {{}}"}
    variants: dict[str, Callable[[], Result]] = {
        name: partial(directly, line, jobs) for name, line in lines.items()
    }
    if importlib.util.find_spec("hyperqueue"):
        variants["HyperQueue"] = partial(on_hyperqueue, jobs)
    else:
        print("  HyperQueue is not installed, and so not measured")
    print_rates(interleave(runs, variants), LOCAL_JOBS)


def one_job(folder: Path, runs: int) -> None:
    print(" one job, from start to exit")
    job = write_jobs(folder, 1)
    lines = {"GNU parallel": f"{PARALLEL} true {{}}", "fanpipe run": f"{FANPIPE} -- true {{}}"}
    results = interleave(runs, {name: partial(directly, line, job) for name, line in lines.items()})
    for name, result in results.items():
        share = result.seconds / results["GNU parallel"].seconds
        print(f"  {name:<14}{result.seconds * 1000:.1f} ms, {share:.2f}x the time")


def over_ssh(folder: Path, runs: int) -> None:
    counts = " and ".join(f"{count:,} jobs for {name}" for name, count in REMOTE_JOBS.items())
    print(f" over ssh, with the time to log in: {counts}")
    with ssh_server() as ssh:
        lines = {
            "GNU parallel": f"{PARALLEL} --ssh '{ssh}' -S 2/bench true {{}}",
            "fanpipe run": f"{FANPIPE} --ssh '{ssh}' --on 2/bench -- true {{}}",
        }
        # Only the first run copies fanpipe to a host, so that one is not timed.
        directly(lines["fanpipe run"], write_jobs(folder, 1))
        variants = {
            name: partial(directly, lines[name], write_jobs(folder, count))
            for name, count in REMOTE_JOBS.items()
        }
        results = interleave(runs, dict(variants))
    print_rates({name: Result(results[name].seconds / n) for name, n in REMOTE_JOBS.items()}, 1)


def run(folder: Path, runs: int) -> None:
    """`fanpipe run -- true {}` on two slots, here and over ssh"""
    many_jobs(folder, runs)
    if not shutil.which("parallel"):
        print("  GNU parallel is not installed, so one job and ssh are not measured")
        return
    one_job(folder, runs)
    if SSHD.exists():
        over_ssh(folder, runs)
    else:
        print("  openssh-server is not installed, so ssh is not measured")
