"""Runs `true LINE` for each line of stdin on a local HyperQueue cluster with two cores.

It prints the seconds from submission to the last job's end, so the cluster's start is not counted.
"""

import importlib
import sys
import time

hyperqueue, clusters = map(importlib.import_module, ("hyperqueue", "hyperqueue.cluster"))

with clusters.LocalCluster(worker_config=clusters.WorkerConfig(cores=2)) as cluster:
    client = cluster.client()

    def run(lines: list[str]) -> float:
        job = hyperqueue.Job()
        for line in lines:
            # By default each job would get two files for its output.
            job.program(["true", line], stdout=None, stderr=None)
        start = time.perf_counter()
        client.wait_for_jobs([client.submit(job)])
        return time.perf_counter() - start

    run(["the worker has connected"])
    print(run(sys.stdin.read().splitlines()))
