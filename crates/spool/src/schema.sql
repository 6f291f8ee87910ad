-- Format version 1. Every job gets a number when it is stored, and is delivered in that order.

-- One row. It spares a restart from counting.
CREATE TABLE totals (
    next          INTEGER NOT NULL,  -- the next job's number
    waiting       INTEGER NOT NULL,
    failed        INTEGER NOT NULL,
    weight        INTEGER NOT NULL,  -- of all rows in batches and failures
    last_producer INTEGER            -- whose end workers hear of once nothing is waiting
) STRICT;
INSERT INTO totals VALUES (1, 0, 0, 0, NULL);

-- Jobs as they arrived. A row never changes, and goes with its last span.
CREATE TABLE batches (
    first     INTEGER PRIMARY KEY,   -- the first job's number
    count     INTEGER NOT NULL,
    weight    INTEGER NOT NULL,      -- as --spool-max counts
    run       INTEGER NOT NULL,      -- with position, the first job's id
    position  INTEGER NOT NULL,
    delimiter INTEGER,               -- NULL if the jobs are framed, as in the protocol
    checksum  INTEGER NOT NULL,      -- the CRC-32 of jobs
    jobs      BLOB NOT NULL
) STRICT;

-- Consecutive jobs of one batch that are waiting, and have had the same history.
CREATE TABLE spans (
    first    INTEGER PRIMARY KEY,
    count    INTEGER NOT NULL,
    attempt  INTEGER NOT NULL,       -- the number of their next run
    failures INTEGER NOT NULL,
    losses   INTEGER NOT NULL
) STRICT;

-- Copies of the jobs that have failed for good, so that they keep no batch alive.
CREATE TABLE failures (
    first     INTEGER PRIMARY KEY,
    count     INTEGER NOT NULL,
    weight    INTEGER NOT NULL,
    run       INTEGER NOT NULL,
    position  INTEGER NOT NULL,
    delimiter INTEGER,
    checksum  INTEGER NOT NULL,
    attempt   INTEGER NOT NULL,      -- the number of their last run
    reason    TEXT NOT NULL,
    jobs      BLOB NOT NULL
) STRICT;
