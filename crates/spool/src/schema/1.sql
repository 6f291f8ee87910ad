-- Format version 1. Every job gets a number when it is stored, and is delivered in that order.

-- This table has one row, so that a restart does not have to count the jobs.
CREATE TABLE totals (
    next     INTEGER NOT NULL,  -- the next job's number
    waiting  INTEGER NOT NULL,
    failed   INTEGER NOT NULL,
    weight   INTEGER NOT NULL,  -- the weight of all batches
    producer INTEGER,           -- a producer whose end has not been announced to the workers
    standing INTEGER            -- whether it is active, ended or lost, as the protocol encodes it
) STRICT;
INSERT INTO totals VALUES (1, 0, 0, 0, NULL, NULL);

-- The jobs, in the batches in which they arrived. A row never changes. It is deleted once none of
-- its jobs is waiting, and any failed jobs are then copied into batches of their own. If half or
-- more of its jobs have failed, the row stays instead.
CREATE TABLE batches (
    first     INTEGER PRIMARY KEY,  -- the first job's number
    count     INTEGER NOT NULL,
    weight    INTEGER NOT NULL,     -- what the batch counts towards --spool-max
    run       INTEGER NOT NULL,     -- run and position together are the first job's id
    position  INTEGER NOT NULL,
    delimiter INTEGER,              -- NULL if the jobs are framed, as in the protocol
    checksum  INTEGER NOT NULL,     -- the CRC-32 of jobs
    jobs      BLOB NOT NULL
) STRICT;

-- A span is a range of consecutive jobs of one batch that have the same history. Every waiting or
-- failed job is in one span, and a delivered job is in none.
CREATE TABLE spans (
    has_failed INTEGER NOT NULL,    -- 0 while they are waiting
    first      INTEGER NOT NULL,
    count      INTEGER NOT NULL,
    attempt    INTEGER NOT NULL,    -- the number of their next run
    failures   INTEGER NOT NULL,
    losses     INTEGER NOT NULL,
    reason     TEXT,
    PRIMARY KEY (has_failed, first)
) STRICT, WITHOUT ROWID;
