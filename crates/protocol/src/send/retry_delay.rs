//! Jobs that have failed, and wait for the time of their next try.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use crate::{DoublingDelay, Jobs, Load};

/// The delay stops growing at this many times the first one.
const MOST_GROWTH: u32 = 64;

/// Up to this fraction is added to a delay, so that jobs which failed together do not all return
/// at the same moment.
const JITTER: f64 = 0.25;

/// Any longer delay could overflow the clock.
const LONGEST_FIRST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

#[derive(Default)]
pub(super) struct RetryDelay {
    delay: DoublingDelay,
    /// By the time at which they are due, and then by the order of their arrival.
    jobs: BTreeMap<(Instant, u64), Jobs>,
    arrivals: u64,
    load: Load,
}

impl RetryDelay {
    pub fn new(delay: Duration) -> Self {
        let first = delay.min(LONGEST_FIRST);
        Self { delay: DoublingDelay::new(first, first * MOST_GROWTH), ..Self::default() }
    }

    pub fn is_enabled(&self) -> bool {
        !self.delay.first.is_zero()
    }

    pub fn load(&self) -> Load {
        self.load
    }

    pub fn push(&mut self, jobs: Jobs, now: Instant) {
        self.load += jobs.batch.load();
        self.arrivals += 1;
        self.jobs.insert((now + self.delay_of(&jobs), self.arrivals), jobs);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.jobs.first_key_value().map(|(&(due, _), _)| due)
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<Jobs> {
        self.deadline().filter(|&due| due <= now).and_then(|_| self.pop())
    }

    pub fn pop(&mut self) -> Option<Jobs> {
        let (_, jobs) = self.jobs.pop_first()?;
        self.load -= jobs.batch.load();
        Some(jobs)
    }

    pub fn take_cancelled(&mut self, run: u64, before: u64) -> Vec<Jobs> {
        let cancelled: Vec<_> =
            self.jobs.values_mut().filter_map(|jobs| jobs.take_cancelled(run, before)).collect();
        self.jobs.retain(|_, jobs| !jobs.is_empty());
        cancelled.iter().for_each(|jobs| self.load -= jobs.batch.load());
        cancelled
    }

    /// The jitter comes from the job's id, so that a simulation can be repeated.
    fn delay_of(&self, jobs: &Jobs) -> Duration {
        let mut hasher = DefaultHasher::new();
        (jobs.id, jobs.history.failures).hash(&mut hasher);
        let fraction = hasher.finish() as f64 / u64::MAX as f64;
        let delay = self.delay.doubled(jobs.history.failures.saturating_sub(1));
        delay + delay.mul_f64(JITTER * fraction)
    }
}
