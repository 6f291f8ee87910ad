//! Measures how long it takes from granting credit until the job arrives.
//!
//! A relay passes credit on to the job's owner. So this covers every link on the way, and a worker
//! fetches enough for a far producer as well as for a far device.

use std::time::{Duration, Instant};

/// A longer wait is more likely a sender's stall than the network.
const LONGEST: Duration = Duration::from_millis(400);

/// While the first sample is awaited, the estimate is raised this often.
const STEP: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct RoundTrip {
    /// How long the latest greeting took. It covers one link, and serves until there is a sample.
    greeting: Duration,
    /// When the credit for the first sample was granted, and how long ago that is in whole steps.
    first_wait: Option<(Instant, Duration)>,
    average: Option<Duration>,
}

impl RoundTrip {
    pub fn get(&self) -> Duration {
        let waited = self.first_wait.map_or(Duration::ZERO, |(_, waited)| waited);
        self.average.unwrap_or(self.greeting.max(waited))
    }

    /// A round trip takes at least as long as a job has been awaited. A worker that asks for more
    /// during its first wait does not have to sit through a second one.
    pub fn record_wait(&mut self, since: Option<Instant>, now: Instant) {
        self.first_wait = since.filter(|_| self.average.is_none()).map(|since| {
            let steps = (now - since).min(LONGEST).div_duration_f64(STEP) as u32;
            (since, STEP * steps)
        });
    }

    /// When `record_wait` would next raise the estimate.
    pub fn deadline(&self) -> Option<Instant> {
        let (since, waited) = self.first_wait.filter(|&(_, waited)| waited < LONGEST)?;
        Some(since + waited + STEP)
    }

    pub fn record_greeting(&mut self, time: Duration) {
        self.greeting = time.min(LONGEST);
    }

    pub fn record(&mut self, sample: Duration) {
        let sample = sample.min(LONGEST);
        self.average = Some(self.average.map_or(sample, |average| (average * 3 + sample) / 4));
    }
}

/// Times one job at a time from one sender.
#[derive(Default)]
pub(super) struct Probe {
    /// The number of a job, and when the sender was first allowed to send it.
    awaited: Option<(u64, Instant)>,
}

impl Probe {
    /// The sender was allowed `before` jobs in all, and is now allowed `after`.
    pub fn record_grant(&mut self, before: u64, after: u64, now: Instant) {
        self.awaited = self.awaited.or(Some((before, now))).filter(|&(job, _)| job < after);
    }

    pub fn awaited_since(&self) -> Option<Instant> {
        self.awaited.map(|(_, granted)| granted)
    }

    /// The wait says nothing about the network if the sender has no job to send.
    pub fn cancel(&mut self) {
        self.awaited = None;
    }

    /// Returns the sample, if the awaited job is among the `seen` that have arrived in all.
    pub fn record_arrival(&mut self, seen: u64, now: Instant) -> Option<Duration> {
        self.awaited.take_if(|&mut (job, _)| job < seen).map(|(_, granted)| now - granted)
    }
}
