//! What a sender knows of one receiver.

use std::time::Instant;

use super::credit::Credit;
use super::health::Health;
use super::in_flight::InFlight;
use crate::packet::STANDARD_RECEIVER;
use crate::sessions::Departure;
use crate::{
    Extensions, Hello, Jobs, Load, Outcome, ProtocolError, Range, Report, Role, Verdict, Workers,
};

pub(super) struct Receiver {
    pub peer: Hello,
    pub extensions: Extensions,
    pub workers: Workers,
    pub credit: Credit,
    pub health: Health,
    pub in_flight: InFlight,
    /// Whether the receiver believes that we have a backlog; `None` if that is uncertain.
    pub expects_backlog: Option<bool>,
    /// Whether this worker gets no new job, because one that must run alone waits for it.
    pub is_draining: bool,
    /// Whether its latest outcome handed a job back, as a worker that cannot run jobs does.
    pub hands_back: bool,
    /// How many suspects this worker holds.
    pub suspects: u64,
    /// Whether it gets no other job until it has ended those that it holds.
    holds_isolated_job: bool,
}

/// What a sender needs to know of a receiver in order to count it with others like it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Kind {
    /// Whether it has a worker that reports how a job ends.
    pub can_confirm: bool,
    pub has_standard_receiver: bool,
    pub hands_off: bool,
    pub takes_runs: bool,
    pub takes_blocks: bool,
    pub records_completion: bool,
    pub is_healthy: bool,
}

impl Kind {
    pub fn has_workers(self) -> bool {
        self.can_confirm || self.has_standard_receiver
    }

    /// Whether one of its workers may have these jobs.
    pub fn has_worker_for(self, jobs: &Jobs) -> bool {
        (self.can_confirm || (self.has_standard_receiver && !jobs.needs_outcome))
            && (self.takes_blocks || !jobs.batch.starts_with_block())
    }
}

/// What use a sender has for credit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Demand {
    None,
    /// Jobs wait for more credit.
    Backlog,
    /// They wait upstream, and the credit that it has will fetch some of them.
    Fetching,
}

impl Demand {
    pub const ALL: [Self; 3] = [Self::None, Self::Backlog, Self::Fetching];
}

impl Receiver {
    pub fn new(peer: Hello) -> Self {
        let ids = if peer.role == Role::Device { Vec::new() } else { vec![peer.id] };
        Self {
            peer,
            extensions: Extensions::empty(),
            workers: Workers { ids, ..Workers::default() },
            credit: Credit::default(),
            health: Health::default(),
            in_flight: InFlight::default(),
            expects_backlog: Some(false),
            is_draining: false,
            hands_back: false,
            suspects: 0,
            holds_isolated_job: false,
        }
    }

    pub fn kind(&self) -> Kind {
        Kind {
            can_confirm: self.workers.can_confirm(),
            has_standard_receiver: self.workers.ids.contains(&STANDARD_RECEIVER),
            hands_off: self.workers.hands_off,
            takes_runs: self.workers.takes_runs,
            takes_blocks: self.extensions.contains(Extensions::BLOCKS),
            records_completion: self.extensions.contains(Extensions::COMPLETION),
            is_healthy: self.health.is_healthy(),
        }
    }

    /// Whether one of its workers may have these jobs, and is not among those to `avoid`.
    pub fn has_worker_for(&self, jobs: &Jobs, avoid: &[u64]) -> bool {
        let may_have = |id: &u64| !jobs.needs_outcome || *id != STANDARD_RECEIVER;
        self.kind().has_worker_for(jobs)
            && self.workers.ids.iter().any(|id| may_have(id) && !avoid.contains(id))
    }

    /// Whether it should set credit aside for us.
    pub fn is_wanted(&self, demand: Demand) -> bool {
        match self.credit.available().is_spent() {
            // The end of a backlog is not worth a packet until some credit goes unused.
            true => demand != Demand::None || self.expects_backlog == Some(true),
            false => demand == Demand::Fetching && self.is_free(),
        }
    }

    /// The demands under which it would have to be sent a `WANT`.
    pub fn misinformed_under(&self) -> impl Iterator<Item = Demand> {
        Demand::ALL
            .into_iter()
            .filter(|&demand| self.expects_backlog != Some(self.is_wanted(demand)))
    }

    /// Whether it might run these jobs in one command, although each needs its own output. Nothing
    /// tells which receivers would, so all that lack the extension get one such job at a time.
    pub fn may_mix_output_of(&self, jobs: &Jobs) -> bool {
        (jobs.extensions - self.extensions).contains(Extensions::OUTPUT_FILE)
    }

    /// Whether it may be sent an ordinary job now.
    pub fn is_free(&self) -> bool {
        self.is_ready() && !self.is_draining
    }

    /// Whether it may be sent a job that must run alone now.
    pub fn is_free_for_isolation(&self) -> bool {
        self.is_ready() && (!self.is_worker() || self.in_flight.len() == 0)
    }

    fn is_ready(&self) -> bool {
        !self.workers.ids.is_empty()
            && !self.holds_isolated_job
            && self.health.backoff_until().is_none()
            && !self.credit.available().is_spent()
    }

    /// `sent` is their load on the wire.
    pub fn record_sent(&mut self, jobs: Jobs, sent: Load) {
        self.holds_isolated_job |=
            (jobs.history.runs_alone() && self.is_worker()) || self.may_mix_output_of(&jobs);
        self.suspects += self.count_suspects(&jobs);
        self.credit.spend(sent);
        self.in_flight.push(jobs);
    }

    /// Passes the report's outcomes to `on_outcome`, up to the first that is faulty.
    pub fn handle_report(
        &mut self,
        report: Report,
        now: Instant,
        mut on_outcome: impl FnMut(Outcome),
    ) -> Result<(), ProtocolError> {
        self.credit.replace(report.seen, report.credit)?;
        for Range { mut first, mut count, verdict, detail } in report.outcomes {
            self.hands_back = matches!(verdict, Verdict::Returned | Verdict::Interrupted);
            match verdict {
                // A receiver that returns jobs assumes that we want to send them again.
                Verdict::Returned => self.expects_backlog = None,
                Verdict::Done => self.health.record_success(),
                Verdict::Failed(_) if self.is_worker() => {
                    self.health.record_run_time_of_failure(detail.duration, now);
                }
                _ => {}
            }
            while count > 0 {
                let jobs = self.in_flight.remove(first, count);
                let jobs =
                    jobs.ok_or(ProtocolError::Bad("an outcome for a job that it does not hold"))?;
                (first, count) = (first + jobs.len(), count - jobs.len());
                if matches!(verdict, Verdict::Failed(_)) && jobs.history.attempt == 1 {
                    self.health.record_first_failure();
                }
                self.suspects -= self.count_suspects(&jobs);
                on_outcome(Outcome { jobs, verdict: verdict.clone(), detail: detail.clone() });
            }
        }
        self.holds_isolated_job &= self.in_flight.len() > 0;
        Ok(())
    }

    /// The outcomes of the jobs that the receiver still held when its session ended.
    ///
    /// A receiver that was sent `BYE` may exit before its answer is out, which needs no warning.
    pub fn abandon(
        self,
        departure: Departure,
        was_sent_bye: bool,
    ) -> impl Iterator<Item = Outcome> {
        if let (Departure::Lost, held @ 1.., false) =
            (departure, self.in_flight.len(), was_sent_bye)
        {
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

    pub fn is_worker(&self) -> bool {
        self.peer.role == Role::Worker
    }

    /// A device keeps suspects apart by itself, and no job can kill a printer.
    fn count_suspects(&self, jobs: &Jobs) -> u64 {
        if self.is_worker() && jobs.history.is_suspect() { jobs.len() } else { 0 }
    }
}
