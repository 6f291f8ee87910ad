//! Compares what was saved of a submission with what it had.

use std::ops::Range;

use crate::store::submissions::Submission;

/// A number of waiting jobs and a number of failed ones, so that `has_failed` is the index.
pub type Counts = [u64; 2];

#[derive(Default)]
pub struct Tally {
    /// The submission's row in the damaged file. Without one, it has no `stored` jobs.
    pub before: Submission,
    pub saved: Counts,
    /// Jobs that were saved as waiting because their spans are lost. They are part of `saved`.
    pub requeued: u64,
    /// Waiting jobs that were left out because they had been cancelled.
    pub cancelled: u64,
    pub results: u64,
    pub results_weight: u64,
    /// How many results the index of the results lists, and how many have a wrong checksum.
    pub listed_results: u64,
    pub bad_results: u64,
    /// The numbers and the highest position of the saved batches.
    pub numbers: Option<Range<u64>>,
    pub last_position: u64,
}

impl Tally {
    pub fn cover(&mut self, numbers: Range<u64>, last_position: u64) {
        let known = self.numbers.get_or_insert(numbers.clone());
        *known = known.start.min(numbers.start)..known.end.max(numbers.end);
        self.last_position = self.last_position.max(last_position);
    }

    /// How many jobs are missing, if there were this many. A requeued job stands for a missing
    /// waiting one, or else for a missing failed one.
    pub fn lost_jobs(&self, [waiting, failed]: Counts) -> Counts {
        let found = self.saved[0] + self.cancelled;
        let spare = found.saturating_sub(waiting);
        [waiting.saturating_sub(found), failed.saturating_sub(self.saved[1] + spare)]
    }

    /// If the index is damaged too, a weight that is too low shows that at least one is lost.
    pub fn lost_results(&self, is_index_whole: bool) -> u64 {
        let is_light = !is_index_whole && self.results_weight < self.before.results_weight;
        self.listed_results.saturating_sub(self.results).max(self.bad_results).max(is_light.into())
    }

    /// The submission's new row. `stored` stays, and `done` leaves out the jobs whose results are
    /// lost, so that `fanpipe spool results` notices what is missing.
    pub fn after(&self, lost_results: u64) -> Submission {
        let (before, [waiting, failed]) = (&self.before, self.saved);
        let numbers = self.numbers.clone().unwrap_or(before.first..before.next);
        let has_row = before.stored > 0;
        let had_spans = before.waiting + before.failed;
        let cancelled = before.cancelled + self.cancelled.min(before.waiting);
        let done = match has_row {
            true => {
                let undone = (waiting + failed).saturating_sub(had_spans);
                before.done.saturating_sub(undone + lost_results)
            }
            false => self.results.saturating_sub(failed),
        };
        Submission {
            first: if has_row { before.first } else { numbers.start },
            next: before.next.max(numbers.end),
            stored: if has_row { before.stored } else { waiting + failed + done + lost_results },
            waiting,
            failed,
            done,
            cancelled,
            damaged: 0,
            results_weight: self.results_weight,
            last_position: before.last_position.max(self.last_position),
            ..before.clone()
        }
    }
}
