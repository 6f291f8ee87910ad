//! Keeps paced jobs from starting in a bunch. Their owner deals them at intervals, but they can pile
//! up wherever they wait: for a slot, in a device, on a link, or while this worker is stopped. So a
//! job starts only if it is on time. Any other goes back, and is dealt in a later interval.
//!
//! The owner's clock is not this worker's. A job's *lag* is the time here less the time in its stamp,
//! and means nothing by itself. A job is on time if it has about the same lag as those before it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::{Jobs, Stamp};

/// How far a job's lag may be from the usual one. A busy machine alone causes some milliseconds.
pub(super) const TOLERANCE: Duration = Duration::from_millis(40);

/// If every job has been late for this long, and the last two equally so, the way here has become
/// slower and their lag is the new usual one. A pile of jobs is handed back in far less time.
const PATIENCE: Duration = Duration::from_millis(500);

/// After this long, a job starts however the lag varies. Otherwise none might ever do so.
const LONGEST_REFUSAL: Duration = Duration::from_secs(5);

/// The usual lag follows the jobs by up to one part in this many of the time that passes. That is
/// faster than any two clocks drift apart.
const DRIFT: u32 = 100;

/// It knows the clocks of up to this many owners.
const MOST_OWNERS: usize = 1000;

#[derive(Default)]
pub(super) struct Punctuality {
    by_owner: BTreeMap<u64, Clock>,
}

/// What is known of one owner's clock.
struct Clock {
    /// A job that was stamped with `micros` would be exactly on time at `at`.
    micros: i128,
    at: Instant,
    /// If the latest job was late: since when all have been, and by how much that one was.
    late: Option<(Instant, i128)>,
}

impl Punctuality {
    /// Returns whether jobs that have just arrived may stay. All of a pile is seen here before any of
    /// it starts, which gives it away even if it holds an owner's first job.
    pub fn admits(&mut self, jobs: &Jobs, now: Instant) -> bool {
        jobs.paced().is_none_or(|stamp| !self.clock(stamp, now).reset_if_early(stamp, now))
    }

    /// Returns whether these jobs may start now.
    pub fn is_on_time(&mut self, jobs: &Jobs, now: Instant) -> bool {
        let Some(stamp) = jobs.paced() else { return true };
        let clock = self.clock(stamp, now);
        if clock.reset_if_early(stamp, now) {
            return false;
        }
        let lateness = clock.lateness(stamp, now);
        if lateness <= micros(TOLERANCE) {
            let drift = micros((now - clock.at) / DRIFT);
            *clock = Clock::set_by(stamp, now);
            clock.micros += lateness - lateness.clamp(-drift, drift);
            return true;
        }
        let (since, before) = clock.late.unwrap_or((now, lateness));
        let is_steady = (lateness - before).abs() <= micros(TOLERANCE);
        let is_accepted = now - since >= if is_steady { PATIENCE } else { LONGEST_REFUSAL };
        match is_accepted {
            true => *clock = Clock::set_by(stamp, now),
            false => clock.late = Some((since, lateness)),
        }
        is_accepted
    }

    fn clock(&mut self, stamp: Stamp, now: Instant) -> &mut Clock {
        if self.by_owner.len() >= MOST_OWNERS && !self.by_owner.contains_key(&stamp.owner) {
            self.by_owner.pop_first();
        }
        self.by_owner.entry(stamp.owner).or_insert_with(|| Clock::set_by(stamp, now))
    }
}

impl Clock {
    fn set_by(stamp: Stamp, now: Instant) -> Self {
        Self { micros: stamp.micros.into(), at: now, late: None }
    }

    /// Returns whether the job is early. That shows that the ones before it were late, and it may be
    /// from the same pile.
    fn reset_if_early(&mut self, stamp: Stamp, now: Instant) -> bool {
        let is_early = self.lateness(stamp, now) < -micros(TOLERANCE);
        if is_early {
            *self = Self::set_by(stamp, now);
        }
        is_early
    }

    /// By how many microseconds this stamp's lag is over the usual one.
    fn lateness(&self, stamp: Stamp, now: Instant) -> i128 {
        self.micros + micros(now - self.at) - i128::from(stamp.micros)
    }
}

fn micros(time: Duration) -> i128 {
    time.as_micros().cast_signed()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Batch, Extensions, JobId, Layout};

    fn job(stamped: Duration) -> Jobs {
        let batch = Batch::parse("job\n".into(), Layout::Delimited(b'\n')).unwrap();
        let stamp = Stamp { owner: 1, micros: stamped.as_micros() as u64 };
        Jobs { stamp, extensions: Extensions::PACED, ..Jobs::new(batch, JobId::first_of(1)) }
    }

    #[test]
    fn clocks_that_drift_apart_make_no_job_late_or_early() {
        for speed in [0.999, 1.001] {
            let (mut punctuality, start) = (Punctuality::default(), Instant::now());
            for stamped in (0..1000).map(Duration::from_secs) {
                let (job, now) = (job(stamped), start + stamped.mul_f64(speed));
                assert!(punctuality.admits(&job, now) && punctuality.is_on_time(&job, now));
            }
        }
    }

    #[test]
    fn a_lag_that_never_settles_does_not_hold_jobs_up_for_ever() {
        let (mut punctuality, start) = (Punctuality::default(), Instant::now());
        let is_late = |&number: &u32| {
            let stamped = Duration::from_secs(1) * number;
            !punctuality.is_on_time(&job(stamped), start + 2 * stamped)
        };
        assert_eq!(Vec::from_iter((0..5).filter(is_late)), [1, 2, 3]);
    }

    #[test]
    fn a_way_that_has_become_slower_is_soon_accepted() {
        let (mut punctuality, start) = (Punctuality::default(), Instant::now());
        let is_late = |&number: &u32| {
            let stamped = Duration::from_millis(100) * number;
            let lag = Duration::from_millis(if number < 10 { 0 } else { 300 });
            !punctuality.is_on_time(&job(stamped), start + stamped + lag)
        };
        assert_eq!(Vec::from_iter((0..50).filter(is_late)), [10, 11, 12, 13, 14]);
    }
}
