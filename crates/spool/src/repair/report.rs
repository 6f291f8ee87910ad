//! Tells the user what a repair has saved and what is lost.

use std::fmt;

use super::tally::Counts;
use crate::store::submissions::Id;

#[derive(Default, PartialEq, Eq)]
pub struct Loss {
    pub jobs: Counts,
    /// Jobs that a device had set aside, which no longer records whether they had failed.
    pub set_aside: u64,
    pub results: u64,
}

#[derive(Default)]
pub struct Report {
    /// Whether the damaged file has anything of a spool in it.
    pub has_found_rows: bool,
    pub saved: Counts,
    pub results: u64,
    pub lost: Loss,
    /// Each submission's run, name and share of `lost`.
    pub by_submission: Vec<(u64, String, Loss)>,
    /// Jobs that only the lock file knows of. They are not part of `lost`.
    pub newest: u64,
    pub revived: u64,
    pub may_have_lost_more_jobs: bool,
    pub may_have_lost_more_results: bool,
    pub has_lost_submissions: bool,
    pub has_lost_changes: bool,
}

impl fmt::Display for Loss {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Most damaged batches are met when they are about to be dealt.
        describe(out, [self.jobs[0] + self.set_aside, self.jobs[1]], self.results)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { lost, newest, revived, .. } = self;
        write!(out, "saved ")?;
        describe(out, self.saved, self.results)?;
        writeln!(out, "\nlost {}", Loss { jobs: [lost.jobs[0] + newest, lost.jobs[1]], ..*lost })?;
        for (run, name, loss) in &self.by_submission {
            writeln!(out, "  submission {} {name:?} lost {loss}", Id(*run))?;
        }
        let notes: [(bool, &dyn fmt::Display); 6] = [
            (*newest > 0, &format!("{newest} of the lost jobs are the ones that were stored last")),
            (self.may_have_lost_more_jobs, &"more jobs may be lost; their number cannot be known"),
            (
                self.may_have_lost_more_results,
                &"more results may be lost; their number cannot be known",
            ),
            (
                *revived > 0,
                &format!(
                    "the state of {revived} saved jobs is lost, so they are waiting; any that had finished will run again"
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
    write!(out, "{waiting} waiting jobs, {failed} failed jobs and {results} results")
}
