//! Says what keeps a submission from being a complete and successful run.

use super::IsWell;
use crate::store::Store;
use crate::store::rows::{self, State};
use crate::store::submissions::Submission;
use crate::wording::counted;

/// This many failed jobs are named at most.
const FAILURES_NAMED: usize = 20;

pub fn report(store: &Store, submission: &Submission) -> anyhow::Result<IsWell> {
    name_failed_jobs(store, submission.run)?;
    let (gaps, jobs) = (gaps(submission), counted(submission.stored, "job"));
    if !gaps.is_empty() {
        log::warn!("of its {jobs}, {}", gaps.join(", "));
    }
    if submission.is_incomplete() {
        log::warn!(
            "the submission is incomplete: its producer has stored {jobs}, and has not reached the end of its input"
        );
    }
    Ok(gaps.is_empty() && !submission.is_incomplete())
}

/// A job's own output seldom says which job it is, and one that was killed has none.
fn name_failed_jobs(store: &Store, run: u64) -> anyhow::Result<()> {
    let (sql, mut cursor, mut left) = (store.snapshot()?, 0, FAILURES_NAMED);
    while left > 0
        && let Some(failed) = rows::select(&sql, State::Failed, Some(run), cursor, left)?
    {
        cursor = failed.end();
        for jobs in failed.read(&sql)?.unwrap_or_default() {
            let reason = rows::reason_of(&sql, jobs.ticket.index)?;
            for (job, position) in jobs.batch.iter().zip(0..).take(left) {
                log::warn!("job {}, {job}, failed: {reason:?}", jobs.id.after(position).position);
                left -= 1;
            }
        }
    }
    Ok(())
}

/// The jobs that are not done or have no result, by cause.
fn gaps(submission: &Submission) -> Vec<String> {
    let &Submission { waiting, failed, cancelled, damaged, unkept, .. } = submission;
    [
        (waiting, "unfinished"),
        (failed, "failed"),
        (cancelled, "cancelled"),
        (damaged, "damaged"),
        (submission.removed(), "purged or lost"),
        (unkept, "done while the device had no --keep-results"),
    ]
    .into_iter()
    .filter(|&(count, _)| count > 0)
    .map(|(count, words)| format!("{count} {words}"))
    .collect()
}
