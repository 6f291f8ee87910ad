//! Measures how long it takes from granting credit until the job arrives.
//!
//! A relay passes credit on to the job's owner. So this covers every link on the way, and a worker
//! fetches enough for a far producer as well as for a far device.

use std::time::{Duration, Instant};

/// A longer wait is more likely a sender's stall than the network.
const LONGEST: Duration = Duration::from_millis(400);

#[derive(Default)]
pub(super) struct RoundTrip {
    /// How long the latest greeting took. It covers one link, and serves until there is a sample.
    greeting: Duration,
    average: Option<Duration>,
}

impl RoundTrip {
    pub fn get(&self) -> Duration {
        self.average.unwrap_or(self.greeting)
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

    /// The wait says nothing about the network if the sender has no job to send.
    pub fn cancel(&mut self) {
        self.awaited = None;
    }

    /// Returns the sample, if the awaited job is among the `seen` that have arrived in all.
    pub fn record_arrival(&mut self, seen: u64, now: Instant) -> Option<Duration> {
        self.awaited.take_if(|&mut (job, _)| job < seen).map(|(_, granted)| now - granted)
    }
}
