//! Lets a reliable worker fetch a few jobs early, while its jobs are quicker than the fetching.
//!
//! A slot that waits for the network after each 1 ms job stands idle half of the time.

use std::time::{Duration, Instant};

use fanpipe_message::{Outcome, Verdict};

/// A job is quick if it succeeds within this time.
const QUICK: Duration = Duration::from_millis(10);

/// Each slot earns one early job for so many quick ones in a row, up to a limit.
const STREAK_PER_JOB: u64 = 4;
const MOST_PER_SLOT: u64 = 8;

/// Early jobs go back when no slot has come free for this long.
const PATIENCE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Lookahead {
    streak: u64,
    last_movement: Option<Instant>,
}

impl Lookahead {
    /// How many jobs may wait for one of `slots`.
    pub fn depth(&self, slots: u64) -> u64 {
        (self.streak / STREAK_PER_JOB).min(slots.saturating_mul(MOST_PER_SLOT))
    }

    pub fn note_movement(&mut self, now: Instant) {
        self.last_movement = Some(now);
    }

    pub fn note_end(&mut self, outcome: &Outcome) {
        self.streak = if was_quick(outcome) { self.streak + 1 } else { 0 };
    }

    /// When it gives up, unless a job starts or ends first.
    pub fn deadline(&self) -> Option<Instant> {
        self.last_movement.map(|time| time + PATIENCE)
    }

    /// Whether the waiting jobs should go back now.
    pub fn gives_up(&mut self, now: Instant) -> bool {
        let is_overdue = self.deadline().is_none_or(|deadline| now >= deadline);
        if is_overdue {
            *self = Self::default();
        }
        is_overdue
    }
}

pub fn was_quick(outcome: &Outcome) -> bool {
    outcome.verdict == Verdict::Done && outcome.detail.duration < QUICK
}
