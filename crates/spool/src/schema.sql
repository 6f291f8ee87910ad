-- Format version 1. Every job gets a number when it is stored, and is delivered in that order.

-- One row. It spares a restart from counting.
CREATE TABLE totals (
    next     INTEGER NOT NULL,  -- the next job's number
    waiting  INTEGER NOT NULL,
    failed   INTEGER NOT NULL,
    weight   INTEGER NOT NULL,  -- of all batches
    producer INTEGER,           -- one whose end the workers have yet to hear of
    standing INTEGER            -- and its standing, as in the protocol
) STRICT;
INSERT INTO totals VALUES (1, 0, 0, 0, NULL, NULL);

-- Jobs as they arrived. A row never changes, and goes with its last waiting job. If a few have
-- failed, they then become batches of their own; if half or more have, it stays.
CREATE TABLE batches (
    first     INTEGER PRIMARY KEY,  -- the first job's number
    count     INTEGER NOT NULL,
    weight    INTEGER NOT NULL,     -- as --spool-max counts
    run       INTEGER NOT NULL,     -- with position, the first job's id
    position  INTEGER NOT NULL,
    delimiter INTEGER,              -- NULL if the jobs are framed, as in the protocol
    checksum  INTEGER NOT NULL,     -- the CRC-32 of jobs
    jobs      BLOB NOT NULL
) STRICT;

-- Consecutive jobs of one batch that have had the same history. A delivered job is in no span.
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
