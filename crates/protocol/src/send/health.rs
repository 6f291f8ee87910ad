//! Slows down a worker that fails every job at once, so that it cannot fail the whole queue.

use std::time::{Duration, Instant};

use crate::DoublingDelay;

/// A worker is unhealthy after this many quick failures in a row.
const UNHEALTHY_AFTER: u32 = 3;

/// A failure is quick if the job ran for less than this.
const QUICK_FAILURE: Duration = Duration::from_secs(1);

/// An unhealthy worker gets no job for a while after each failure, twice as long each time.
const BACKOFF: DoublingDelay =
    DoublingDelay::new(Duration::from_millis(50), Duration::from_secs(5));

/// What a receiver's outcomes have been since its last success.
#[derive(Default)]
pub(super) struct Health {
    failures: u32,
    quick_failures: u32,
    backoff_until: Option<Instant>,
}

impl Health {
    pub fn record_success(&mut self) {
        *self = Self::default();
    }

    /// A job has failed on its first attempt. One that fails again says little about the receiver.
    pub fn record_first_failure(&mut self) {
        self.failures = self.failures.saturating_add(1);
    }

    /// For a worker only. A device may have healthy workers, and so never backs off.
    pub fn record_run_time_of_failure(&mut self, ran_for: Duration, now: Instant) {
        if ran_for < QUICK_FAILURE {
            self.quick_failures = self.quick_failures.saturating_add(1);
            if let Some(doublings) = self.quick_failures.checked_sub(UNHEALTHY_AFTER) {
                self.backoff_until = Some(now + BACKOFF.doubled(doublings));
            }
        }
    }

    pub fn is_healthy(&self) -> bool {
        self.quick_failures < UNHEALTHY_AFTER
    }

    pub fn has_succeeded_lately(&self) -> bool {
        self.failures < UNHEALTHY_AFTER
    }

    pub fn backoff_until(&self) -> Option<Instant> {
        self.backoff_until
    }

    pub fn end_backoff(&mut self) {
        self.backoff_until = None;
    }
}
