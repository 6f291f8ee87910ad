//! Pauses a worker that cannot run jobs for a reason of its own, such as a lack of memory.

use std::time::{Duration, Instant};

use crate::DoublingDelay;

/// The pause doubles with each fault, until a job has run again.
const PAUSE: DoublingDelay = DoublingDelay::new(Duration::from_millis(50), Duration::from_secs(5));

/// The fault may be that too many jobs run at once, so fewer do for up to this long: half as many
/// at first, and one more after each job.
const FEWER_SLOTS_FOR: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Backoff {
    last_pause: Duration,
    paused_until: Option<Instant>,
    /// How many slots may be in use, and until when.
    limit: Option<(u64, Instant)>,
}

impl Backoff {
    /// Several slots may meet the same fault, so one during a pause changes nothing.
    pub fn record_fault(&mut self, running: u64, now: Instant) {
        if self.paused_until.is_none() {
            self.last_pause = PAUSE.after(self.last_pause);
            self.paused_until = Some(now + self.last_pause);
            self.limit = Some(((running / 2).max(1), now + FEWER_SLOTS_FOR));
        }
    }

    pub fn record_run(&mut self) {
        self.last_pause = Duration::ZERO;
        self.limit.iter_mut().for_each(|(most, _)| *most += 1);
    }

    pub fn advance(&mut self, now: Instant) {
        self.paused_until.take_if(|until| now >= *until);
        self.limit.take_if(|(_, until)| now >= *until);
    }

    pub fn is_paused(&self) -> bool {
        self.paused_until.is_some()
    }

    pub fn most_running(&self) -> u64 {
        self.limit.map_or(u64::MAX, |(most, _)| most)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.paused_until.or(self.limit.map(|(_, until)| until))
    }
}
