//! Lets a worker fetch a few jobs early, while its jobs take less time than fetching them does.
//!
//! A slot that waits for the network after each 1 ms job stands idle half of the time.

use std::time::{Duration, Instant};

use fanpipe_message::{Outcome, Verdict};

/// A job is quick if it succeeds within this time.
const QUICK: Duration = Duration::from_millis(10);

/// One more job is fetched early for every so many quick ones in a row, up to a limit.
const STREAK_PER_JOB: u64 = 4;
const MOST_PER_SLOT: u64 = 8;

/// Early jobs go back when no job has started or ended for this long.
const RETURN_AFTER: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Prefetch {
    streak: u64,
    last_progress: Option<Instant>,
}

impl Prefetch {
    /// How many jobs may wait for one of `slots`.
    pub fn depth(&self, slots: u64) -> u64 {
        (self.streak / STREAK_PER_JOB).min(slots.saturating_mul(MOST_PER_SLOT))
    }

    pub fn record_start(&mut self, now: Instant) {
        self.last_progress = Some(now);
    }

    /// Returns whether the job was quick.
    pub fn record_end(&mut self, outcome: &Outcome, now: Instant) -> bool {
        let was_quick = outcome.verdict == Verdict::Done && outcome.detail.duration < QUICK;
        self.streak = if was_quick { self.streak + 1 } else { 0 };
        self.last_progress = Some(now);
        was_quick
    }

    /// When early jobs go back, unless a job starts or ends first.
    pub fn deadline(&self) -> Option<Instant> {
        self.last_progress.map(|time| time + RETURN_AFTER)
    }
}
