//! What a sender knows of one receiver: its credit, its jobs and its health.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use fanpipe_message::{Jobs, Load, Outcome, Room, Verdict};

use crate::sessions::Parting;
use crate::{Crew, Fault, Hello, Range, Report, Role};

/// The most that one batch weighs, unless it is a single job.
const BATCH_WEIGHT: u64 = 512 * 1024;

/// A worker is sick after this many failures in a row, each quicker than `AT_ONCE`.
const SICK_AFTER: u32 = 3;
const AT_ONCE: Duration = Duration::from_secs(1);

/// A sick worker rests after each failure, twice as long each time.
const FIRST_REST: Duration = Duration::from_millis(50);
const LONGEST_REST: Duration = Duration::from_secs(5);

pub(super) struct Link {
    pub peer: Hello,
    pub crew: Crew,
    /// What the receiver believes about our backlog; `None` if that is uncertain.
    pub said_want: Option<bool>,
    pub rest_until: Option<Instant>,
    credit: Load,
    sent: u64,
    seen: u64,
    /// The loads of the batches that were sent after the first `seen` jobs.
    unseen: VecDeque<Load>,
    /// By the number of each batch's first job.
    in_flight: BTreeMap<u64, Jobs>,
    holds_loner: bool,
    /// Since its last success.
    failures: u32,
    quick_failures: u32,
}

impl Link {
    pub fn new(peer: Hello) -> Self {
        let workers = if peer.role == Role::Device { Vec::new() } else { vec![peer.id] };
        Self {
            peer,
            crew: Crew { workers, hands_off: false },
            said_want: Some(false),
            rest_until: None,
            credit: Load::ZERO,
            sent: 0,
            seen: 0,
            unseen: VecDeque::new(),
            in_flight: BTreeMap::new(),
            holds_loner: false,
            failures: 0,
            quick_failures: 0,
        }
    }

    pub fn credit(&self) -> Load {
        self.credit
    }

    pub fn is_free(&self) -> bool {
        let able = !self.holds_loner && self.rest_until.is_none() && !self.crew.workers.is_empty();
        able && !self.credit.is_spent()
    }

    pub fn jobs_held(&self) -> u64 {
        self.in_flight.values().map(Jobs::len).sum()
    }

    pub fn has_succeeded_lately(&self) -> bool {
        self.failures < SICK_AFTER
    }

    pub fn is_healthy(&self) -> bool {
        self.quick_failures < SICK_AFTER && !self.crew.workers.is_empty()
    }

    pub fn suits(&self, size: u64, avoid: &[u64]) -> bool {
        size <= self.peer.max_size && self.crew.workers.iter().any(|id| !avoid.contains(id))
    }

    /// Takes the next batch for this receiver off `jobs`. Credit in bytes may be overdrawn by one
    /// batch, which keeps batches whole and lets a large job through.
    pub fn cut_batch(&self, jobs: &mut Jobs, most: u64) -> Option<Jobs> {
        let room = Room::under(Load::new(most.min(self.credit.messages), BATCH_WEIGHT), Load::ZERO);
        let mut rest = jobs.clone();
        let batch = rest.take_front(room)?;
        match batch.batch.count_within(self.peer.max_size) {
            fitting if fitting < batch.len() => jobs.take_first(fitting),
            _ => {
                *jobs = rest;
                Some(batch)
            }
        }
    }

    pub fn record_sent(&mut self, jobs: Jobs) {
        self.holds_loner |= jobs.history.runs_alone() && self.peer.role == Role::Worker;
        self.credit -= jobs.batch.load();
        self.unseen.push_back(jobs.batch.load());
        let first = self.sent;
        self.sent += jobs.len();
        self.in_flight.insert(first, jobs);
    }

    pub fn apply(
        &mut self,
        report: Report,
        now: Instant,
        settled: &mut Vec<Outcome>,
    ) -> Result<(), Fault> {
        while self.seen < report.seen
            && let Some(load) = self.unseen.pop_front()
        {
            self.seen += load.messages;
        }
        if self.seen != report.seen {
            return Err(Fault::Bad("a wrong count of the jobs that it has seen"));
        }
        self.credit = self.unseen.iter().fold(report.credit, |credit, &load| credit - load);
        for range in report.outcomes {
            self.learn_from(&range, now);
            self.settle(range, settled)?;
        }
        self.holds_loner &= !self.in_flight.is_empty();
        Ok(())
    }

    /// The outcomes of all that the receiver still held when it went. Only a worker can have been
    /// killed by a job.
    pub fn abandon(self, parting: Parting) -> impl Iterator<Item = Outcome> {
        if let (Parting::Vanished, held @ 1..) = (parting, self.jobs_held()) {
            log::warn!("lost {}; the jobs that it held ({held}) may run twice", self.peer.name);
        }
        self.in_flight.into_iter().map(move |(first, jobs)| {
            let mut outcome = jobs.ended(match parting {
                Parting::SaidBye if first >= self.seen => Verdict::Returned,
                Parting::Vanished if self.peer.role == Role::Worker => Verdict::WorkerLost,
                _ => Verdict::Interrupted,
            });
            outcome.detail.worker = self.peer.id;
            outcome.detail.worker_name = self.peer.name.clone();
            outcome
        })
    }

    fn settle(&mut self, range: Range, settled: &mut Vec<Outcome>) -> Result<(), Fault> {
        let Range { mut first, mut count, verdict, detail } = range;
        while count > 0 {
            let jobs = self.take_in_flight(first, count);
            let jobs = jobs.ok_or(Fault::Bad("an outcome for a job that it does not hold"))?;
            (first, count) = (first + jobs.len(), count - jobs.len());
            settled.push(Outcome { jobs, verdict: verdict.clone(), detail: detail.clone() });
        }
        Ok(())
    }

    /// Removes up to `count` jobs of one batch, from number `first` on.
    fn take_in_flight(&mut self, first: u64, count: u64) -> Option<Jobs> {
        let (&start, jobs) = self.in_flight.range(..=first).next_back()?;
        if first - start >= jobs.len() {
            return None;
        }
        let mut rest = self.in_flight.remove(&start)?;
        if let Some(before) = rest.take_first(first - start) {
            self.in_flight.insert(start, before);
        }
        let taken = rest.take_first(count)?;
        if !rest.is_empty() {
            self.in_flight.insert(first + taken.len(), rest);
        }
        Some(taken)
    }

    fn learn_from(&mut self, range: &Range, now: Instant) {
        self.failures =
            self.failures.saturating_add(matches!(range.verdict, Verdict::Failed(_)).into());
        match range.verdict {
            // A receiver that returns jobs assumes that we want to send them again.
            Verdict::Returned => self.said_want = None,
            Verdict::Done => (self.failures, self.quick_failures, self.rest_until) = (0, 0, None),
            Verdict::Failed(_)
                if self.peer.role == Role::Worker && range.detail.duration < AT_ONCE =>
            {
                self.quick_failures = self.quick_failures.saturating_add(1);
                if let Some(relapses) = self.quick_failures.checked_sub(SICK_AFTER) {
                    let rest = FIRST_REST.saturating_mul(2u32.saturating_pow(relapses));
                    self.rest_until = Some(now + rest.min(LONGEST_REST));
                }
            }
            _ => {}
        }
    }
}
