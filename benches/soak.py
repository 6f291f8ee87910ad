"""Kills and stops workers and a spooling device at random, and counts what became of each job."""

import argparse
import os
import random
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness import Harness, Process, free_ports, status_megabytes

# The flags of each worker. The last is never killed, so that a leak would show.
WORKERS = ["", "", "-j 32 -- echo {}", "-j 2 --forward NEXT -- echo {}", "-j 2 -- echo {}"]

SIGNALS = [signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP, signal.SIGTSTP]

# Short, so that some pauses outlast it.
PEER_TIMEOUT_SECONDS = 1


class Soak:
    def __init__(self, harness: Harness, spool: str) -> None:
        self.harness, self.spool = harness, spool
        self.runs: Counter[bytes] = Counter()
        self.unread: dict[int, bytes] = {}
        self.paused: dict[Process, float] = {}
        self.next_stage = free_ports()[0]
        self.start_consumer(f"-b {self.next_stage}")
        self.device = self.start_device()
        self.workers = [self.start_worker(flags) for flags in WORKERS]
        self.producer = harness.spawn(
            f"fanpipe-producer -c {harness.frontend}", stdin=subprocess.PIPE
        )

    def start_device(self) -> Process:
        return self.harness.start_device(
            f"--spool {self.spool} --peer-timeout {PEER_TIMEOUT_SECONDS}s"
        )

    def start_worker(self, flags: str) -> Process:
        flags = flags.replace("NEXT", str(self.next_stage))
        return self.start_consumer(f"-c {self.harness.backend} {flags}")

    def start_consumer(self, flags: str) -> Process:
        worker = self.harness.spawn(f"fanpipe-consumer {flags}", stdout=subprocess.PIPE)
        assert worker.stdout
        self.unread[os.dup(worker.stdout.fileno())] = b""
        worker.stdout.close()
        return worker

    def kill_device(self) -> None:
        self.harness.kill(self.device)
        self.device = self.start_device()

    def replace_worker(self, index: int, how: signal.Signals) -> None:
        self.workers[index].send_signal(how)
        self.workers[index] = self.start_worker(WORKERS[index])

    def pause_worker(self, index: int, how: signal.Signals, seconds: float) -> None:
        self.workers[index].send_signal(how)
        self.paused[self.workers[index]] = time.monotonic() + seconds

    def resume_workers(self) -> None:
        for worker in [worker for worker, due in self.paused.items() if due < time.monotonic()]:
            worker.send_signal(signal.SIGCONT)
            del self.paused[worker]

    def submit(self, jobs: range) -> None:
        assert self.producer.stdin
        self.producer.stdin.write(b"".join(b"%063d\n" % job for job in jobs))
        self.producer.stdin.flush()

    def read_for(self, seconds: float) -> None:
        """Reads slowly, so that killed workers hold jobs. A line cut by a kill does not count."""
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            time.sleep(0.002)
            self.resume_workers()
            for pipe in select.select(self.unread, [], [], 0)[0]:
                more = os.read(pipe, 8192)
                *lines, self.unread[pipe] = (self.unread[pipe] + more).split(b"\n")
                self.runs.update(lines)
                if not more:
                    del self.unread[pipe]
                    os.close(pipe)

    def finish(self) -> None:
        """Drains the spool. A job that has failed on the way stays there, and so counts as lost."""
        assert self.producer.stdin
        self.producer.stdin.close()
        while self.producer.poll() is None or not self.is_drained():
            self.read_for(0.5)
        self.read_for(0.5)

    def is_drained(self) -> bool:
        status = subprocess.check_output(["fanpipe", "spool", "status", self.spool], text=True)
        return status.startswith("waiting 0\n")

    def print_resources(self, when: str, **others: Process) -> None:
        tools = {"device": self.device, "worker": self.workers[-1], **others}
        figures = [
            f"{name} {status_megabytes(tool, 'VmRSS'):.0f} MB, "
            f"{len(list(Path(f'/proc/{tool.pid}/fd').iterdir()))} descriptors"
            for name, tool in tools.items()
        ]
        print(f"{when:<9}{'; '.join(figures)}", flush=True)


def run(soak: Soak, jobs: int, kills: int, rng: random.Random) -> None:
    """The device is killed only in the first half, so that a leak would show in the second."""
    faults: Counter[str] = Counter()
    for kill in range(kills):
        if kill in (0, kills // 2):
            soak.read_for(1)
            soak.print_resources("halfway" if kill else "start", producer=soak.producer)
        soak.submit(range(jobs * kill // kills, jobs * (kill + 1) // kills))
        soak.read_for(rng.uniform(0, 0.2))
        if kill < kills // 2 and rng.random() < 0.5:
            soak.kill_device()
            faults["SIGKILL of the device"] += 1
            continue
        worker, how = rng.randrange(len(WORKERS) - 1), rng.choice(SIGNALS)
        faults[f"{how.name} of a worker"] += 1
        if how in (signal.SIGSTOP, signal.SIGTSTP):
            soak.pause_worker(worker, how, rng.uniform(0, 2 * PEER_TIMEOUT_SECONDS))
        else:
            soak.replace_worker(worker, how)
    soak.read_for(1)
    soak.print_resources("end", producer=soak.producer)
    soak.finish()
    print(", ".join(f"{count} {fault}" for fault, count in sorted(faults.items())))


def main() -> None:
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--kills", type=int, default=250, help="kills, stops and pauses")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=600, help="fail after this long")
    arguments = parser.parse_args()
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("soak: out of time"))
    signal.alarm(arguments.seconds)

    with tempfile.TemporaryDirectory() as folder, Harness("auto") as harness:
        soak = Soak(harness, folder)
        run(soak, arguments.jobs, arguments.kills, random.Random(arguments.seed))
        runs = [soak.runs[b"%063d" % job] for job in range(arguments.jobs)]
        lost, twice = runs.count(0), sum(count > 1 for count in runs)
        print(f"{arguments.jobs:,} jobs, {lost:,} lost, {twice:,} run twice or more")
        sys.exit(lost > 0 or soak.producer.returncode != 0)


if __name__ == "__main__":
    main()
