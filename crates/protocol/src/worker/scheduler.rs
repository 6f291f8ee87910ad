//! A worker's scheduling policy, as a state machine with no threads and no clock.

use std::collections::{BTreeSet, VecDeque};
use std::time::Instant;

use fanpipe_message::{Jobs, Load, Queue, Room, Verdict};

use super::isolation::IsolatedJob;
use super::prefetch::Prefetch;
use super::{Executor, Finished, Slot};
use crate::Offer;

#[derive(Clone, Copy)]
pub struct Settings {
    /// How many jobs run at once.
    pub slots: u64,
    /// The most that may wait for a slot.
    pub mark: Load,
    /// Whether jobs can go back to their sender. If so, only those that were fetched early wait
    /// here. If not, the queue fills up to the mark.
    pub can_return: bool,
}

pub struct Scheduler<E> {
    pub executor: E,
    settings: Settings,
    queue: Queue,
    prefetch: Prefetch,
    isolated: IsolatedJob,
    is_paused: bool,
    busy: BTreeSet<Slot>,
    /// Slots that have been used before and are free. The others are numbered after all of these.
    idle: BTreeSet<Slot>,
    /// Jobs that have ended since `collect`, each with its slot unless that has moved on.
    uncollected: Vec<(Option<Slot>, Finished)>,
    collected: VecDeque<Finished>,
}

impl<E: Executor> Scheduler<E> {
    pub fn new(settings: Settings, executor: E) -> Self {
        Self {
            executor,
            settings,
            queue: Queue::default(),
            prefetch: Prefetch::default(),
            isolated: IsolatedJob::default(),
            is_paused: false,
            busy: BTreeSet::new(),
            idle: BTreeSet::new(),
            uncollected: Vec::new(),
            collected: VecDeque::new(),
        }
    }

    /// Takes jobs that fit its `room`, and starts as many as it can.
    pub fn put(&mut self, jobs: Jobs, now: Instant) {
        match jobs.history.runs_alone() {
            true => self.isolated.put(jobs, now),
            false => self.queue.push(jobs),
        }
        self.advance(now);
    }

    /// The job in `slot` has ended. Returns whether the tool should take a turn now.
    ///
    /// After a quick job the slot starts the next one at once, and no turn is needed until few are
    /// left. Outcomes and new jobs then travel in groups, which costs every tool far less.
    pub fn finished(&mut self, slot: Slot, finished: Finished, now: Instant) -> bool {
        let was_quick = self.prefetch.record_end(&finished.outcome, now);
        let moves_on = was_quick && self.settings.can_return && self.may_start();
        let next = moves_on.then(|| self.queue.take_first(1)).flatten();
        self.uncollected.push((next.is_none().then_some(slot), finished));
        let Some(next) = next else { return true };
        self.executor.start(slot, next);
        self.is_running_low()
    }

    /// Frees the slots whose jobs have ended, and passes those jobs to `next_finished`. As both
    /// happen together, a job's outcome is reported no later than the credit for its slot.
    pub fn collect(&mut self) {
        for (slot, finished) in self.uncollected.drain(..) {
            if let Some(slot) = slot {
                self.busy.remove(&slot);
                self.idle.insert(slot);
            }
            self.collected.push_back(finished);
        }
    }

    /// Starts the jobs that can start, and returns those that have waited too long.
    pub fn advance(&mut self, now: Instant) {
        if self.busy.is_empty()
            && let Some(job) = self.isolated.take_to_start()
        {
            self.start(job, now);
        }
        while self.may_start()
            && self.running() < self.settings.slots
            && let Some(job) = self.queue.take_first(1)
        {
            self.start(job, now);
        }
        let is_due = |deadline: Option<Instant>| deadline.is_some_and(|due| now >= due);
        if is_due(self.early_jobs_deadline()) {
            self.prefetch = Prefetch::default();
            self.return_queued();
        }
        if is_due(self.isolated.deadline()) {
            self.return_queued();
        }
    }

    /// When `advance` next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        self.early_jobs_deadline().into_iter().chain(self.isolated.deadline()).min()
    }

    pub fn has_finished_jobs(&self) -> bool {
        !self.collected.is_empty()
    }

    /// The next job that has ended, or that goes back without having started.
    pub fn next_finished(&mut self) -> Option<Finished> {
        self.collected.pop_front()
    }

    /// How much `put` takes now.
    pub fn room(&self) -> Room {
        let room = Room::under(self.settings.mark, self.queued());
        if !self.settings.can_return {
            return room;
        }
        let capacity = self.settings.slots.saturating_add(self.prefetch_depth());
        let free = capacity.saturating_sub(self.running() + self.queued().messages);
        if self.may_start() { room.at_most(free) } else { Room::NONE }
    }

    /// What to ask the senders for.
    pub fn offer(&self) -> Offer {
        Offer::window(if self.is_running_low() { self.room() } else { Room::NONE }, self.queued())
    }

    /// While it is paused, no queued job starts.
    pub fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
    }

    /// Gives back every job that has not started.
    pub fn return_queued(&mut self) {
        let jobs = self.isolated.take_to_return().into_iter().chain(self.queue.drain());
        self.collected.extend(jobs.map(|jobs| jobs.ended(Verdict::Returned).into()));
    }

    /// Ends the running jobs, and starts no other.
    pub fn kill_all(&mut self) {
        self.return_queued();
        self.busy.iter().for_each(|&slot| self.executor.kill(slot));
    }

    pub fn queued(&self) -> Load {
        self.queue.load()
    }

    /// How many slots are in use.
    pub fn running(&self) -> u64 {
        self.busy.len() as u64
    }

    fn start(&mut self, job: Jobs, now: Instant) {
        let slot = self.idle.pop_first().unwrap_or(self.running() + 1);
        self.busy.insert(slot);
        self.prefetch.record_start(now);
        self.executor.start(slot, job);
    }

    fn may_start(&self) -> bool {
        !self.is_paused && !self.isolated.is_present()
    }

    fn prefetch_depth(&self) -> u64 {
        self.prefetch.depth(self.settings.slots)
    }

    /// More jobs are requested only when half of the early ones are gone, so that they arrive in
    /// one batch.
    fn is_running_low(&self) -> bool {
        self.queued().messages <= self.prefetch_depth() / 2
    }

    fn early_jobs_deadline(&self) -> Option<Instant> {
        self.prefetch.deadline().filter(|_| self.settings.can_return && !self.queue.is_empty())
    }
}
