"""The same function as a Celery task. As a script, it submits stdin and prints the results."""

import sys

import word_count
from celery import Celery  # type: ignore[import-not-found, import-untyped, unused-ignore]

# The environment names the broker and the store for results.
app = Celery()
count = app.task(name="count")(word_count.count)

if __name__ == "__main__":
    for submitted in [count.delay(line) for line in sys.stdin]:
        print(submitted.get(timeout=60))
