-- Format version 2 adds these tables, and leaves those of version 1 as they are. So the migration
-- copies no job.
-- Version 2 also has an index on batches (run), and totals.weight includes the results.

-- A submission is all the jobs that have the same run, which is the id of a producer's process.
CREATE TABLE submissions (
    run                INTEGER PRIMARY KEY,
    name               TEXT    NOT NULL DEFAULT '',  -- of the tool that sent its first jobs
    time               INTEGER,                      -- of that, in ms since 1970; NULL if unknown
    changed            INTEGER NOT NULL DEFAULT 0,   -- the time of its latest change
    first              INTEGER NOT NULL,             -- the number of its first job
    next               INTEGER NOT NULL,             -- the number after that of its last job
    stored             INTEGER NOT NULL,             -- all the jobs that it has had; 0 once deleted
    waiting            INTEGER NOT NULL,             -- this includes the running ones
    failed             INTEGER NOT NULL,
    done               INTEGER NOT NULL DEFAULT 0,
    cancelled          INTEGER NOT NULL DEFAULT 0,
    damaged            INTEGER NOT NULL DEFAULT 0,   -- jobs set aside: their batches have no spans
    unkept             INTEGER NOT NULL DEFAULT 0,   -- jobs that were done without --keep-results
    results_weight     INTEGER NOT NULL DEFAULT 0,
    last_position      INTEGER NOT NULL,             -- the highest in its jobs' ids
    cancelled_before   INTEGER NOT NULL DEFAULT 0,   -- its jobs with lower numbers may not start
    cancelled_position INTEGER NOT NULL DEFAULT 0    -- last_position when it was cancelled
) STRICT;
CREATE INDEX waiting_submissions ON submissions (first) WHERE waiting > 0;
CREATE INDEX empty_submissions ON submissions (changed)
    WHERE waiting + failed + damaged + results_weight = 0;

INSERT INTO submissions (run, first, next, stored, waiting, failed, last_position)
SELECT run, min(batches.first), max(batches.first + batches.count), sum(spans.count),
       sum(spans.count * (NOT has_failed)), sum(spans.count * has_failed),
       max(position + batches.count - 1)
FROM spans JOIN batches
    ON batches.first = (SELECT max(first) FROM batches WHERE first <= spans.first)
GROUP BY run;

-- The output of a job that is done or has failed for good. A job without output has no row.
CREATE TABLE results (
    run      INTEGER NOT NULL,
    position INTEGER NOT NULL,
    weight   INTEGER NOT NULL,
    checksum INTEGER NOT NULL,  -- the CRC-32 of run and position, big-endian, then stdout and stderr
    stdout   BLOB    NOT NULL,
    stderr   BLOB    NOT NULL,
    UNIQUE (run, position)
) STRICT;

-- The jobs that workers held a moment ago. It means nothing while no device is running.
CREATE TABLE running (
    first INTEGER PRIMARY KEY,
    count INTEGER NOT NULL
) STRICT;

-- A command adds a row to tell the device of a cancellation. The device deletes the row once it
-- has dropped those jobs from its memory, and has brought the table running up to date.
CREATE TABLE cancellations (
    id     INTEGER PRIMARY KEY,  -- random
    run    INTEGER NOT NULL,
    before INTEGER NOT NULL      -- the jobs of the run with lower numbers are cancelled
) STRICT;
