//! What a sender knows of one receiver.

use std::time::Instant;

use fanpipe_message::{Jobs, Outcome, Verdict};

use super::credit::Credit;
use super::health::Health;
use super::in_flight::InFlight;
use crate::sessions::Departure;
use crate::{Crew, Fault, Hello, Range, Report, Role};

pub(super) struct Receiver {
    pub peer: Hello,
    pub crew: Crew,
    pub credit: Credit,
    pub health: Health,
    pub in_flight: InFlight,
    /// Whether the receiver believes that we have a backlog; `None` if that is uncertain.
    pub expects_backlog: Option<bool>,
    holds_isolated_job: bool,
}

impl Receiver {
    pub fn new(peer: Hello) -> Self {
        let workers = if peer.role == Role::Device { Vec::new() } else { vec![peer.id] };
        Self {
            peer,
            crew: Crew { workers, hands_off: false },
            credit: Credit::default(),
            health: Health::default(),
            in_flight: InFlight::default(),
            expects_backlog: Some(false),
            holds_isolated_job: false,
        }
    }

    pub fn has_workers(&self) -> bool {
        !self.crew.workers.is_empty()
    }

    /// Whether it may be sent a job now.
    pub fn is_free(&self) -> bool {
        self.has_workers()
            && !self.holds_isolated_job
            && self.health.backoff_until().is_none()
            && !self.credit.available().is_spent()
    }

    pub fn record_sent(&mut self, jobs: Jobs) {
        self.holds_isolated_job |= jobs.history.runs_alone() && self.is_worker();
        self.credit.spend(jobs.batch.load());
        self.in_flight.push(jobs);
    }

    /// Passes the report's outcomes to `on_outcome`, up to the first that is faulty.
    pub fn handle_report(
        &mut self,
        report: Report,
        now: Instant,
        mut on_outcome: impl FnMut(Outcome),
    ) -> Result<(), Fault> {
        self.credit.replace(report.seen, report.credit)?;
        for Range { mut first, mut count, verdict, detail } in report.outcomes {
            match verdict {
                // A receiver that returns jobs assumes that we want to send them again.
                Verdict::Returned => self.expects_backlog = None,
                Verdict::Done => self.health.record_success(),
                Verdict::Failed(_) => {
                    self.health.record_failure(self.is_worker().then_some(detail.duration), now);
                }
                _ => {}
            }
            while count > 0 {
                let jobs = self.in_flight.remove(first, count);
                let jobs = jobs.ok_or(Fault::Bad("an outcome for a job that it does not hold"))?;
                (first, count) = (first + jobs.len(), count - jobs.len());
                on_outcome(Outcome { jobs, verdict: verdict.clone(), detail: detail.clone() });
            }
        }
        self.holds_isolated_job &= self.in_flight.len() > 0;
        Ok(())
    }

    /// The outcomes of the jobs that the receiver still held when its session ended.
    pub fn abandon(self, departure: Departure) -> impl Iterator<Item = Outcome> {
        if let (Departure::Lost, held @ 1..) = (departure, self.in_flight.len()) {
            log::warn!("lost {}; the jobs that it held ({held}) may run twice", self.peer.name);
        }
        let is_worker = self.is_worker();
        self.in_flight.into_batches().map(move |(first, jobs)| {
            let mut outcome = jobs.ended(match departure {
                Departure::Orderly if first >= self.credit.seen() => Verdict::Returned,
                // Only a worker can have been killed by a job.
                Departure::Lost if is_worker => Verdict::WorkerLost,
                _ => Verdict::Interrupted,
            });
            outcome.detail.worker = self.peer.id;
            outcome.detail.worker_name = self.peer.name.clone();
            outcome
        })
    }

    fn is_worker(&self) -> bool {
        self.peer.role == Role::Worker
    }
}
