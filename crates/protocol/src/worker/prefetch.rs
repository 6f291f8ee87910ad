//! Decides how many jobs a worker fetches early, from the time that a job and a round trip take.
//!
//! A slot that waits 80 ms for the network after each 20 ms job works a fifth of the time. So a
//! worker keeps as many jobs on order as it finishes while the next ones are on their way.
//! With `--batch`, each batch counts as one job here.

use std::time::{Duration, Instant};

use super::punctuality::TOLERANCE;
use crate::{Outcome, Verdict};

/// Waking the threads of two or three tools takes about this long, even on one machine.
const LEAST_ROUND_TRIP: Duration = Duration::from_millis(1);

/// Nothing is fetched early for a job that takes this many round trips. The wait costs little then,
/// and an early job would be stuck for a long time.
const SLOW_JOB: u32 = 10;

/// Jobs are fetched for this many round trips, as the times vary.
const MARGIN: f64 = 1.5;

/// The jobs that end within this time are reported together, which costs every tool far less.
const REPORT_INTERVAL: Duration = Duration::from_millis(3);

/// Jobs that a program has been sent stay there, even if they turn out to be slow.
const LONGEST_STREAM: u64 = 256;

/// That does not hold for a program that gives jobs back, so its streams are meant to last this long.
/// Shorter ones shrink to single jobs on a busy machine, where each exchange takes milliseconds.
const RECALLABLE_STREAM_TIME: Duration = Duration::from_millis(10);
const LONGEST_RECALLABLE_STREAM: u64 = 4096;

/// A worker that fails this many jobs in a row may be broken, and should not hold more.
const MOST_FAILURES: u32 = 3;

/// How much later than expected a slot may become free before early jobs go back.
const SLACK: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Prefetch {
    /// The average of recent jobs, or `None` if they are no guide to the next ones.
    job_time: Option<Duration>,
    round_trip: Duration,
    failures_in_a_row: u32,
    last_progress: Option<Instant>,
    /// Whether the worker's programs give back the jobs that they have not started.
    pub can_recall: bool,
}

impl Prefetch {
    /// How many jobs may wait for one of `slots`, or be on their way.
    pub fn depth(&self, slots: u64) -> u64 {
        self.low_water(slots).saturating_add(self.jobs_in(self.report_interval(), slots) as u64)
    }

    /// More jobs must be asked for when only this many are left.
    pub fn low_water(&self, slots: u64) -> u64 {
        // The slots share what is left, so without this reserve their streams would halve each time.
        let reserve = if self.can_recall { RECALLABLE_STREAM_TIME } else { Duration::ZERO };
        (self.jobs_in(self.round_trip(), slots) * MARGIN + self.jobs_in(reserve, slots)).ceil()
            as u64
    }

    /// How many jobs a program is sent without waiting for their answers.
    pub fn stream_length(&self) -> u64 {
        let longest = if self.can_recall { LONGEST_RECALLABLE_STREAM } else { LONGEST_STREAM };
        (self.jobs_in(self.report_interval(), 1) as u64).clamp(1, longest)
    }

    /// A stream that takes this long has met slower jobs, which other slots should share.
    pub fn recall_after(&self) -> Option<Duration> {
        self.can_recall.then_some(2 * RECALLABLE_STREAM_TIME + SLACK)
    }

    pub fn set_round_trip(&mut self, round_trip: Duration) {
        self.round_trip = round_trip;
    }

    pub fn record_start(&mut self, now: Instant) {
        self.last_progress = Some(now);
    }

    pub fn record_end(&mut self, outcome: &Outcome, now: Instant) {
        self.last_progress = Some(now);
        if outcome.verdict == Verdict::Done {
            let time = outcome.detail.duration.max(Duration::from_micros(1));
            self.job_time = Some(self.job_time.map_or(time, |average| (average * 7 + time) / 8));
            self.failures_in_a_row = 0;
            // A paced job that had to wait for one like this would be late.
            self.job_time.take_if(|_| outcome.jobs.paced().is_some() && time > TOLERANCE);
        } else if outcome.verdict == Verdict::Returned {
            self.reset();
        } else {
            self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
            self.job_time.take_if(|_| self.failures_in_a_row >= MOST_FAILURES);
        }
    }

    /// Fetches nothing early until another job has succeeded.
    pub fn reset(&mut self) {
        self.job_time = None;
    }

    /// When early jobs go back, unless a job starts or ends first. Handing a job to another worker
    /// takes a round trip too, so it is worth waiting longer on a slow link.
    pub fn deadline(&self) -> Option<Instant> {
        let expected = self.quick_job_time().unwrap_or_default() + self.round_trip();
        self.last_progress.map(|time| time + 2 * expected + self.recall_after().unwrap_or(SLACK))
    }

    fn report_interval(&self) -> Duration {
        if self.can_recall { RECALLABLE_STREAM_TIME } else { REPORT_INTERVAL }
    }

    /// How many jobs the slots finish in this time, or 0 if jobs are too slow to fetch early.
    fn jobs_in(&self, time: Duration, slots: u64) -> f64 {
        self.quick_job_time().map_or(0.0, |job_time| slots as f64 * time.div_duration_f64(job_time))
    }

    fn quick_job_time(&self) -> Option<Duration> {
        self.job_time.filter(|&job_time| job_time < self.round_trip() * SLOW_JOB)
    }

    fn round_trip(&self) -> Duration {
        self.round_trip.max(LEAST_ROUND_TRIP)
    }
}
