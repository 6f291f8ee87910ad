//! Reads the tables of `schema.sql`. A job's number in those tables becomes its ticket's index.

use anyhow::ensure;
use fanpipe_core::Standing;
use fanpipe_message::{Batch, History, JobId, Jobs, Layout, Span, Ticket};
use rusqlite::{Connection, OptionalExtension, Row};

use crate::error::Damaged;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Waiting = 0,
    Failed = 1,
}

/// The one row of the table `totals`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub next: u64,
    pub waiting: u64,
    pub failed: u64,
    pub weight: u64,
    pub producer: Option<(u64, Standing)>,
}

pub fn totals(sql: &Connection) -> rusqlite::Result<Totals> {
    sql.prepare_cached("SELECT * FROM totals")?.query_row([], |row| {
        let (next, waiting, failed, weight, id, standing): (_, _, _, _, Option<i64>, Option<u8>) =
            row.try_into()?;
        let standing = Standing::ALL.into_iter().find(|&known| Some(known as u8) == standing);
        let producer = id.map(i64::cast_unsigned).zip(standing);
        Ok(Totals { next, waiting, failed, weight, producer })
    })
}

/// Finds the first batch that has jobs in this state with a number of at least `from`, and returns
/// those jobs.
pub fn jobs(sql: &Connection, state: State, from: u64) -> anyhow::Result<Vec<Jobs>> {
    let mut spans = sql
        .prepare_cached("SELECT * FROM spans WHERE has_failed = ? AND first >= ? ORDER BY first")?;
    let mut spans = spans.query_map((state as u8, from), span)?;
    let Some(first) = spans.next().transpose()? else { return Ok(Vec::new()) };
    let mut rest = batch_of(sql, first.first)?;
    let end = rest.ticket.index + rest.len();

    let mut found = Vec::new();
    for span in [Ok(first)].into_iter().chain(spans) {
        let Span { first, count, history } = span?;
        if first >= end {
            break;
        }
        rest.take_first(first.checked_sub(rest.ticket.index).ok_or(Damaged(first))?);
        let jobs = rest.take_first(count).filter(|jobs| jobs.len() == count);
        found.push(Jobs { history, ..jobs.ok_or(Damaged(first))? });
    }
    Ok(found)
}

/// The commonest reasons for failure, and how many jobs each has.
pub fn reasons(sql: &Connection) -> rusqlite::Result<Vec<(String, u64)>> {
    let mut reasons = sql.prepare(
        "SELECT reason, sum(count) FROM spans WHERE has_failed = 1
         GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
    )?;
    reasons.query_map([], |row| row.try_into())?.collect()
}

pub fn span(row: &Row<'_>) -> rusqlite::Result<Span> {
    let (_, first, count, attempt, failures, losses): (bool, _, _, _, _, _) = row.try_into()?;
    Ok(Span { first, count, history: History { attempt, failures, losses, ..History::NEW } })
}

/// Reads the batch that holds the job with this number, and verifies its checksum.
fn batch_of(sql: &Connection, number: u64) -> anyhow::Result<Jobs> {
    let (first, count, _, run, position, delimiter, checksum, bytes) = sql
        .prepare_cached("SELECT * FROM batches WHERE first <= ? ORDER BY first DESC LIMIT 1")?
        .query_row([number], |row| {
            <(u64, u64, u64, i64, i64, Option<u8>, u32, Vec<u8>)>::try_from(row)
        })
        .optional()?
        .ok_or(Damaged(number))?;
    ensure!(number - first < count && crc32fast::hash(&bytes) == checksum, Damaged(number));
    let batch = Batch::parse(bytes.into(), delimiter.map_or(Layout::Framed, Layout::Delimited));
    let batch = batch.filter(|batch| batch.len() == count).ok_or(Damaged(number))?;
    let id = JobId { run: run.cast_unsigned(), position: position.cast_unsigned() };
    Ok(Jobs { ticket: Ticket { lane: 0, index: first }, ..Jobs::new(batch, id) })
}
