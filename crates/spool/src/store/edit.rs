//! Changes the jobs in a spool, and keeps the totals and the submissions in step with them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::{Range, RangeInclusive};

use fanpipe_protocol::{Extensions, Jobs, Load, Span};
use rusqlite::Connection;

use super::cancellations::Cancellation;
use super::pieces::{self, OutputId, Piece};
use super::results::{self, Output};
use super::rows::{self, Header, Selection, State, Totals, end_of, numbers_of, part_of};
use super::submissions::{self, Id, Submission};
use super::write::{self, execute};
use crate::wording::counted;

/// The step from one run's id to another. It changes the first digit, which users type.
const NEXT_RUN: u64 = 0x1111_1111_1111_1111;

/// How jobs stop waiting.
pub enum Ending {
    Done,
    Failed(String),
    Cancelled,
}

/// The changes of one write transaction.
///
/// The device and the commands work at the same time, so a job may be gone by the time that one of
/// them comes to change it. Such a change is left out.
pub struct Edit<'a> {
    pub sql: &'a Connection,
    pub totals: Totals,
    /// The submissions that have changed.
    submissions: HashMap<u64, Submission>,
}

impl<'a> Edit<'a> {
    pub fn begin(sql: &'a Connection) -> rusqlite::Result<Self> {
        Ok(Self { totals: rows::totals(sql)?, sql, submissions: HashMap::new() })
    }

    /// Writes the counts. The caller then commits.
    pub fn finish(self) -> rusqlite::Result<()> {
        write::totals(self.sql, self.totals)?;
        self.submissions.values().try_for_each(|submission| submission.save(self.sql))?;
        if self.submissions.values().any(Submission::is_empty) {
            submissions::forget_old(self.sql)?;
        }
        Ok(())
    }

    /// Adds new jobs at the end of the queue. `name` is that of their sender.
    pub fn add(&mut self, jobs: &Jobs, name: &str) -> anyhow::Result<()> {
        let mut jobs = jobs.clone();
        // A submission has one queue, but `--forward` can bring a run's jobs back in another. They
        // then form a submission of their own, of whose end no producer tells.
        while self.submission_named(jobs.id.run, name)?.is_outside(&jobs.place.queue) {
            jobs.id.run = jobs.id.run.wrapping_add(NEXT_RUN);
            jobs.extensions.remove(Extensions::COMPLETION);
        }
        let submission = self.submission_named(jobs.id.run, name)?;
        submission.stored += jobs.len();
        submission.has_fields = jobs.has_fields;
        if jobs.extensions.contains(Extensions::COMPLETION) {
            submission.is_complete.get_or_insert(false);
        }
        submission.queue = jobs.place.queue.clone();
        submission.last_position =
            submission.last_position.max(jobs.id.after(jobs.len() - 1).position);
        // After a crash, a producer sends again what was stored but not confirmed. Jobs that were
        // cancelled in between must not come back that way.
        let cancelled = match submission.cancelled_before {
            0 => 0,
            _ => submission.cancelled_position.saturating_add(1).saturating_sub(jobs.id.position),
        };
        if let Some(late) = jobs.take_first(cancelled) {
            submission.cancelled += late.len();
            log::warn!(
                "dropped {} from the cancelled part of submission {}",
                counted(late.len(), "job"),
                Id(late.id.run)
            );
        }
        if jobs.is_empty() { Ok(()) } else { self.enqueue(&jobs) }
    }

    /// Adds jobs that their submission has counted before at the end of the queue.
    pub fn enqueue(&mut self, jobs: &Jobs) -> anyhow::Result<()> {
        let (first, next) = (self.totals.next, self.totals.next + jobs.len());
        self.totals.next = next;
        self.submission(jobs.id.run)?.next = next;
        self.add_batch(first, jobs)?;
        write::span(self.sql, &Span { first, ..jobs.span() }, None)?;
        Ok(self.count(jobs.id.run, State::Waiting, |count| count + jobs.len())?)
    }

    /// Records that the producer has stored all its input, unless none of that has come here.
    pub fn complete(&mut self, run: u64) -> rusqlite::Result<()> {
        if submissions::get(self.sql, run)?.is_some() {
            self.submission(run)?.is_complete = Some(true);
        }
        Ok(())
    }

    /// Records a new history for these waiting jobs.
    pub fn update(&mut self, span: &Span) -> anyhow::Result<()> {
        for numbers in self.cut_waiting(numbers_of(span))? {
            write::span(self.sql, &part_of(span, numbers), None)?;
        }
        Ok(())
    }

    /// Stores a piece of the output of the job with this number, if that job is still waiting.
    pub fn add_piece(&mut self, job: u64, piece: &Piece) -> rusqlite::Result<()> {
        if pieces::is_awaited(self.sql, job)? {
            pieces::append(self.sql, job, piece)?;
            self.totals.weight += piece.bytes.len() as u64;
        }
        Ok(())
    }

    /// Gives up an output, if it is loose. Deleting its pieces is a separate step.
    pub fn discard(&mut self, output: OutputId) -> rusqlite::Result<()> {
        if self.unlist(output)? { pieces::discard(self.sql, output) } else { Ok(()) }
    }

    /// Ends these waiting jobs. `output` belongs to the first, and is `None` if the device does not
    /// keep results.
    pub fn settle(
        &mut self,
        span: &Span,
        ending: &Ending,
        output: Option<&Output>,
    ) -> anyhow::Result<()> {
        let parts = self.cut_waiting(numbers_of(span))?;
        let pieces = output.and_then(|output| output.pieces);
        let count: u64 = parts.iter().map(|part| part.end - part.start).sum();
        if count == 0 {
            return Ok(pieces.map_or(Ok(()), |pieces| self.discard(pieces.output))?);
        }
        let header = rows::header_of(self.sql, parts[0].start)?;
        let run = header.id.run;
        self.count(run, State::Waiting, |waiting| waiting.saturating_sub(count))?;
        match ending {
            Ending::Done => {
                let submission = self.submission(run)?;
                submission.done += count;
                submission.unkept += if output.is_none() { count } else { 0 };
            }
            Ending::Cancelled => self.submission(run)?.cancelled += count,
            Ending::Failed(reason) => {
                self.count(run, State::Failed, |failed| failed + count)?;
                for numbers in parts {
                    write::span(self.sql, &part_of(span, numbers), Some(reason))?;
                }
            }
        }
        if let Some(output) = output.filter(|output| output.weight() > 0) {
            pieces.map(|pieces| self.unlist(pieces.output)).transpose()?;
            let replaced = results::put(self.sql, header.id_of(span.first), output)?;
            self.count_results(run, |weight| weight.saturating_sub(replaced) + output.weight())?;
        }
        // A copy takes space for a moment, and a cancellation must work without any.
        if self.release_batch(&header)? == Some(State::Failed)
            && !matches!(ending, Ending::Cancelled)
        {
            self.copy_out_failed(&header)?;
        }
        Ok(())
    }

    /// Deletes these failed jobs, with their results.
    pub fn remove_failed(&mut self, failed: &Selection) -> anyhow::Result<()> {
        let (header, run) = (&failed.header, failed.header.id.run);
        for span in &failed.spans {
            let delete = "DELETE FROM spans WHERE has_failed = 1 AND first = ?";
            execute(self.sql, delete, [span.first])?;
            if self.submission(run)?.results_weight > 0 {
                let [first, last] = [span.first, end_of(span) - 1]
                    .map(|number| header.id_of(number).position.cast_signed());
                self.remove_results(run, first..=last, span.count as usize)?;
            }
        }
        self.count(run, State::Failed, |count| count.saturating_sub(failed.count()))?;
        self.release_batch(header)?;
        Ok(())
    }

    /// Deletes up to `limit` results, and returns their number and weight.
    pub fn remove_results(
        &mut self,
        run: u64,
        positions: RangeInclusive<i64>,
        limit: usize,
    ) -> rusqlite::Result<Load> {
        let removed = results::delete(self.sql, run, positions, limit)?;
        self.count_results(run, |weight| weight.saturating_sub(removed.bytes))?;
        Ok(removed)
    }

    /// Takes a batch with the wrong checksum out of the queue. Its row stays, without any span.
    pub fn set_aside(&mut self, header: &Header) -> anyhow::Result<()> {
        for state in [State::Waiting, State::Failed] {
            let spans = rows::spans(self.sql, state, header.first..header.end(), usize::MAX)?;
            let count: u64 = spans.iter().map(|span| span.count).sum();
            execute(
                self.sql,
                "DELETE FROM spans WHERE has_failed = ? AND first >= ? AND first < ?",
                (state as u8, header.first, header.end()),
            )?;
            self.count(header.id.run, state, |all| all.saturating_sub(count))?;
            self.submission(header.id.run)?.damaged += count;
        }
        Ok(())
    }

    /// Forbids the submission's present jobs to start. Deleting them is a separate step.
    pub fn cancel(&mut self, run: u64, kills: bool) -> rusqlite::Result<Cancellation> {
        let before = self.totals.next;
        let submission = self.submission(run)?;
        submission.cancelled_before = before;
        submission.cancelled_position = submission.last_position;
        Ok(Cancellation { id: fanpipe_os::random_id().cast_signed(), run, before, kills })
    }

    /// Deletes the batches that were set aside and takes the submission off the list, unless jobs
    /// have been added to it. Returns whether it did. Its row stays, to remember the cancellation.
    pub fn remove_submission(&mut self, run: u64) -> anyhow::Result<bool> {
        let submission = self.submission(run)?;
        if submission.waiting + submission.failed + submission.results_weight > 0 {
            return Ok(false);
        }
        (submission.stored, submission.done, submission.unkept) = (0, 0, 0);
        (submission.cancelled, submission.damaged) = (0, 0);
        let mut delete = self.sql.prepare("DELETE FROM batches WHERE run = ? RETURNING weight")?;
        for weight in delete.query_map([run.cast_signed()], |row| row.get(0))? {
            self.totals.weight = self.totals.weight.saturating_sub(weight?);
        }
        Ok(true)
    }

    /// Deletes the batch if no job is left in it. Otherwise it returns the state of some that are
    /// left, which is `Failed` only if none is waiting.
    fn release_batch(&mut self, header: &Header) -> rusqlite::Result<Option<State>> {
        let mut any = self.sql.prepare_cached(
            "SELECT 1 FROM spans WHERE has_failed = ? AND first >= ? AND first < ?",
        )?;
        for state in [State::Waiting, State::Failed] {
            if any.exists((state as u8, header.first, header.end()))? {
                return Ok(Some(state));
            }
        }
        self.remove_batch(header).map(|()| None)
    }

    /// Replaces the batch with copies of its failed jobs, if those are less than half of it. That
    /// way the copies take less space than the deletion frees, and a full disk can be emptied.
    fn copy_out_failed(&mut self, header: &Header) -> anyhow::Result<()> {
        let failed = rows::select(self.sql, State::Failed, None, header.first, usize::MAX)?;
        if let Some(failed) = failed.filter(|failed| 2 * failed.count() < header.count)
            && let Some(copies) = failed.read(self.sql)?
        {
            self.remove_batch(header)?;
            copies.iter().try_for_each(|jobs| self.add_batch(jobs.ticket.index, jobs))?;
        }
        Ok(())
    }

    /// Returns whether the output was loose.
    fn unlist(&mut self, output: OutputId) -> rusqlite::Result<bool> {
        let weight = pieces::unlist(self.sql, output)?;
        self.totals.weight = self.totals.weight.saturating_sub(weight.unwrap_or(0));
        Ok(weight.is_some())
    }

    fn add_batch(&mut self, first: u64, Jobs { batch, id, .. }: &Jobs) -> rusqlite::Result<()> {
        self.totals.weight += batch.load().bytes;
        write::batch(self.sql, first, *id, batch, self.submission(id.run)?)
    }

    fn remove_batch(&mut self, header: &Header) -> rusqlite::Result<()> {
        self.totals.weight = self.totals.weight.saturating_sub(header.weight);
        execute(self.sql, "DELETE FROM batches WHERE first = ?", [header.first])
    }

    /// Takes these jobs out of the spans that hold them, and leaves what lies on either side.
    /// Returns the numbers of those that it found.
    fn cut_waiting(&mut self, numbers: Range<u64>) -> rusqlite::Result<Vec<Range<u64>>> {
        // Most often they are one whole span, which is far quicker to find.
        let exact = "DELETE FROM spans WHERE has_failed = 0 AND first = ? AND first + count = ?";
        if self.sql.prepare_cached(exact)?.execute([numbers.start, numbers.end])? > 0 {
            return Ok(Vec::from([numbers]));
        }
        let mut found = Vec::new();
        for whole in rows::spans(self.sql, State::Waiting, numbers.clone(), usize::MAX)? {
            let delete = "DELETE FROM spans WHERE has_failed = 0 AND first = ?";
            execute(self.sql, delete, [whole.first])?;
            for side in [whole.first..numbers.start, numbers.end..end_of(&whole)] {
                if !side.is_empty() {
                    write::span(self.sql, &part_of(&whole, side), None)?;
                }
            }
            found.push(whole.first.max(numbers.start)..end_of(&whole).min(numbers.end));
        }
        Ok(found)
    }

    /// Changes the count of jobs in this state, in the totals and in the submission.
    fn count(&mut self, run: u64, state: State, new: impl Fn(u64) -> u64) -> rusqlite::Result<()> {
        let submission = self.submission(run)?;
        match state {
            State::Waiting => {
                submission.waiting = new(submission.waiting);
                self.totals.waiting = new(self.totals.waiting);
            }
            State::Failed => {
                submission.failed = new(submission.failed);
                self.totals.failed = new(self.totals.failed);
            }
        }
        Ok(())
    }

    fn count_results(&mut self, run: u64, new: impl Fn(u64) -> u64) -> rusqlite::Result<()> {
        let submission = self.submission(run)?;
        submission.results_weight = new(submission.results_weight);
        self.totals.weight = new(self.totals.weight);
        Ok(())
    }

    fn submission(&mut self, run: u64) -> rusqlite::Result<&mut Submission> {
        self.submission_named(run, "")
    }

    /// `name` is used only if the submission is new.
    fn submission_named(&mut self, run: u64, name: &str) -> rusqlite::Result<&mut Submission> {
        Ok(match self.submissions.entry(run) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(entry) => entry.insert(
                submissions::get(self.sql, run)?
                    .unwrap_or_else(|| Submission::new(run, name, self.totals.next)),
            ),
        })
    }
}
