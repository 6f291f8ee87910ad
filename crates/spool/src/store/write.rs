//! Writes single rows of the tables `totals`, `batches` and `spans`. The caller keeps those tables
//! consistent with one another.

use fanpipe_protocol::{Batch, JobId, Layout, Span};
use rusqlite::{Connection, Params};

use super::rows::Totals;
use super::submissions::Submission;

pub fn totals(sql: &Connection, totals: Totals) -> rusqlite::Result<()> {
    let Totals { next, waiting, failed, weight, producer } = totals;
    let (id, state) = producer.map(|(id, state)| (id.cast_signed(), state as u8)).unzip();
    execute(
        sql,
        "UPDATE totals SET (next, waiting, failed, weight, producer, standing) = (?, ?, ?, ?, ?, ?)",
        (next, waiting, failed, weight, id, state),
    )
}

/// `first` and `id` are the number and the id of the batch's first job.
pub fn batch(
    sql: &Connection,
    first: u64,
    id: JobId,
    batch: &Batch,
    submission: &Submission,
) -> rusqlite::Result<()> {
    let delimiter = match batch.layout() {
        Layout::Delimited(delimiter) => Some(delimiter),
        Layout::Framed => None,
    };
    let (weight, bytes) = (batch.load().bytes, &batch.bytes()[..]);
    let (run, position) = (id.run.cast_signed(), id.position.cast_signed());
    let (count, checksum) = (batch.len(), crc32fast::hash(bytes));
    let (has_fields, queue) = (submission.has_fields, submission.queue.as_str());
    execute(
        sql,
        "INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (first, count, weight, run, position, delimiter, checksum, bytes, has_fields, queue),
    )
}

/// `failure` is the reason why the jobs have failed, or `None` if they are waiting.
pub fn span(sql: &Connection, span: &Span, failure: Option<&str>) -> rusqlite::Result<()> {
    let Span { first, count, history } = span;
    let (attempt, failures, losses) = (history.attempt, history.failures, history.losses);
    execute(
        sql,
        "INSERT INTO spans VALUES (?, ?, ?, ?, ?, ?, ?)",
        (failure.is_some(), first, count, attempt, failures, losses, failure),
    )
}

/// Runs a statement that returns no rows, and keeps it prepared for the next time.
pub fn execute(sql: &Connection, statement: &str, values: impl Params) -> rusqlite::Result<()> {
    sql.prepare_cached(statement)?.execute(values).map(drop)
}
