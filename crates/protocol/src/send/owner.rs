//! Keeps each job until it has succeeded or failed for good, and deals it again as needed.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::cancelled::Cancelled;
use super::pacer::Pacer;
use super::placement::Suspects;
use super::retry_delay::RetryDelay;
use super::stream::StreamMeter;
use crate::flow::WINDOW;
use crate::packet::MOST_AVOIDED;
use crate::{Dispatcher, Event, History, Jobs, Load, Outcome, Queue, Room, Span, Verdict};

/// A job fails once this many workers have been lost while they held it.
const MOST_LOSSES: u32 = History::ALONE_AFTER + 1;

/// An owner that holds up to this many jobs deals them one at a time.
const LONGEST_SHORT_BACKLOG: u64 = 1000;

/// What an owner does about jobs that fail.
#[derive(Clone, Copy, Debug)]
pub struct RetryPolicy {
    /// How many runs a failing job gets in all.
    pub tries: u32,
    /// A job waits this long after its first failure, and twice as long after each further one.
    pub delay: Duration,
    /// The dealing stops once this many jobs have failed for good.
    pub max_failures: Option<u64>,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self { tries: 1, delay: Duration::ZERO, max_failures: None }
    }
}

/// Which jobs an owner still sends. It can only move down this list, except that congestion ends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Open,
    /// Only retries go, as the results that are piling up may be waiting for one of them.
    Congested,
    /// Only retries go, because the tool is stopping.
    Draining,
    /// The tool is closing, and sends nothing.
    Closing,
    /// It sends nothing, and gives back every job that is not at a receiver.
    Stopped,
}

/// The queue and the retries of a tool that is responsible for its jobs. A job is *settled* once
/// it has succeeded or failed for good.
pub struct Owner {
    dispatcher: Dispatcher,
    tries: u32,
    /// Jobs that have never been dealt.
    fresh: Queue,
    /// Jobs that have come back, which go first.
    retries: Queue,
    delayed: RetryDelay,
    cancelled: Cancelled,
    stream: StreamMeter,
    /// The mean weight of the jobs that were put last, which turns credit in bytes into jobs.
    usual_weight: u64,
    /// How many more jobs may fail for good before the dealing stops, if there is a limit.
    failures_left: Option<u64>,
    state: State,
    settled: VecDeque<Outcome>,
    /// Changes to the histories of jobs, if they are kept.
    journal: Option<VecDeque<Span>>,
}

impl Owner {
    /// An owner that `keeps_journal` records the changes that `next_progress` returns, for a spool
    /// to store.
    pub fn new(mut dispatcher: Dispatcher, retries: RetryPolicy, keeps_journal: bool) -> Self {
        dispatcher.keeps_blocks = true;
        Self {
            dispatcher,
            tries: retries.tries,
            fresh: Queue::default(),
            retries: Queue::default(),
            delayed: RetryDelay::new(retries.delay),
            cancelled: Cancelled::default(),
            stream: StreamMeter::default(),
            usual_weight: u64::MAX,
            failures_left: retries.max_failures,
            state: State::Open,
            settled: VecDeque::new(),
            journal: keeps_journal.then(VecDeque::new),
        }
    }

    /// With an `interval`, it leaves that long between the starts of any two jobs, including retries.
    #[must_use]
    pub fn paced(mut self, interval: Option<Duration>) -> Self {
        let sessions = self.dispatcher.sessions();
        let (owner, now) = (sessions.me().id, sessions.now());
        self.dispatcher.pacer = interval.and_then(|time| Pacer::new(time, owner, now));
        self
    }

    /// Whether as many jobs have failed as its policy allows.
    pub fn has_too_many_failures(&self) -> bool {
        self.failures_left == Some(0)
    }

    /// From now on it sends nothing, not even retries. The jobs that are out end as usual, and
    /// every other job comes out of `next_outcome` as returned.
    pub fn stop_dealing(&mut self) {
        self.state = State::Stopped;
        self.retry_or_settle();
    }

    pub fn has_stopped_dealing(&self) -> bool {
        self.state == State::Stopped
    }

    /// When `advance` next has something to do.
    pub fn deadline(&self) -> Instant {
        // A tool that closes no longer calls `advance`, so a timer would keep waking it.
        let timers = [self.delayed.deadline(), self.stream.until].into_iter().flatten();
        timers
            .filter(|_| self.state < State::Closing)
            .fold(self.dispatcher.deadline(), Instant::min)
    }

    /// The next jobs whose history has changed, with the history that they should start from if
    /// the tool crashed now.
    pub fn next_progress(&mut self) -> Option<Span> {
        self.journal.as_mut()?.pop_front()
    }

    /// The dispatcher that it sends through.
    pub fn dispatcher(&self) -> &Dispatcher {
        &self.dispatcher
    }

    /// The same, for a caller that carries its packets.
    pub fn dispatcher_mut(&mut self) -> &mut Dispatcher {
        &mut self.dispatcher
    }

    /// How much more fits under the mark.
    pub fn room(&self) -> Room {
        Room::under(self.dispatcher.mark(), self.held())
    }

    /// How much more is worth reading ahead. A queue of blocks gains nothing, and nor does one behind
    /// a fast stream.
    pub fn read_ahead(&self) -> Room {
        let has_blocks = self.fresh.front().is_some_and(|jobs| jobs.batch.starts_with_block());
        match has_blocks || self.stream.until.is_some() {
            true => Room::under(Load::new(u64::MAX, WINDOW), self.fresh.load()),
            false => Room::UNLIMITED,
        }
    }

    /// How many more jobs its interval would let go now, after those that are waiting.
    pub fn unclaimed_starts(&self) -> u64 {
        self.dispatcher.allowed().saturating_sub(self.waiting().messages)
    }

    /// Every job that is not settled, whether waiting or dealt.
    pub fn held(&self) -> Load {
        self.waiting() + self.delayed.load() + self.dispatcher.held()
    }

    /// Whether `dispatch` would send a job now.
    pub fn can_dispatch(&self) -> bool {
        self.next_jobs().is_some_and(|jobs| self.dispatcher.has_credit_for(jobs))
    }

    fn next_jobs(&self) -> Option<&Jobs> {
        match self.state {
            State::Open => self.retries.front().or(self.fresh.front()),
            State::Congested | State::Draining => self.retries.front(),
            State::Closing | State::Stopped => None,
        }
    }

    /// Whether the next job cannot go, because it needs an outcome and every receiver is a standard
    /// one.
    pub fn lacks_confirming_receiver(&self) -> bool {
        let (next, workers) = (self.next_jobs(), self.dispatcher.workers());
        next.is_some_and(|jobs| jobs.needs_outcome)
            && !workers.ids.is_empty()
            && !workers.can_confirm()
    }

    /// Whether the next job cannot go, because it is a block and there are only workers that take
    /// none.
    pub fn lacks_worker_for_block(&self) -> bool {
        let is_stuck =
            |jobs: &Jobs| jobs.batch.starts_with_block() && !self.dispatcher.has_worker_for(jobs);
        self.next_jobs().is_some_and(is_stuck) && !self.dispatcher.workers().ids.is_empty()
    }

    /// The jobs that wait to be dealt, apart from retries whose time has not come.
    pub fn waiting(&self) -> Load {
        self.fresh.load() + self.retries.load()
    }

    /// Adds jobs to the end of the queue.
    pub fn put(&mut self, jobs: Jobs) {
        if let Some(reason) = jobs.defect.as_deref().map(String::from) {
            self.settle(jobs.ended(Verdict::Failed(reason)));
            return self.retry_or_settle();
        }
        let Load { messages, bytes } = jobs.batch.load();
        self.usual_weight = bytes.checked_div(messages).unwrap_or(self.usual_weight);
        self.fresh.push(jobs);
    }

    /// How many more jobs it takes to use up the receivers' credit and leave one job waiting. That
    /// one makes it tell the receivers of a backlog, so that they set credit aside for it.
    pub fn demand(&self) -> u64 {
        if self.has_stopped_dealing() {
            return 0;
        }
        let can_go =
            self.dispatcher.credit_in_jobs(self.usual_weight).min(self.dispatcher.allowed());
        can_go.saturating_add(1).saturating_sub(self.waiting().messages)
    }

    /// The jobs that receivers have been sent, and have not reported on.
    pub fn running(&self) -> Vec<Span> {
        self.dispatcher.in_flight().map(Jobs::span).collect()
    }

    /// Sends none of the jobs that it now holds of this run whose ticket index is below `before`.
    /// They end as dropped, unless a receiver already has them and they succeed or fail there.
    pub fn cancel(&mut self, run: u64, before: u64) {
        self.dispatcher.cancel_parked(run, before);
        self.retry_or_settle();
        for jobs in self.dispatcher.in_flight().filter(|jobs| jobs.id.run == run) {
            jobs.clone().take_cancelled(run, before).inspect(|jobs| self.cancelled.add(jobs));
        }
        let waiting = [
            self.retries.take_cancelled(run, before),
            self.delayed.take_cancelled(run, before),
            self.fresh.take_cancelled(run, before),
        ];
        self.settled.extend(waiting.into_iter().flatten().map(|jobs| jobs.ended(Verdict::Dropped)));
    }

    /// Acts on the packets that have arrived, and on the time.
    pub fn advance(&mut self, now: Instant) {
        // The outcomes are read before a parked job goes out, as they may stop the dealing.
        self.dispatcher.read_sessions(now);
        self.stream.advance(now);
        self.retry_or_settle();
        while let Some(jobs) = self.delayed.pop_due(now) {
            self.retries.push(jobs);
        }
        self.dispatcher.deal_parked(Suspects::Apart);
        self.retry_or_settle();
    }

    /// Takes note of what has changed upstream.
    pub fn handle_event(&mut self, event: Event) {
        match (event, self.state) {
            (Event::Producer(id, state), _) => self.dispatcher.announce(id, state),
            (
                event @ (Event::OutputCredit(..)
                | Event::Transfer(..)
                | Event::Kill(_)
                | Event::Complete(_)),
                _,
            ) => self.dispatcher.handle_event(event),
            (Event::Congested(true), State::Open) => self.state = State::Congested,
            (Event::Congested(false), State::Congested) => self.state = State::Open,
            (Event::Closing(_), state) => self.state = state.max(State::Closing),
            _ => {}
        }
    }

    /// From now on it sends only retries.
    pub fn stop_new_jobs(&mut self) {
        self.state = self.state.max(State::Draining);
    }

    /// Sends as many waiting jobs as there is credit for, and asks for credit for the rest.
    pub fn dispatch(&mut self) {
        while self.can_dispatch() {
            let in_long_backlog = self.held().messages > LONGEST_SHORT_BACKLOG;
            let queue = if self.retries.is_empty() { &mut self.fresh } else { &mut self.retries };
            let Some(mut jobs) = queue.take_first(u64::MAX) else { break };
            jobs.in_long_backlog = in_long_backlog;
            jobs.may_stop_run |= self.failures_left.is_some();
            let (before, weight) = (jobs.span(), jobs.batch.load().bytes);
            self.dispatcher.deal(&mut jobs);
            self.stream
                .record_dealt(weight - jobs.batch.load().bytes, self.dispatcher.sessions().now());
            let dealt = Span { count: before.count - jobs.len(), ..before }.after_run();
            self.journal.iter_mut().for_each(|journal| journal.push_back(dealt.clone()));
            queue.push_front(jobs);
            self.retry_or_settle();
        }
        // A job that waits for its interval has no use for credit that other senders could have.
        self.dispatcher.end_turn(self.dispatcher.allowed() > 0 && self.next_jobs().is_some());
        self.retry_or_settle();
    }

    /// The next jobs that it will not deal again: they have succeeded, failed for good or been
    /// cancelled, or the dealing has stopped.
    pub fn next_outcome(&mut self) -> Option<Outcome> {
        self.settled.pop_front()
    }

    fn retry_or_settle(&mut self) {
        self.read_outcomes();
        if self.has_stopped_dealing() || self.has_too_many_failures() {
            self.state = State::Stopped;
            self.dispatcher.return_parked();
            self.read_outcomes();
            let delayed = std::iter::from_fn(|| self.delayed.pop());
            let waiting = self.retries.drain().chain(delayed).chain(self.fresh.drain());
            self.settled.extend(waiting.map(|jobs| jobs.ended(Verdict::Returned)));
        }
    }

    fn read_outcomes(&mut self) {
        while let Some(mut outcome) = self.dispatcher.next_outcome() {
            let runs_again = self.record_attempt(&mut outcome);
            if let Some(mut cancelled) = self.cancelled.take_from(&mut outcome) {
                if runs_again && !matches!(cancelled.verdict, Verdict::Failed(_)) {
                    cancelled.verdict = Verdict::Dropped;
                }
                self.settle(cancelled);
            }
            match runs_again {
                _ if outcome.jobs.is_empty() => {}
                true => self.retry(outcome),
                false => self.settle(outcome),
            }
        }
    }

    fn retry(&mut self, Outcome { mut jobs, verdict, .. }: Outcome) {
        let may_have_run = verdict != Verdict::Returned;
        jobs.history.attempt = jobs.history.attempt.saturating_add(may_have_run.into());
        self.journal.iter_mut().for_each(|journal| journal.push_back(jobs.span()));
        if matches!(verdict, Verdict::Failed(_)) && self.delayed.is_enabled() {
            self.delayed.push(jobs, self.dispatcher.sessions().now());
        } else if jobs.history.runs_alone() {
            // Between jobs that run alone, any other would have to run by itself as well.
            self.retries.push_front(jobs);
        } else if may_have_run {
            self.retries.push(jobs);
        } else {
            self.retries.push_in_order(jobs);
        }
    }

    fn settle(&mut self, outcome: Outcome) {
        if matches!(outcome.verdict, Verdict::Failed(_)) {
            self.failures_left =
                self.failures_left.map(|left| left.saturating_sub(outcome.jobs.len()));
        }
        self.settled.push_back(outcome);
    }

    /// Adds the outcome to the jobs' history, and returns whether they should run again.
    fn record_attempt(&self, outcome: &mut Outcome) -> bool {
        let history = &mut outcome.jobs.history;
        // A worker that breaks a job off may do so again, as when its disk is full.
        if matches!(outcome.verdict, Verdict::Failed(_) | Verdict::Interrupted) {
            history.avoid.retain(|&worker| worker != outcome.detail.worker);
            history.avoid.push(outcome.detail.worker);
            history.avoid.drain(..history.avoid.len().saturating_sub(MOST_AVOIDED));
        }
        match &outcome.verdict {
            Verdict::Done | Verdict::Sent | Verdict::Stored | Verdict::Dropped => false,
            Verdict::Returned | Verdict::Interrupted => true,
            Verdict::Failed(_) => {
                history.failures = history.failures.saturating_add(1);
                history.failures < self.tries
            }
            Verdict::WorkerLost => {
                history.losses += 1;
                if history.losses >= MOST_LOSSES {
                    let reason = format!("{MOST_LOSSES} workers were lost while they held it");
                    outcome.verdict = Verdict::Failed(reason);
                }
                history.losses < MOST_LOSSES
            }
        }
    }
}
