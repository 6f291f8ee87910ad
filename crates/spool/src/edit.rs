//! Changes the tables of `schema.sql`, and keeps the table `totals` in step with them.

use fanpipe_message::{Jobs, Layout, Span};
use rusqlite::{OptionalExtension, Params, Row, Transaction};

use crate::error::Damaged;
use crate::rows::{self, State, Totals};

/// One write transaction.
pub struct Edit<'a> {
    sql: Transaction<'a>,
    pub totals: Totals,
}

impl<'a> Edit<'a> {
    pub fn begin(sql: Transaction<'a>) -> rusqlite::Result<Self> {
        Ok(Self { totals: rows::totals(&sql)?, sql })
    }

    pub fn commit(self) -> rusqlite::Result<()> {
        let Totals { next, waiting, failed, weight, producer } = self.totals;
        let (id, standing) =
            producer.map(|(id, standing)| (id.cast_signed(), standing as u8)).unzip();
        self.run(
            "UPDATE totals SET (next, waiting, failed, weight, producer, standing) = (?, ?, ?, ?, ?, ?)",
            (next, waiting, failed, weight, id, standing),
        )?;
        self.sql.commit()
    }

    /// Adds the jobs at the end of the queue.
    pub fn add(&mut self, jobs: &Jobs) -> anyhow::Result<()> {
        let first = self.totals.next;
        self.totals.next += jobs.len();
        self.add_batch(first, jobs)?;
        self.add_span(&Span { first, ..jobs.span() }, None)
    }

    /// Records a new history for these waiting jobs.
    pub fn update(&mut self, span: &Span) -> anyhow::Result<()> {
        self.cut_waiting(span)?;
        self.add_span(span, None)
    }

    /// Removes these waiting jobs as delivered or, if there is a `failure`, marks them as failed.
    pub fn settle(&mut self, span: &Span, failure: Option<&str>) -> anyhow::Result<()> {
        self.cut_waiting(span)?;
        if failure.is_some() {
            self.add_span(span, failure)?;
        }
        self.release_batch(span.first)
    }

    /// Removes and returns the failed jobs of the oldest batch that has any. Jobs from number `end`
    /// on stay.
    pub fn take_failed(&mut self, end: u64) -> anyhow::Result<Vec<Jobs>> {
        let mut failed = rows::jobs(&self.sql, State::Failed, 0)?;
        failed.retain(|jobs| jobs.ticket.index < end);
        for jobs in &failed {
            self.run("DELETE FROM spans WHERE has_failed = 1 AND first = ?", [jobs.ticket.index])?;
            self.totals.failed = self.totals.failed.saturating_sub(jobs.len());
        }
        failed.first().map_or(Ok(()), |jobs| self.release_batch(jobs.ticket.index))?;
        Ok(failed)
    }

    /// Deletes the batch that holds this job, once none of its jobs is waiting. Its failed jobs are
    /// first copied into batches of their own. If half or more have failed, the batch stays
    /// instead. That way the copies take less space than the deletion frees, and a full disk can be
    /// emptied.
    fn release_batch(&mut self, number: u64) -> anyhow::Result<()> {
        let (first, count, weight): (u64, u64, u64) = self.one_row(
            "SELECT first, count, weight FROM batches WHERE first <= ? ORDER BY first DESC LIMIT 1",
            number,
            |row| row.try_into(),
        )?;
        let spans = "FROM spans WHERE has_failed = ? AND first >= ? AND first < ?";
        let ask = |query: String, state: State| -> rusqlite::Result<u64> {
            let values = (state as u8, first, first + count);
            self.sql.prepare_cached(&query)?.query_row(values, |row| row.get(0))
        };
        if ask(format!("SELECT EXISTS (SELECT * {spans})"), State::Waiting)? > 0 {
            return Ok(());
        }
        let failed = match ask(format!("SELECT coalesce(sum(count), 0) {spans}"), State::Failed)? {
            0 => Vec::new(),
            failed if 2 * failed >= count => return Ok(()),
            _ => rows::jobs(&self.sql, State::Failed, first)?,
        };
        self.run("DELETE FROM batches WHERE first = ?", [first])?;
        self.totals.weight = self.totals.weight.saturating_sub(weight);
        failed.iter().try_for_each(|jobs| self.add_batch(jobs.ticket.index, jobs))
    }

    fn add_batch(&mut self, first: u64, Jobs { batch, id, .. }: &Jobs) -> anyhow::Result<()> {
        let delimiter = match batch.layout() {
            Layout::Delimited(delimiter) => Some(delimiter),
            Layout::Framed => None,
        };
        let (weight, bytes) = (batch.load().bytes, &batch.bytes()[..]);
        let (run, position) = (id.run.cast_signed(), id.position.cast_signed());
        self.run(
            "INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (first, batch.len(), weight, run, position, delimiter, crc32fast::hash(bytes), bytes),
        )?;
        self.totals.weight += weight;
        Ok(())
    }

    fn add_span(&mut self, span: &Span, failure: Option<&str>) -> anyhow::Result<()> {
        let Span { first, count, history } = span;
        if *count > 0 {
            self.run(
                "INSERT INTO spans VALUES (?, ?, ?, ?, ?, ?, ?)",
                (
                    failure.is_some(),
                    first,
                    count,
                    history.attempt,
                    history.failures,
                    history.losses,
                    failure,
                ),
            )?;
            *if failure.is_some() { &mut self.totals.failed } else { &mut self.totals.waiting } +=
                count;
        }
        Ok(())
    }

    /// Takes these jobs out of the span that holds them, and leaves what lies on either side.
    fn cut_waiting(&mut self, &Span { first, count, .. }: &Span) -> anyhow::Result<()> {
        let whole = self.one_row(
            "SELECT * FROM spans WHERE has_failed = 0 AND first <= ? ORDER BY first DESC LIMIT 1",
            first,
            rows::span,
        )?;
        let after = (whole.first + whole.count).checked_sub(first + count).ok_or(Damaged(first))?;
        self.run("DELETE FROM spans WHERE has_failed = 0 AND first = ?", [whole.first])?;
        self.totals.waiting = self.totals.waiting.saturating_sub(whole.count);
        self.add_span(&Span { count: first - whole.first, ..whole.clone() }, None)?;
        self.add_span(&Span { first: first + count, count: after, ..whole }, None)
    }

    /// Runs a query for the job with this number. A missing row means that the spool is damaged.
    fn one_row<T>(
        &self,
        query: &str,
        number: u64,
        read: fn(&Row<'_>) -> rusqlite::Result<T>,
    ) -> anyhow::Result<T> {
        let row = self.sql.prepare_cached(query)?.query_row([number], read).optional()?;
        Ok(row.ok_or(Damaged(number))?)
    }

    fn run(&self, statement: &str, values: impl Params) -> rusqlite::Result<usize> {
        self.sql.prepare_cached(statement)?.execute(values)
    }
}
