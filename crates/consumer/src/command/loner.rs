//! A job that has lost a worker runs with no company, so that the next loss can be blamed on it.

use std::time::{Duration, Instant};

use fanpipe_message::Jobs;

/// A job that has waited this long goes back, in case another worker is idle by now. The patience
/// doubles each time, or other senders could refill the slots for ever.
const FIRST_PATIENCE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Loner {
    /// The job, and until when it waits for the running ones to end.
    waiting: Option<(Jobs, Instant)>,
    is_running: bool,
    times_returned: u32,
}

impl Loner {
    pub fn put(&mut self, job: Jobs, now: Instant) {
        let patience = FIRST_PATIENCE * 2u32.saturating_pow(self.times_returned);
        self.waiting = Some((job, now + patience));
    }

    /// While it is, no other job may start.
    pub fn is_here(&self) -> bool {
        self.waiting.is_some() || self.is_running
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.waiting.as_ref().map(|&(_, until)| until)
    }

    pub fn start(&mut self) -> Option<Jobs> {
        let (job, _) = self.waiting.take()?;
        *self = Self { is_running: true, ..Self::default() };
        Some(job)
    }

    pub fn note_end(&mut self) {
        self.is_running = false;
    }

    pub fn give_back(&mut self) -> Option<Jobs> {
        let (job, _) = self.waiting.take()?;
        self.times_returned += 1;
        Some(job)
    }
}
