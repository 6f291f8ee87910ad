//! The owner's half of `--interval`: it deals one job in each interval, stamped with the time.
//! The worker's half, in `worker/punctuality.rs`, hands back a job that would start long after that.

use std::time::{Duration, Instant};

use crate::{Extensions, Jobs, Outcome, Pace, Stamp, Ticket, Verdict};

pub(super) struct Pacer {
    pace: Pace,
    owner: u64,
    /// The stamps count from this time.
    origin: Instant,
    now: Instant,
    /// The job that was dealt last.
    latest: Option<Ticket>,
}

impl Pacer {
    pub fn new(interval: Duration, owner: u64, now: Instant) -> Option<Self> {
        Pace::new(interval, now).map(|pace| Self { pace, owner, origin: now, now, latest: None })
    }

    pub fn advance(&mut self, now: Instant) {
        self.now = now;
    }

    /// How many jobs may be dealt now.
    pub fn allowed(&self) -> u64 {
        self.pace.allowed(self.now)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.pace.deadline(self.now)
    }

    /// Counts one job as dealt now.
    pub fn stamp(&mut self, job: &mut Jobs) {
        self.pace.spend(self.now);
        self.latest = Some(job.ticket);
        let micros = (self.now - self.origin).as_micros() as u64;
        job.stamp = Stamp { owner: self.owner, micros };
        job.extensions |= Extensions::PACED;
    }

    /// If the latest job comes back unstarted, its interval is still free.
    pub fn record_outcome(&mut self, Outcome { jobs, verdict, .. }: &Outcome) {
        if self.latest.take_if(|latest| *latest == jobs.ticket).is_some()
            && *verdict == Verdict::Returned
        {
            self.pace.refund();
        }
    }
}
