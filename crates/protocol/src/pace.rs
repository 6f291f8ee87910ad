//! Spaces events in time, for `--interval`.

use std::time::{Duration, Instant};

/// A sleep may end up to this late, and the next interval is shortened to make up for it. A longer
/// delay is not made up, so that no burst follows it.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// Any longer interval could overflow the clock.
const LONGEST_INTERVAL: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Allows one event in each interval.
#[derive(Clone, Copy)]
pub struct Pace {
    interval: Duration,
    due: Instant,
}

impl Pace {
    /// The first event is allowed at once. An interval of zero needs no pace.
    pub fn new(interval: Duration, now: Instant) -> Option<Self> {
        (!interval.is_zero()).then(|| Self { interval: interval.min(LONGEST_INTERVAL), due: now })
    }

    /// How many events may happen now. Only an interval that is shorter than a sleep gives several.
    pub fn allowed(&self, now: Instant) -> u64 {
        let overdue = now.checked_duration_since(self.due);
        overdue.map_or(0, |time| {
            (time.min(TIMER_SLACK).as_nanos() / self.interval.as_nanos()) as u64 + 1
        })
    }

    /// When the next event is allowed, if that is after `now`.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        Some(self.due).filter(|&due| due > now)
    }

    /// Counts one event.
    pub fn spend(&mut self, now: Instant) {
        self.due = self.due.max(now - TIMER_SLACK) + self.interval;
    }

    /// The latest event has not happened after all.
    pub(crate) fn refund(&mut self) {
        self.due -= self.interval;
    }
}
