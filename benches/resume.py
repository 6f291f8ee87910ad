"""How long `--resume` takes to get through a large job log."""

import subprocess
from pathlib import Path

from harness import Harness, Result, interleave

JOBS = 10_000_000

ROW = (
    '{{"version":1,"job":"{0:064}","id":"0123456789abcdef-{0}","worker":"host:1234","attempt":1,'
    '"start":"2026-01-01T00:00:00.000Z","duration":0.0,"outcome":"done"}}\n'
)


def resume(folder: Path, runs: int) -> None:
    """`--resume` on a log of 10 million finished jobs of 64 B"""
    jobs, log = folder / "lines", folder / "joblog"
    subprocess.run(f"seq -f %064.0f {JOBS} >{jobs}", shell=True, check=True)
    with log.open("w") as file:
        file.writelines(map(ROW.format, range(1, JOBS + 1)))

    def run() -> Result:
        with Harness("auto") as harness:
            harness.start(f"fanpipe-consumer -b {harness.backend}")
            line = f"fanpipe-producer -c {harness.backend} --joblog {log} --resume"
            return harness.time(line, jobs)

    result = interleave(runs, {"": run})[""]
    print(f"  {result.seconds:.1f} s, {result.peak_megabytes['producer']:.0f} MB")
    log.unlink()
