//! Tells the user what a repair has saved and what is lost.

use std::fmt;

use super::tally::Counts;
use crate::store::submissions::Id;
use crate::wording::counted;

#[derive(Default, PartialEq, Eq)]
pub struct Loss {
    pub jobs: Counts,
    /// Jobs that a device had set aside, which no longer records whether they had failed.
    pub set_aside: u64,
    pub results: u64,
}

#[derive(Default)]
pub struct RepairReport {
    /// Whether the damaged file has anything of a spool in it.
    pub has_found_rows: bool,
    pub saved: Counts,
    pub results: u64,
    pub lost: Loss,
    /// Each submission's run, name and share of `lost`.
    pub by_submission: Vec<(u64, String, Loss)>,
    /// Jobs that only the lock file knows of. They are not part of `lost`.
    pub newest: u64,
    pub requeued: u64,
    pub may_have_lost_more_jobs: bool,
    pub may_have_lost_more_results: bool,
    pub has_lost_submissions: bool,
    pub has_lost_changes: bool,
}

impl fmt::Display for Loss {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Jobs that were set aside count as waiting, because most of them were about to be dealt.
        describe(out, [self.jobs[0] + self.set_aside, self.jobs[1]], self.results)
    }
}

impl fmt::Display for RepairReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { lost, newest, requeued, .. } = self;
        write!(out, "saved ")?;
        describe(out, self.saved, self.results)?;
        writeln!(out, "\nlost {}", Loss { jobs: [lost.jobs[0] + newest, lost.jobs[1]], ..*lost })?;
        for (run, name, loss) in &self.by_submission {
            writeln!(out, "  submission {} {name:?} lost {loss}", Id(*run))?;
        }
        let notes: [(bool, &dyn fmt::Display); 6] = [
            (*newest > 0, &format!("the lost jobs include the {newest} stored last")),
            (self.may_have_lost_more_jobs, &"more jobs may be lost; their number cannot be known"),
            (
                self.may_have_lost_more_results,
                &"more results may be lost; their number cannot be known",
            ),
            (
                *requeued > 0,
                &format!(
                    "the state of {} is lost; such jobs are waiting, and any that had finished will run again",
                    counted(*requeued, "saved job")
                ),
            ),
            (self.has_lost_changes, &"recent changes may be lost, so finished jobs may run again"),
            (
                self.has_lost_submissions,
                &"some submissions have lost their name, their time and their counts of finished jobs",
            ),
        ];
        notes.iter().filter(|note| note.0).try_for_each(|(_, note)| writeln!(out, "{note}"))
    }
}

fn describe(out: &mut fmt::Formatter<'_>, [waiting, failed]: Counts, results: u64) -> fmt::Result {
    let (waiting, failed) = (counted(waiting, "waiting job"), counted(failed, "failed job"));
    write!(out, "{waiting}, {failed} and {}", counted(results, "result"))
}
