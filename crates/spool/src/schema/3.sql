-- Format version 3 adds tables and columns. SQLite rewrites no row for a new column, so the migration
-- takes no longer for a large spool.

-- Whether each frame of its jobs is one field of a table's row.
ALTER TABLE submissions ADD COLUMN has_fields INTEGER NOT NULL DEFAULT 0;

-- A large output is stored in pieces while its job runs. Each attempt's output has a random id.
CREATE TABLE pieces (
    output   INTEGER NOT NULL,
    stream   INTEGER NOT NULL,  -- 0 for stdout, 1 for stderr
    start    INTEGER NOT NULL,  -- how many bytes of the stream come before it
    checksum INTEGER NOT NULL,  -- the CRC-32 of those three, as 64 bits big-endian, then of bytes
    bytes    BLOB    NOT NULL,
    UNIQUE (output, stream, start)
) STRICT;

-- A result may begin with pieces, and its stdout and stderr then hold only what follows those. Its
-- weight includes them, and its checksum goes on with these three columns, big-endian.
ALTER TABLE results ADD COLUMN output INTEGER;
ALTER TABLE results ADD COLUMN stdout_in_pieces INTEGER;  -- a number of bytes
ALTER TABLE results ADD COLUMN stderr_in_pieces INTEGER;

-- The outputs that have pieces, but are part of no result. They are either still arriving, or have
-- been discarded and are deleted a few pieces at a time.
CREATE TABLE loose_outputs (
    id     INTEGER PRIMARY KEY,
    job    INTEGER,           -- the number of the job that is writing it; NULL once it is discarded
    weight INTEGER NOT NULL   -- what it adds to totals.weight; 0 once it is discarded
) STRICT;

-- 1 once its producer has stored all its input, and 0 until then. It is NULL if the sender of its jobs
-- never says so, and for the submissions of earlier formats.
ALTER TABLE submissions ADD COLUMN is_complete INTEGER;

-- Whether the running jobs should be ended too.
ALTER TABLE cancellations ADD COLUMN kills INTEGER NOT NULL DEFAULT 0;

-- The queue that its jobs are in.
ALTER TABLE submissions ADD COLUMN queue TEXT NOT NULL DEFAULT 'default';
CREATE INDEX waiting_in_queue ON submissions (queue, first) WHERE waiting > 0;

-- For each named queue, what the last two columns of totals are for the queue default.
CREATE TABLE queue_producers (
    queue    TEXT PRIMARY KEY,
    producer INTEGER NOT NULL,
    standing INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Copies of its submission's columns. Only a repair reads them, if that row is lost.
ALTER TABLE batches ADD COLUMN has_fields INTEGER;
ALTER TABLE batches ADD COLUMN queue TEXT;
