//! A worker's scheduling policy, as a state machine with no threads and no clock.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::backlog::Backlog;
use super::backoff::Backoff;
use super::isolation::IsolatedJob;
use super::prefetch::Prefetch;
use super::punctuality::Punctuality;
use super::slots::Slots;
use super::{Executor, Finished, Grouping, SchedulerConfig, Slot};
use crate::{Capacity, Event, Extensions, Jobs, Load, ProducerState, Room, Verdict, Workers};

/// A supervisor may signal a worker's commands a moment before the worker. So a job that a signal
/// has ended fails only if the worker is not told to stop within this time.
const SIGNAL_GRACE: Duration = Duration::from_secs(1);

/// After a suspension, a worker has read within this time whether a sender has given it up.
const RESUME_GRACE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
enum Suspension {
    None,
    Suspended,
    /// The worker runs again, and its jobs go on at this time.
    ResumesAt(Instant),
}

pub struct Scheduler<E> {
    pub executor: E,
    config: SchedulerConfig,
    backlog: Backlog,
    slots: Slots,
    prefetch: Prefetch,
    punctuality: Punctuality,
    isolated: IsolatedJob,
    backoff: Backoff,
    suspension: Suspension,
    sender_has_backlog: bool,
    /// How many more jobs go back unstarted, as they may have been sent before their owner learnt of a
    /// failure that stops it.
    stale: u64,
    /// Whether the jobs that came last were of an owner that a failure may stop.
    latest_may_stop_run: bool,
    is_paused: bool,
    is_stopping: bool,
    collected: VecDeque<Finished>,
}

impl<E: Executor> Scheduler<E> {
    pub fn new(config: SchedulerConfig, executor: E) -> Self {
        Self {
            executor,
            config,
            backlog: Backlog::default(),
            slots: Slots::default(),
            prefetch: Prefetch::default(),
            punctuality: Punctuality::default(),
            isolated: IsolatedJob::default(),
            backoff: Backoff::default(),
            suspension: Suspension::None,
            sender_has_backlog: false,
            stale: 0,
            latest_may_stop_run: false,
            is_paused: false,
            is_stopping: false,
            collected: VecDeque::new(),
        }
    }

    /// Takes jobs that fit its `room`. They start at the next `advance`, so that a batch gets all
    /// that arrives in this turn.
    pub fn put(&mut self, mut jobs: Jobs, now: Instant) {
        self.latest_may_stop_run = jobs.may_stop_run;
        if jobs.may_stop_run
            && let Some(stale) = jobs.take_first(self.stale)
        {
            self.stale -= stale.len();
            self.collected.push_back(stale.ended(Verdict::Returned).into());
        }
        if jobs.is_empty() {
            return;
        }
        match jobs.history.runs_alone() {
            // Even if it is paced, it waits here for the other jobs to end.
            true => self.isolated.put(jobs, now),
            false if self.punctuality.admits(&jobs, now) => self.backlog.push(jobs),
            false => self.collected.push_back(jobs.ended(Verdict::Returned).into()),
        }
    }

    /// Some of the jobs in `slot` have ended, and others still run there.
    pub fn answered(&mut self, slot: Slot, finished: Finished, now: Instant) {
        self.prefetch.record_end(&finished.outcome, now);
        let finished = if self.hands_back(slot) { interrupted(finished) } else { finished };
        self.slots.finish(None, finished);
    }

    /// A slot gets no job while its program loads. A job that it holds already stays there.
    pub fn set_loading(&mut self, slot: Slot, is_loading: bool) {
        self.slots.set_loading(slot, is_loading);
    }

    /// Whether the programs answer [`Executor::recall`]. A batch is never recalled.
    pub fn set_gives_back(&mut self, gives_back: bool) {
        self.prefetch.can_recall = gives_back && self.config.grouping == Grouping::Stream;
    }

    /// The last jobs in `slot` have ended. Returns whether the tool should take a turn now.
    ///
    /// After a success the slot goes straight on to the next early job, which is called *chaining*.
    /// It is the only way in which a job starts outside a turn, and no turn is needed until few
    /// early jobs are left.
    pub fn finished(&mut self, slot: Slot, mut finished: Finished, now: Instant) -> bool {
        let can_return = self.config.can_return;
        self.give_up_early_jobs_after(&finished);
        self.prefetch.record_end(&finished.outcome, now);
        match finished.outcome.verdict {
            Verdict::Done => return self.chain_next_job(slot, finished, now),
            _ if self.hands_back(slot) => finished = interrupted(finished),
            Verdict::Returned if self.slots.was_recalled(slot) => {}
            Verdict::Returned | Verdict::Interrupted => self.back_off(now),
            _ if can_return && finished.was_signalled => {
                self.slots.hold(slot, finished, now + SIGNAL_GRACE);
                return true;
            }
            _ => self.backoff.record_run(),
        }
        self.slots.finish(Some(slot), finished);
        true
    }

    /// Frees the slots whose jobs have ended, and passes those jobs to `next_finished`. As both
    /// happen together, a job's outcome is reported no later than the credit for its slot.
    pub fn collect(&mut self) {
        for finished in self.slots.collect() {
            let is_unfinished =
                matches!(finished.outcome.verdict, Verdict::Returned | Verdict::Interrupted);
            match is_unfinished && !self.config.can_return {
                true => self.backlog.put_back(finished.outcome.jobs),
                false => self.collected.push_back(finished),
            }
        }
    }

    /// Acts on the time, and starts the jobs that can start.
    pub fn advance(&mut self, now: Instant) {
        let is_due = |deadline: Option<Instant>| deadline.is_some_and(|due| now >= due);
        self.backoff.advance(now);
        self.end_suspension(now);
        while (self.is_stopping || is_due(self.slots.deadline()))
            && let Some((slot, finished)) = self.slots.take_held()
        {
            self.give_up_early_jobs_after(&finished);
            let finished = if self.is_stopping { interrupted(finished) } else { finished };
            self.slots.finish(Some(slot), finished);
            self.collect();
        }
        self.start_waiting_jobs(now);
        self.slots.recall(now).for_each(|slot| self.executor.recall(slot));
        if is_due(self.early_jobs_deadline()) {
            self.prefetch.reset();
            self.return_queued();
        }
        if is_due(self.isolated.deadline()) {
            self.return_queued();
        }
    }

    /// When `advance` next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        [
            self.early_jobs_deadline(),
            self.isolated.deadline(),
            self.backoff.deadline(),
            self.slots.deadline(),
            self.slots.next_recall(),
            self.resume_deadline(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// Takes note of what has changed upstream, or in the worker itself.
    pub fn handle_event(&mut self, event: Event) {
        match event {
            Event::Backlog(has_backlog) => self.sender_has_backlog = has_backlog,
            Event::RoundTrip(time) => self.prefetch.set_round_trip(time),
            // Early jobs all go back when an owner may have gone. Those that still have one come
            // again.
            Event::Producer(_, ProducerState::Lost) | Event::LingerExpired => self.return_queued(),
            Event::SenderLeft(gone) => {
                self.return_queued();
                // Jobs that were given up during a suspension have long been dealt to other workers.
                if self.suspension != Suspension::None {
                    self.kill(|lane| lane == gone);
                }
            }
            // Its owner drops the jobs that it has cancelled, and sends the others again.
            Event::Kill(run) => {
                self.return_queued();
                let slots = self.slots.kill(|_, other| other == run);
                slots.into_iter().for_each(|slot| self.executor.terminate(slot));
            }
            // The jobs may have been told to stop too, so one that fails from now on is handed back.
            Event::Shutdown => self.is_stopping = true,
            _ => {}
        }
    }

    pub fn has_finished_jobs(&self) -> bool {
        !self.collected.is_empty()
    }

    /// The next job that has ended, or that goes back without having started.
    pub fn next_finished(&mut self) -> Option<Finished> {
        self.collected.pop_front()
    }

    /// How much `put` takes now. That is more than it asks for, so that a small change in the
    /// measured times does not send back jobs that were on their way.
    pub fn room(&self) -> Room {
        self.room_with(self.prefetch.depth(self.ready_slots()).saturating_mul(2))
    }

    /// What to ask the senders for.
    pub fn capacity(&self) -> Capacity {
        let mut room = self.room_with(self.prefetch.depth(self.ready_slots()));
        // A job that came right behind the stale ones would start before they could come again.
        if self.stale > 0 && self.latest_may_stop_run {
            room = room.at_most(self.stale);
        }
        let window =
            Capacity::window(if self.is_running_low() { room } else { Room::NONE }, self.queued());
        // A batch or a stream needs consecutive jobs.
        let takes_runs = self.config.grouping != Grouping::Batch(1);
        Capacity {
            workers: takes_runs.then(|| Workers { takes_runs, ..Workers::only(self.config.id) }),
            ..window
        }
    }

    /// While it is paused, no queued job starts.
    pub fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
    }

    /// The worker's process is about to be suspended, as by Ctrl-Z.
    pub fn suspend(&mut self) {
        self.suspension = Suspension::Suspended;
        self.executor.set_suspended(true);
    }

    /// The worker's process runs again.
    pub fn resume(&mut self, now: Instant) {
        let grace = if self.config.can_return { RESUME_GRACE } else { Duration::ZERO };
        self.suspension = Suspension::ResumesAt(now + grace);
    }

    /// Continues the commands if that is due. This is the part of `advance` that a worker still needs
    /// while it waits for its programs to end.
    pub fn end_suspension(&mut self, now: Instant) {
        if self.resume_deadline().is_some_and(|due| now >= due) {
            self.suspension = Suspension::None;
            self.executor.set_suspended(false);
        }
    }

    /// Gives back every job that has not started.
    fn return_queued(&mut self) {
        let jobs = self.isolated.take_to_return().into_iter().chain(self.backlog.drain());
        self.collected.extend(jobs.map(|jobs| jobs.ended(Verdict::Returned).into()));
    }

    /// Ends the running jobs, and starts no other.
    pub fn kill_all(&mut self) {
        self.return_queued();
        self.kill(|_| true);
    }

    pub fn queued(&self) -> Load {
        self.backlog.load()
    }

    /// How many slots are in use.
    pub fn running(&self) -> u64 {
        self.slots.in_use()
    }

    /// The room for the free slots and for this many early jobs or batches.
    fn room_with(&self, early: u64) -> Room {
        let room = Room::under(self.config.mark, self.queued());
        if !self.config.can_return {
            return room;
        }
        let wanted = self.free_slots().saturating_add(early).saturating_mul(self.batch_size());
        let free = wanted.saturating_sub(self.queued().messages);
        if self.may_start() { room.at_most(free) } else { Room::NONE }
    }

    fn chain_next_job(&mut self, slot: Slot, finished: Finished, now: Instant) -> bool {
        self.backoff.record_run();
        let moves_on = self.config.can_return && self.may_start() && !self.slots.is_loading(slot);
        let next = moves_on.then(|| self.next_jobs(now)).flatten();
        self.slots.finish(next.is_none().then_some(slot), finished);
        let Some(next) = next else { return true };
        !self.start(slot, next, now) || self.is_running_low() || self.has_finished_jobs()
    }

    fn start_waiting_jobs(&mut self, now: Instant) {
        if self.running() == 0
            && self.free_slots() > 0
            && self.suspension == Suspension::None
            && let Some(job) = self.isolated.take_to_start()
        {
            self.start_in_free_slot(job, now);
        }
        while self.may_start()
            && self.free_slots() > 0
            && let Some(job) = self.next_jobs(now)
        {
            self.start_in_free_slot(job, now);
        }
    }

    /// The jobs to start now. Paced jobs that would start too late go back.
    fn next_jobs(&mut self, now: Instant) -> Option<Jobs> {
        loop {
            let jobs = self.take_from_backlog(now)?;
            if self.punctuality.is_on_time(&jobs, now) {
                return Some(jobs);
            }
            self.collected.push_back(jobs.ended(Verdict::Returned).into());
        }
    }

    fn take_from_backlog(&mut self, now: Instant) -> Option<Jobs> {
        let most = match self.config.grouping {
            Grouping::Batch(most) if self.is_batch_arriving(most, now) => return None,
            Grouping::Batch(most) => most,
            // One slot does not take what the others could start at the same moment.
            Grouping::Stream => self
                .prefetch
                .stream_length()
                .min(self.queued().messages.div_ceil(self.config.slots)),
        };
        // A program would go on to the next job in its stream after a failure.
        let is_stream = self.config.grouping == Grouping::Stream;
        self.backlog.pop(most, |jobs| {
            let needs_own_command = !is_stream && jobs.extensions.contains(Extensions::OUTPUT_FILE);
            match needs_own_command || (is_stream && jobs.may_stop_run) {
                true => 1,
                false => self.executor.fitting(jobs),
            }
        })
    }

    /// A large batch comes in several packets. It waits for the rest only while its sender has said
    /// that more jobs are there, and no longer than an early job would stay.
    fn is_batch_arriving(&self, size: u64, now: Instant) -> bool {
        self.sender_has_backlog
            && self.queued().messages < size
            && !self.backlog.has_urgent_jobs()
            && self.early_jobs_deadline().is_some_and(|due| now < due)
    }

    fn start_in_free_slot(&mut self, job: Jobs, now: Instant) {
        let slot = self.slots.take_free();
        if !self.start(slot, job, now) {
            self.collect();
        }
    }

    /// Returns whether the executor took the job.
    fn start(&mut self, slot: Slot, job: Jobs, now: Instant) -> bool {
        let recall_after = self.prefetch.recall_after().filter(|_| job.len() > 1);
        self.slots.occupy(slot, &job, recall_after.map(|time| now + time));
        self.prefetch.record_start(now);
        let Err(job) = self.executor.start(slot, job) else { return true };
        self.finished(slot, job.ended(Verdict::Returned).into(), now);
        false
    }

    /// After a failure that may stop the run, only its owner knows whether another job should start.
    /// So all that were asked for earlier go back, whether they are here or on their way.
    fn give_up_early_jobs_after(&mut self, Finished { outcome, .. }: &Finished) {
        if outcome.jobs.may_stop_run && matches!(outcome.verdict, Verdict::Failed(_)) {
            let early = self.prefetch.depth(self.ready_slots()).saturating_mul(2);
            self.stale = self.free_slots().saturating_add(early).saturating_mul(self.batch_size());
            self.return_queued();
        }
    }

    fn back_off(&mut self, now: Instant) {
        self.backoff.record_fault(self.running(), now);
        if self.config.can_return {
            self.return_queued();
        }
    }

    fn kill(&mut self, is_chosen_lane: impl Fn(u64) -> bool) {
        self.slots
            .kill(|lane, _| is_chosen_lane(lane))
            .into_iter()
            .for_each(|slot| self.executor.kill(slot));
    }

    /// Whether a failure in this slot is not the job's own.
    fn hands_back(&self, slot: Slot) -> bool {
        self.config.can_return && (self.is_stopping || self.slots.was_killed(slot))
    }

    fn free_slots(&self) -> u64 {
        let allowed = self.backoff.most_running().saturating_sub(self.running());
        self.slots.free(self.config.slots).min(allowed)
    }

    fn ready_slots(&self) -> u64 {
        self.slots.ready(self.config.slots)
    }

    fn batch_size(&self) -> u64 {
        match self.config.grouping {
            Grouping::Batch(most) => most,
            Grouping::Stream => 1,
        }
    }

    fn may_start(&self) -> bool {
        !self.is_paused
            && !self.isolated.is_present()
            && !self.backoff.is_paused()
            && self.suspension == Suspension::None
    }

    fn is_running_low(&self) -> bool {
        self.queued().messages
            <= self.prefetch.low_water(self.ready_slots()).saturating_mul(self.batch_size())
    }

    fn early_jobs_deadline(&self) -> Option<Instant> {
        self.prefetch.deadline().filter(|_| self.config.can_return && self.queued().messages > 0)
    }

    fn resume_deadline(&self) -> Option<Instant> {
        match self.suspension {
            Suspension::ResumesAt(time) => Some(time),
            _ => None,
        }
    }
}

/// Hands a failed job back, so that it uses up no try.
fn interrupted(mut finished: Finished) -> Finished {
    if let Verdict::Failed(_) = finished.outcome.verdict {
        finished.outcome.verdict = Verdict::Interrupted;
        finished.outcome.detail.discard_output();
    }
    finished
}
