"""The small function that the `functions` and `batches` cases run. As a script, it is a filter."""

import json
import sys


def count(line: str) -> str:
    row = json.loads(line)
    return json.dumps({"id": row["id"], "words": len(row["text"].split())})


if __name__ == "__main__":
    if sys.argv[1:] == ["--pool"]:
        # Imported here, so that the other ways to run the function do not pay for it.
        from multiprocessing import Pool

        with Pool(2) as pool:
            sys.stdout.writelines(f"{result}\n" for result in pool.imap(count, sys.stdin))
    else:
        sys.stdout.writelines(f"{result}\n" for result in map(count, sys.stdin))
