//! Runs a job with no other beside it, so that the loss of this worker can be blamed on it alone.
//!
//! A sender gives such a job to a worker that holds none of its own. So the job waits here only for
//! the jobs of other senders.

use std::time::{Duration, Instant};

use crate::{DoublingDelay, Jobs};

/// A job that has waited this long goes back, in case another worker is idle by now. The wait
/// doubles each time, or the jobs of other senders could refill the slots for ever.
const WAIT: DoublingDelay = DoublingDelay::new(Duration::from_millis(250), Duration::MAX);

#[derive(Default)]
pub(super) struct IsolatedJob {
    /// The job, and until when it waits for the running ones to end.
    waiting: Option<(Jobs, Instant)>,
    is_running: bool,
    times_returned: u32,
}

impl IsolatedJob {
    pub fn put(&mut self, job: Jobs, now: Instant) {
        self.waiting = Some((job, now + WAIT.doubled(self.times_returned)));
    }

    /// While one is waiting or running, no other job may start.
    pub fn is_present(&self) -> bool {
        self.waiting.is_some() || self.is_running
    }

    /// When the waiting job should go back.
    pub fn deadline(&self) -> Option<Instant> {
        self.waiting.as_ref().map(|&(_, until)| until)
    }

    /// Call it whenever no job is running.
    pub fn take_to_start(&mut self) -> Option<Jobs> {
        self.is_running = false;
        let (job, _) = self.waiting.take()?;
        *self = Self { is_running: true, ..Self::default() };
        Some(job)
    }

    pub fn take_to_return(&mut self) -> Option<Jobs> {
        let (job, _) = self.waiting.take()?;
        self.times_returned += 1;
        Some(job)
    }
}
