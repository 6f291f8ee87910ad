//! Fills a new database with all that is intact in the damaged one.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use fanpipe_protocol::{JobId, Stream};
use rusqlite::Connection;

use super::draft::{DamagedFile, Draft};
use super::jobs::Findings;
use super::pages::{Pages, Use};
use super::report::{Loss, RepairReport};
use super::tables::{PIECES, RESULT_KEYS, RESULTS, SUBMISSIONS, TOTALS};
use super::tally::{Counts, Tally};
use super::tree::Reading;
use crate::error::is_transient;
use crate::store::edit::Edit;
use crate::store::pieces::{Piece, Pieces};
use crate::store::results::{self, Output};
use crate::store::rows::{self, Totals};
use crate::store::submissions::Submission;
use crate::store::{database, lock, unsaved, write};

/// Writes a new spool to `path`. `version` is that of the damaged one, if its header is intact.
pub fn rebuild(
    pages: &Pages,
    version: Option<i64>,
    folder: &Path,
    path: &Path,
) -> anyhow::Result<RepairReport> {
    let sql = Connection::open(path)?;
    // A file that is left unfinished is thrown away, so it needs no journal.
    sql.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF")?;
    database::create_version_1(&sql)?;
    sql.execute_batch("BEGIN")?;
    database::upgrade(&sql)?;

    let file = DamagedFile { pages, new: &sql };
    let has_submissions = match pages.use_of(file.root_of(&SUBMISSIONS)?)? {
        Use::Root => true,
        Use::Unknown => version != Some(1),
        _ => version >= Some(2),
    };
    if version.is_none_or(|version| version >= 3) {
        save_pieces(file)?;
    }
    let draft = Draft { file, sql: &sql, weight: 0, tallies: BTreeMap::new() };
    let mut report = draft.save_all(has_submissions, lock::last_synced(folder))?;
    sql.execute_batch(
        "DELETE FROM pieces WHERE output NOT IN (SELECT output FROM results WHERE output IS NOT NULL);
         DELETE FROM loose_outputs",
    )?;
    if folder.join(unsaved::FILE).exists() {
        add_unsaved_outcomes(&sql, folder, &mut report)?;
    }
    let totals = rows::totals(&sql)?;
    report.saved = [totals.waiting, totals.failed];
    report.results = sql.query_row("SELECT count(*) FROM results", [], |row| row.get(0))?;

    sql.execute_batch("COMMIT; PRAGMA journal_mode = WAL")?;
    sql.close().map_err(|(_, error)| error)?;
    Ok(report)
}

/// Saves every intact piece. Those that turn out to be part of no result are deleted afterwards.
fn save_pieces(file: DamagedFile<'_>) -> anyhow::Result<Reading> {
    file.read(&PIECES, |row| {
        let Some(&stream) = row.get(1).and_then(|stream: usize| Stream::BOTH.get(stream)) else {
            return Ok(());
        };
        let bytes = Bytes::copy_from_slice(row.blob(4).unwrap_or_default());
        let piece =
            Piece { output: row.number(0).cast_signed(), stream, start: row.number(2), bytes };
        if row.get(3) == Some(piece.checksum()) {
            piece.save(file.new)?;
        }
        Ok(())
    })
}

fn add_unsaved_outcomes(
    sql: &Connection,
    folder: &Path,
    report: &mut RepairReport,
) -> anyhow::Result<()> {
    let mut edit = Edit::begin(sql)?;
    let added = unsaved::for_each(folder, |(span, ending, output)| {
        edit.settle(&span, &ending, output.as_ref())
    });
    match added {
        Err(error) if is_transient(&error) => return Err(error),
        // That file may be damaged too. The jobs that it no longer names just run again.
        added => report.has_lost_changes |= added.is_err(),
    }
    Ok(edit.finish()?)
}

impl Draft<'_> {
    fn save_all(mut self, has_submissions: bool, last_synced: u64) -> anyhow::Result<RepairReport> {
        let mut report = RepairReport::default();
        let mut totals = None;
        self.file.read(&TOTALS, |row| {
            totals.get_or_insert(row);
            Ok(())
        })?;
        let mut recorded = Vec::from_iter(totals.iter().map(|row| [row.number(1), row.number(2)]));
        let mut is_next_known = totals.is_some();
        if has_submissions {
            report.has_lost_submissions = self.read_submissions()?.has_gap;
            if !report.has_lost_submissions {
                recorded.push(self.sum(|tally| [tally.before.waiting, tally.before.failed]));
                is_next_known = true;
            }
        }
        let findings = self.save_jobs(&recorded)?;
        let is_index_whole = !has_submissions || self.save_results(&mut report)?;
        self.count_losses(&findings, is_index_whole, &mut report);

        let mut next = totals.as_ref().map_or(1, |row| row.number(0));
        for tally in self.tallies.values() {
            let submission = tally.after(tally.lost_results(is_index_whole));
            // A deleted submission has no jobs, and its row only remembers the cancellation.
            if submission.stored > 0 || submission.cancelled_before > 0 {
                submission.save(self.sql)?;
            }
            self.weight += submission.results_weight;
            // A number below `cancelled_before` would cancel the job that gets it.
            next = next.max(submission.next).max(submission.cancelled_before);
        }
        if is_next_known {
            report.newest = last_synced.saturating_sub(next);
        }
        report.has_found_rows = totals.is_some() || !self.tallies.is_empty();
        report.has_lost_changes =
            report.newest > 0 || self.file.pages.wal.has_bad_frame || findings.has_stale_span;

        let [waiting, failed] = self.sum(|tally| tally.saved);
        let producer = totals.and_then(|row| rows::producer(row.get(4), row.get(5)));
        let (next, weight) = (next.max(last_synced), self.weight);
        write::totals(self.sql, Totals { next, waiting, failed, weight, producer })?;
        Ok(report)
    }

    fn read_submissions(&mut self) -> anyhow::Result<Reading> {
        self.file.read(&SUBMISSIONS, |row| {
            let found = Submission::from_values(self.sql, &row.values)?;
            let before = &mut self.tally(found.run).before;
            if before.next == 0 {
                *before = found;
            }
            Ok(())
        })
    }

    /// Returns whether the index of the results is whole, so that the lost ones can be counted.
    fn save_results(&mut self, report: &mut RepairReport) -> anyhow::Result<bool> {
        let rows = self.file.read(&RESULTS, |row| {
            let id = JobId { run: row.number(0), position: row.number(1) };
            let [stdout, stderr] =
                [4, 5].map(|column| Bytes::copy_from_slice(row.blob(column).unwrap_or_default()));
            let pieces = Pieces::from_columns(row.get(6), [row.get(7), row.get(8)]);
            let output = Output { pieces, stdout, stderr };
            if row.get(3) != Some(output.checksum(id))
                || !pieces.map_or(Ok(true), |pieces| pieces.are_intact(self.sql))?
            {
                // The run itself may be what is wrong, so it does not make a new submission.
                self.tallies.entry(id.run).and_modify(|tally| tally.bad_results += 1);
            } else if !row.may_be_stale || self.tallies.contains_key(&id.run) {
                let replaced = results::put(self.sql, id, &output)?;
                let tally = self.tally(id.run);
                tally.results += u64::from(replaced == 0);
                tally.results_weight = tally.results_weight + output.weight() - replaced;
            }
            Ok(())
        })?;
        let keys = self.file.read(&RESULT_KEYS, |row| {
            if !row.may_be_stale {
                self.tallies.entry(row.number(0)).and_modify(|tally| tally.listed_results += 1);
            }
            Ok(())
        })?;
        report.may_have_lost_more_results = rows.has_gap && keys.has_gap;
        Ok(!keys.has_gap)
    }

    fn count_losses(&self, findings: &Findings, is_index_whole: bool, report: &mut RepairReport) {
        let [requeued, cancelled] = self.sum(|tally| [tally.requeued, tally.cancelled]);
        let all = Tally { saved: self.sum(|tally| tally.saved), cancelled, ..Tally::default() };
        report.requeued = requeued;
        if findings.has_lost_batch {
            report.lost.jobs = all.lost_jobs(findings.expected);
            // Requeued jobs that were in fact done hide as many lost ones.
            report.may_have_lost_more_jobs = !findings.is_count_known || requeued > 0;
        }
        for tally @ Tally { before, .. } in self.tallies.values() {
            let jobs = match report.lost.jobs {
                [0, 0] => [0, 0],
                _ => tally.lost_jobs([before.waiting, before.failed]),
            };
            let results = tally.lost_results(is_index_whole);
            let loss = Loss { jobs, set_aside: before.damaged, results };
            report.lost.set_aside += loss.set_aside;
            report.lost.results += loss.results;
            if loss != Loss::default() {
                report.by_submission.push((before.run, before.name.clone(), loss));
            }
        }
    }

    fn sum(&self, counts: impl Fn(&Tally) -> Counts) -> Counts {
        let add = |[a, b]: Counts, [c, d]: Counts| [a.saturating_add(c), b.saturating_add(d)];
        self.tallies.values().map(counts).fold([0, 0], add)
    }
}
