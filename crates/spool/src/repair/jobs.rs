//! Saves the intact batches, together with the spans that say which of their jobs are left.

use std::ops::Range;

use fanpipe_protocol::{Batch, History, JobId, Layout, Span};
use rusqlite::{OptionalExtension, params_from_iter};

use super::draft::Draft;
use super::tables::{BATCHES, SPANS};
use super::tally::Counts;
use super::tree::Row;
use crate::store::rows::{self, end_of, part_of};
use crate::store::write;

/// No spool has had this many jobs, so a higher number is damaged.
const MAX_NUMBER: u64 = 1 << 48;

/// For the waiting and for the failed jobs, the numbers whose spans may have been lost.
type Doubts = [Vec<Range<u64>>; 2];

#[derive(Default)]
pub struct Findings {
    /// How many jobs the spool held, by the best evidence.
    pub expected: Counts,
    /// Whether that evidence is complete.
    pub is_count_known: bool,
    /// Whether any batch is bad or may be missing.
    pub has_lost_batch: bool,
    pub has_stale_span: bool,
}

/// Jobs with the reason why they have failed, or with `None` if they are waiting.
type SpanAndFailure = (Span, Option<String>);

impl Draft<'_> {
    /// `recorded` holds what other tables say about the number of jobs, the most trusted first.
    pub fn save_jobs(&mut self, recorded: &[Counts]) -> anyhow::Result<Findings> {
        // There can be a span for each job, so they wait on disk and not in memory.
        self.sql.execute_batch(
            "CREATE TABLE found (has_failed, first, count, attempt, failures, losses, reason,
                                 PRIMARY KEY (has_failed, first)) WITHOUT ROWID",
        )?;
        let mut findings = Findings::default();
        let (found, doubts) = self.find_spans(recorded, &mut findings)?;

        let mut matched = 0;
        let reading = self.file.read(&BATCHES, |row| {
            match verify(&row) {
                Some((first, batch)) if !self.has_any_of(first..first + batch.len())? => {
                    matched += self.save_batch(&row, first, &batch, &doubts)?;
                }
                _ => findings.has_lost_batch = true,
            }
            Ok(())
        })?;
        findings.has_lost_batch |= reading.has_gap || matched < found[0] + found[1];
        self.sql.execute_batch("DROP TABLE found")?;
        Ok(findings)
    }

    /// Fills the table `found`, and returns how many jobs its spans hold.
    fn find_spans(
        &self,
        recorded: &[Counts],
        findings: &mut Findings,
    ) -> anyhow::Result<(Counts, Doubts)> {
        let (mut found, mut keys_after_gaps) = (Counts::default(), Vec::new());
        let mut insert = self.sql.prepare("INSERT OR IGNORE INTO found VALUES (?,?,?,?,?,?,?)")?;
        let (mut follows_bad, mut has_bad) = (false, false);
        let reading = self.file.read(&SPANS, |row| {
            let is_history = (3..6).all(|column| row.get::<u32>(column).is_some());
            let (Some(state @ 0..2), Some(first), Some(count @ 1..), true) =
                (row.get::<usize>(0), row.get(1), row.get::<u64>(2), is_history)
            else {
                (follows_bad, has_bad) = (true, true);
                return Ok(());
            };
            if std::mem::take(&mut follows_bad) || row.follows_gap {
                keys_after_gaps.push((state, first));
            }
            if insert.execute(params_from_iter(&row.values))? > 0 {
                found[state] = found[state].saturating_add(count).min(MAX_NUMBER);
                findings.has_stale_span |= row.may_be_stale;
            }
            Ok(())
        })?;
        if reading.ends_in_gap || follows_bad {
            keys_after_gaps.push((1, MAX_NUMBER));
        }

        let is_whole = !(reading.has_gap || has_bad);
        let mut doubts = self.doubts_before(&keys_after_gaps)?;
        for state in 0..2 {
            let mut counts = recorded.iter().map(|counts| counts[state]);
            // Two sources that agree are right. Otherwise a recorded count is the better one.
            if counts.clone().any(|count| count == found[state]) {
                findings.expected[state] = found[state];
                doubts[state].clear();
                continue;
            }
            findings.expected[state] = counts.next().unwrap_or(found[state]);
            // A span has changed without a trace, and it could be any of them.
            if is_whole && findings.expected[state] > found[state] {
                doubts[state].push(0..MAX_NUMBER);
            }
        }
        findings.is_count_known = is_whole || !recorded.is_empty();
        Ok((found, doubts))
    }

    /// The lost spans lay between each of these keys and the last span that was found before it.
    fn doubts_before(&self, keys: &[(usize, u64)]) -> rusqlite::Result<Doubts> {
        let mut before = self.sql.prepare(
            "SELECT has_failed, first + count FROM found WHERE (has_failed, first) < (?, ?)
             ORDER BY has_failed DESC, first DESC LIMIT 1",
        )?;
        let mut doubts = Doubts::default();
        for &(state, end) in keys {
            let before = before.query_row((state, end), |row| row.try_into()).optional()?;
            match before.unwrap_or((0, 0)) {
                (its_state, start) if state == its_state => doubts[state].push(start..end),
                (_, start) => {
                    doubts[0].push(start..MAX_NUMBER);
                    doubts[1].push(0..end);
                }
            }
        }
        Ok(doubts)
    }

    /// Whether a batch with any of these numbers has been saved already.
    fn has_any_of(&self, numbers: Range<u64>) -> rusqlite::Result<bool> {
        let query = "SELECT first + count FROM batches WHERE first < ? ORDER BY first DESC LIMIT 1";
        let end = self.sql.prepare_cached(query)?.query_row([numbers.end], |row| row.get(0));
        Ok(end.optional()? > Some(numbers.start))
    }

    /// Saves the batch if any of its jobs is left. Returns how many jobs its found spans hold.
    fn save_batch(
        &mut self,
        row: &Row,
        first: u64,
        batch: &Batch,
        doubts: &Doubts,
    ) -> anyhow::Result<u64> {
        let id = JobId { run: row.number(3), position: row.number(4) };
        let (end, spans) = (first + batch.len(), self.spans_in(first..first + batch.len())?);
        // Every batch has a span, and no span goes beyond its batch.
        let has_wrong_spans = spans.is_empty() && !row.may_be_stale
            || spans.iter().any(|(span, _)| end_of(span) > end);
        let is_doubted = |number| doubts.iter().flatten().any(|doubt| doubt.contains(&number));

        let (mut cursor, mut matched, mut kept) = (first, 0, 0);
        for found in spans.into_iter().map(Some).chain([None]) {
            let start = found.as_ref().map_or(end, |(span, _)| span.first).max(cursor);
            if cursor < start && (has_wrong_spans || is_doubted(cursor)) {
                let span = Span { first: cursor, count: start - cursor, history: History::NEW };
                let count = self.save_span(id.run, &span, None)?;
                self.tally(id.run).requeued += count;
                kept += count;
            }
            if let Some((span, failure)) = found {
                cursor = end_of(&span).clamp(start, end);
                matched += cursor - start;
                kept +=
                    self.save_span(id.run, &part_of(&span, start..cursor), failure.as_deref())?;
            }
        }
        if kept > 0 {
            let (sql, submission) = (self.sql, &mut self.tally(id.run).before);
            // The submission's own row is lost. A batch of an earlier format has neither value.
            if submission.stored == 0 {
                submission.has_fields = row.get(8).unwrap_or_default();
                submission.queue =
                    row.get(9).and_then(|name: String| name.parse().ok()).unwrap_or_default();
            }
            write::batch(sql, first, id, batch, submission)?;
            self.weight += batch.load().bytes;
            let last_position = id.position.saturating_add(batch.len() - 1);
            self.tally(id.run).cover(first..end, last_position);
        }
        Ok(matched)
    }

    fn spans_in(&self, numbers: Range<u64>) -> rusqlite::Result<Vec<SpanAndFailure>> {
        let mut spans = self.sql.prepare_cached(
            "SELECT *, iif(has_failed, coalesce(reason, ''), NULL) AS failure FROM found
             WHERE has_failed IN (0, 1) AND first >= ? AND first < ?",
        )?;
        let decode = |row: &rusqlite::Row<'_>| Ok((rows::span(row)?, row.get("failure")?));
        let spans = spans.query_map((numbers.start, numbers.end), decode)?;
        let mut spans = spans.collect::<Result<Vec<_>, _>>()?;
        spans.sort_by_key(|(span, _)| span.first);
        Ok(spans)
    }

    /// Saves the span without the jobs that have been cancelled, and returns how many are left.
    fn save_span(&mut self, run: u64, span: &Span, failure: Option<&str>) -> rusqlite::Result<u64> {
        let (tally, end) = (self.tally(run), end_of(span));
        let cancelled_before = if failure.is_some() { 0 } else { tally.before.cancelled_before };
        let left = part_of(span, cancelled_before.clamp(span.first, end)..end);
        tally.cancelled += span.count - left.count;
        tally.saved[usize::from(failure.is_some())] += left.count;
        if left.count > 0 {
            write::span(self.sql, &left, failure)?;
        }
        Ok(left.count)
    }
}

/// Returns a row's first number and its jobs, if they are as they were stored.
fn verify(row: &Row) -> Option<(u64, Batch)> {
    let first = row.get(0).filter(|first| (1..MAX_NUMBER).contains(first))?;
    let jobs = row.blob(7).filter(|jobs| row.get(6) == Some(crc32fast::hash(jobs)))?;
    let layout = row.get::<Option<u8>>(5)?.map_or(Layout::Framed, Layout::Delimited);
    let batch = Batch::parse(jobs.to_vec().into(), layout)?;
    (!batch.is_empty() && row.get(1) == Some(batch.len())).then_some((first, batch))
}
