//! Reads the tables `totals`, `batches` and `spans`. A job's number in those tables becomes its
//! ticket's index.

use std::ops::Range;

use fanpipe_protocol::{Batch, History, JobId, Jobs, Layout, ProducerState, Span, Ticket};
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
    pub producer: Option<(u64, ProducerState)>,
}

/// A row of the table `batches`, without its jobs.
#[derive(Clone, Copy)]
pub struct Header {
    pub first: u64,
    pub count: u64,
    pub weight: u64,
    pub id: JobId,
}

/// Some jobs of one batch, which are all in the same state.
pub struct Selection {
    pub header: Header,
    /// In order, and never empty.
    pub spans: Vec<Span>,
}

pub fn totals(sql: &Connection) -> rusqlite::Result<Totals> {
    sql.prepare_cached("SELECT * FROM totals")?.query_row([], |row| {
        let (next, waiting, failed, weight, id, state) = row.try_into()?;
        Ok(Totals { next, waiting, failed, weight, producer: producer(id, state) })
    })
}

/// Decodes the last two columns of `totals`.
pub fn producer(id: Option<i64>, state: Option<u8>) -> Option<(u64, ProducerState)> {
    let state = ProducerState::ALL.into_iter().find(|&known| Some(known as u8) == state);
    id.map(i64::cast_unsigned).zip(state)
}

/// Finds the first batch that has jobs in this state with a number of at least `from`, and selects
/// up to `limit` spans of them. With a `run`, it looks only at that submission.
pub fn select(
    sql: &Connection,
    state: State,
    run: Option<u64>,
    mut from: u64,
    limit: usize,
) -> anyhow::Result<Option<Selection>> {
    while let Some(span) = span_from(sql, state, from)? {
        let first = span.first.max(from);
        let header = header_of(sql, first)?;
        let Some(run) = run.filter(|&run| run != header.id.run) else {
            let mut spans = match end_of(&span) == header.end() {
                true => vec![span],
                false => spans(sql, state, first..header.end(), limit)?,
            };
            if let Some(span) = spans.first_mut() {
                (span.first, span.count) = (first, end_of(span) - first);
            }
            return Ok(Some(Selection { header, spans }));
        };
        let next = sql
            .prepare_cached("SELECT first FROM batches WHERE run = ? AND first > ? ORDER BY first")?
            .query_row((run.cast_signed(), first), |row| row.get(0));
        let Some(next) = next.optional()? else { break };
        from = next;
    }
    Ok(None)
}

/// Up to `limit` whole spans that have jobs with these numbers.
pub fn spans(
    sql: &Connection,
    state: State,
    numbers: Range<u64>,
    limit: usize,
) -> rusqlite::Result<Vec<Span>> {
    let mut spans = sql.prepare_cached(
        "SELECT * FROM spans WHERE has_failed = ?1 AND first + count > ?2 AND first < ?3 AND first >=
             coalesce((SELECT max(first) FROM spans WHERE has_failed = ?1 AND first <= ?2), ?2)
         ORDER BY first",
    )?;
    spans.query_map((state as u8, numbers.start, numbers.end), span)?.take(limit).collect()
}

/// The first span that has a job with a number of at least `from`.
fn span_from(sql: &Connection, state: State, from: u64) -> rusqlite::Result<Option<Span>> {
    // Most often one starts just there, which is far quicker to find.
    let mut exact = sql.prepare_cached("SELECT * FROM spans WHERE has_failed = ? AND first = ?")?;
    match exact.query_row((state as u8, from), span).optional()? {
        None => Ok(spans(sql, state, from..i64::MAX as u64, 1)?.pop()),
        found => Ok(found),
    }
}

/// The batch that holds the job with this number.
pub fn header_of(sql: &Connection, number: u64) -> anyhow::Result<Header> {
    let mut header = sql.prepare_cached(
        "SELECT first, count, weight, run, position FROM batches
         WHERE first <= ? ORDER BY first DESC LIMIT 1",
    )?;
    let header = header.query_row([number], |row| {
        let (first, count, weight, run, position): (_, _, _, i64, i64) = row.try_into()?;
        let id = JobId { run: run.cast_unsigned(), position: position.cast_unsigned() };
        Ok(Header { first, count, weight, id })
    });
    Ok(header.optional()?.filter(|header| number < header.end()).ok_or(Damaged::From(number))?)
}

/// The commonest reasons for failure, and how many jobs each has.
pub fn reasons(sql: &Connection) -> rusqlite::Result<Vec<(String, u64)>> {
    let mut reasons = sql.prepare(
        "SELECT reason, sum(count) FROM spans WHERE has_failed = 1
         GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
    )?;
    reasons.query_map([], |row| row.try_into())?.collect()
}

/// Why the span that starts with this job has failed.
pub fn reason_of(sql: &Connection, first: u64) -> rusqlite::Result<String> {
    sql.prepare_cached("SELECT reason FROM spans WHERE has_failed = 1 AND first = ?")?
        .query_row([first], |row| row.get(0))
}

/// The number after that of the span's last job.
pub fn end_of(span: &Span) -> u64 {
    span.first + span.count
}

pub fn numbers_of(span: &Span) -> Range<u64> {
    span.first..end_of(span)
}

/// The jobs with these numbers, with the history of `span`.
pub fn part_of(span: &Span, numbers: Range<u64>) -> Span {
    Span { first: numbers.start, count: numbers.end - numbers.start, ..span.clone() }
}

impl Header {
    /// The number after that of its last job.
    pub fn end(&self) -> u64 {
        self.first + self.count
    }

    pub fn id_of(&self, number: u64) -> JobId {
        self.id.after(number - self.first)
    }
}

impl Selection {
    /// The number after that of its last job.
    pub fn end(&self) -> u64 {
        self.spans.last().map_or(self.header.end(), end_of)
    }

    pub fn count(&self) -> u64 {
        self.spans.iter().map(|span| span.count).sum()
    }

    /// Reads the jobs, or returns `None` if their batch has the wrong checksum.
    pub fn read(&self, sql: &Connection) -> anyhow::Result<Option<Vec<Jobs>>> {
        let Header { first, count, id, .. } = self.header;
        let (delimiter, checksum, bytes): (Option<u8>, u32, Vec<u8>) = sql
            .prepare_cached("SELECT delimiter, checksum, jobs FROM batches WHERE first = ?")?
            .query_row([first], |row| row.try_into())?;
        if crc32fast::hash(&bytes) != checksum {
            return Ok(None);
        }
        let batch = Batch::parse(bytes.into(), delimiter.map_or(Layout::Framed, Layout::Delimited));
        let batch = batch.filter(|batch| batch.len() == count).ok_or(Damaged::From(first))?;
        let mut rest = Jobs { ticket: Ticket { lane: 0, index: first }, ..Jobs::new(batch, id) };

        let cut = |span: &Span| {
            rest.take_first(span.first.checked_sub(rest.ticket.index)?);
            let jobs = rest.take_first(span.count).filter(|jobs| jobs.len() == span.count)?;
            Some(Jobs { history: span.history.clone(), ..jobs })
        };
        let jobs: Option<Vec<Jobs>> = self.spans.iter().map(cut).collect();
        Ok(Some(jobs.ok_or(Damaged::From(first))?))
    }
}

/// Decodes a row of the table `spans`, apart from its state and its reason.
pub fn span(row: &Row<'_>) -> rusqlite::Result<Span> {
    let (_, first, count, attempt, failures, losses): (bool, _, _, _, _, _) = row.try_into()?;
    Ok(Span { first, count, history: History { attempt, failures, losses, ..History::NEW } })
}
