//! What is done to the tables of `schema.sql`. A job's number there is its ticket's index.

use std::path::Path;

use anyhow::ensure;
use fanpipe_message::{Batch, History, JobId, Jobs, Layout, Span, Ticket};
use rusqlite::{Connection, OptionalExtension, Row, Transaction, TransactionBehavior, params};

use crate::database::{Damaged, Database, explain};

/// What `batches` and `failures` have in common, as `read_jobs` expects it.
const JOBS: &str = "first, count, run, position, delimiter, checksum, jobs";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Totals {
    next: u64,
    pub waiting: u64,
    pub failed: u64,
    pub weight: u64,
    pub last_producer: Option<u64>,
}

/// An open spool.
pub struct Store {
    pub(crate) database: Database,
    pub(crate) max_weight: u64,
}

impl Store {
    /// Opens the spool in `folder` for a device, and keeps other devices out.
    pub fn claim(folder: &Path, max_weight: u64) -> anyhow::Result<Self> {
        let open = || {
            let store = Self { database: Database::claim(folder, max_weight)?, max_weight };
            // The device should not start on a spool whose first jobs it cannot read.
            store.totals()?;
            store.load(&mut 0)?;
            Ok(store)
        };
        open().map_err(|error| explain(error, folder))
    }

    pub(crate) fn visit(folder: &Path) -> anyhow::Result<Self> {
        Ok(Self { database: Database::visit(folder)?, max_weight: u64::MAX })
    }

    pub(crate) fn totals(&self) -> rusqlite::Result<Totals> {
        read_totals(&self.database.connection)
    }

    /// Makes all of the edits or none. They survive a kill, and if `synced`, a power cut too.
    pub(crate) fn edit<T>(
        &mut self,
        synced: bool,
        edits: impl FnOnce(&mut Edit<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let connection = &mut self.database.connection;
        connection.pragma_update(None, "synchronous", if synced { "FULL" } else { "NORMAL" })?;
        let sql = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut edit = Edit { totals: read_totals(&sql)?, sql };
        let result = edits(&mut edit)?;
        let Totals { next, waiting, failed, weight, last_producer } = edit.totals;
        edit.run(
            "UPDATE totals SET (next, waiting, failed, weight, last_producer) = (?, ?, ?, ?, ?)",
            params![next, waiting, failed, weight, last_producer.map(u64::cast_signed)],
        )?;
        edit.sql.commit()?;
        Ok(result)
    }

    /// The waiting jobs of the first batch from `cursor` on, which then moves past that batch.
    pub(crate) fn load(&self, cursor: &mut u64) -> anyhow::Result<Vec<Jobs>> {
        let sql = &self.database.connection;
        let mut next = sql.prepare_cached(&format!(
            "SELECT {JOBS} FROM batches WHERE first >= ? ORDER BY first LIMIT 1"
        ))?;
        let Some(mut rest) = next.query_and_then([*cursor], read_jobs)?.next().transpose()? else {
            return Ok(Vec::new());
        };
        let end = rest.ticket.index + rest.len();
        let mut spans = sql.prepare_cached("SELECT * FROM spans WHERE first >= ? AND first < ?")?;
        let mut waiting = Vec::new();
        for span in spans.query_map([rest.ticket.index, end], read_span)? {
            let Span { first, count, history } = span?;
            rest.take_first(first.checked_sub(rest.ticket.index).ok_or(Damaged(first))?);
            let jobs = rest.take_first(count).filter(|jobs| jobs.len() == count);
            waiting.push(Jobs { history, ..jobs.ok_or(Damaged(first))? });
        }
        ensure!(!waiting.is_empty(), Damaged(rest.ticket.index));
        *cursor = end;
        Ok(waiting)
    }

    pub(crate) fn for_each_failure(
        &self,
        mut visit: impl FnMut(Jobs) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let query = format!("SELECT {JOBS} FROM failures ORDER BY first");
        let mut failures = self.database.connection.prepare(&query)?;
        failures.query_and_then([], read_jobs)?.try_for_each(|jobs| visit(jobs?))
    }

    /// The commonest reasons for failure, and how many jobs each has.
    pub(crate) fn reasons(&self) -> rusqlite::Result<Vec<(String, u64)>> {
        let query =
            "SELECT reason, sum(count) FROM failures GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10";
        let mut reasons = self.database.connection.prepare(query)?;
        reasons.query_map([], |row| row.try_into())?.collect()
    }
}

pub(crate) struct Edit<'a> {
    sql: Transaction<'a>,
    pub totals: Totals,
}

impl Edit<'_> {
    pub fn add(&mut self, jobs: &Jobs) -> anyhow::Result<()> {
        let (first, count, weight) = (self.totals.next, jobs.len(), jobs.batch.load().bytes);
        let (run, position, delimiter, checksum, bytes) = columns_of(jobs);
        self.run(
            "INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![first, count, weight, run, position, delimiter, checksum, bytes],
        )?;
        self.totals.next += count;
        self.totals.weight += weight;
        self.add_span(&Span { first, count, history: jobs.history.clone() })
    }

    /// Notes a new history for these waiting jobs.
    pub fn update(&mut self, span: &Span) -> anyhow::Result<()> {
        self.cut_span(span.first, span.count)?;
        self.add_span(span)
    }

    pub fn remove(&mut self, first: u64, count: u64) -> anyhow::Result<()> {
        self.cut_span(first, count)?;
        let spent: Option<u64> = (self.sql)
            .prepare_cached(
                "DELETE FROM batches AS batch
                 WHERE first = (SELECT max(first) FROM batches WHERE first <= ?)
                   AND NOT EXISTS (SELECT * FROM spans
                                   WHERE first >= batch.first AND first < batch.first + batch.count)
                 RETURNING weight",
            )?
            .query_row([first], |row| row.get(0))
            .optional()?;
        self.totals.weight = self.totals.weight.saturating_sub(spent.unwrap_or(0));
        Ok(())
    }

    pub fn fail(&mut self, jobs: &Jobs, reason: &str) -> anyhow::Result<()> {
        let (first, count, weight) = (jobs.ticket.index, jobs.len(), jobs.batch.load().bytes);
        let (run, position, delimiter, checksum, bytes) = columns_of(jobs);
        let attempt = jobs.history.attempt;
        self.run(
            "INSERT INTO failures VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                first, count, weight, run, position, delimiter, checksum, attempt, reason, bytes
            ],
        )?;
        self.totals.failed += count;
        self.totals.weight += weight;
        self.remove(first, count)
    }

    /// Removes the oldest failure among the jobs that are numbered below `end`. Its jobs come with
    /// the history for a fresh start.
    pub fn take_failure(&mut self, end: u64) -> anyhow::Result<Option<Jobs>> {
        let mut delete = self.sql.prepare_cached(&format!(
            "DELETE FROM failures WHERE first = (SELECT min(first) FROM failures) AND first < ?
             RETURNING {JOBS}, attempt"
        ))?;
        let read = |row: &Row<'_>| {
            let attempt = row.get::<_, u32>("attempt")?.saturating_add(1);
            anyhow::Ok(Jobs { history: History { attempt, ..History::NEW }, ..read_jobs(row)? })
        };
        let jobs = delete.query_and_then([end], read)?.next().transpose()?;
        let load = jobs.as_ref().map(|jobs| jobs.batch.load()).unwrap_or_default();
        self.totals.failed = self.totals.failed.saturating_sub(load.messages);
        self.totals.weight = self.totals.weight.saturating_sub(load.bytes);
        Ok(jobs)
    }

    fn add_span(&mut self, Span { first, count, history }: &Span) -> anyhow::Result<()> {
        if *count > 0 {
            self.run(
                "INSERT INTO spans VALUES (?, ?, ?, ?, ?)",
                params![first, count, history.attempt, history.failures, history.losses],
            )?;
            self.totals.waiting += count;
        }
        Ok(())
    }

    /// Takes these jobs out of the span that holds them, and leaves what lies on either side.
    fn cut_span(&mut self, first: u64, count: u64) -> anyhow::Result<()> {
        let whole = (self.sql)
            .prepare_cached(
                "DELETE FROM spans WHERE first = (SELECT max(first) FROM spans WHERE first <= ?)
                 RETURNING *",
            )?
            .query_row([first], read_span)
            .optional()?
            .ok_or(Damaged(first))?;
        self.totals.waiting = self.totals.waiting.saturating_sub(whole.count);
        let after = (whole.first + whole.count).checked_sub(first + count).ok_or(Damaged(first))?;
        self.add_span(&Span { count: first - whole.first, ..whole.clone() })?;
        self.add_span(&Span { first: first + count, count: after, ..whole })
    }

    fn run(&self, statement: &str, values: impl rusqlite::Params) -> rusqlite::Result<usize> {
        self.sql.prepare_cached(statement)?.execute(values)
    }
}

impl Totals {
    /// Every job so far is numbered below this.
    pub fn end(&self) -> u64 {
        self.next
    }
}

fn read_totals(sql: &Connection) -> rusqlite::Result<Totals> {
    sql.prepare_cached("SELECT * FROM totals")?.query_row([], |row| {
        let (next, waiting, failed, weight, producer): (_, _, _, _, Option<i64>) =
            row.try_into()?;
        Ok(Totals {
            next,
            waiting,
            failed,
            weight,
            last_producer: producer.map(i64::cast_unsigned),
        })
    })
}

fn read_span(row: &Row<'_>) -> rusqlite::Result<Span> {
    let (first, count, attempt, failures, losses) = row.try_into()?;
    Ok(Span { first, count, history: History { attempt, failures, losses, ..History::NEW } })
}

/// The run, position, delimiter, checksum and bytes. SQLite's integers are signed.
fn columns_of(Jobs { batch, id, .. }: &Jobs) -> (i64, i64, Option<u8>, u32, &[u8]) {
    let delimiter = match batch.layout() {
        Layout::Delimited(delimiter) => Some(delimiter),
        Layout::Framed => None,
    };
    let bytes = batch.bytes();
    (id.run.cast_signed(), id.position.cast_signed(), delimiter, crc32fast::hash(bytes), bytes)
}

fn read_jobs(row: &Row<'_>) -> anyhow::Result<Jobs> {
    let (first, count, run, position, delimiter, checksum, bytes) =
        <(u64, u64, i64, i64, Option<u8>, u32, Vec<u8>)>::try_from(row)?;
    ensure!(crc32fast::hash(&bytes) == checksum, Damaged(first));
    let batch = Batch::parse(bytes.into(), delimiter.map_or(Layout::Framed, Layout::Delimited));
    let batch = batch.filter(|batch| batch.len() == count).ok_or(Damaged(first))?;
    let id = JobId { run: run.cast_unsigned(), position: position.cast_unsigned() };
    Ok(Jobs { ticket: Ticket { lane: 0, index: first }, ..Jobs::new(batch, id) })
}
