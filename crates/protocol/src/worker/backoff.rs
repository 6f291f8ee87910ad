//! Pauses a worker that cannot run jobs for a reason of its own, such as a lack of memory.

use std::time::{Duration, Instant};

/// The pause doubles with each fault, until a job has run again.
const FIRST: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Backoff {
    last_pause: Duration,
    until: Option<Instant>,
}

impl Backoff {
    /// Several slots may meet the same fault, so one during a pause does not lengthen it.
    pub fn record_fault(&mut self, now: Instant) {
        if self.until.is_none() {
            self.last_pause = (self.last_pause * 2).clamp(FIRST, LONGEST);
            self.until = Some(now + self.last_pause);
        }
    }

    pub fn advance(&mut self, now: Instant) {
        self.until.take_if(|until| now >= *until);
    }

    /// When the pause ends, if there is one.
    pub fn deadline(&self) -> Option<Instant> {
        self.until
    }
}
