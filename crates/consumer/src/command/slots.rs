//! The sink that runs up to `-j` commands at once.

use std::collections::VecDeque;
use std::time::Instant;

use fanpipe_core::{Feedback, Halt, Held, Offer, Sink, Stage, Watch, stdout_reader_is_gone};
use fanpipe_message::{Jobs, Load, Room, Verdict};

use super::loner::Loner;
use super::lookahead::Lookahead;
use super::threads::Threads;
use super::{Finished, Runner};

pub struct Slots {
    threads: Threads,
    limit: u64,
    mark: Load,
    /// If jobs can be handed back, only the lookahead's are queued.
    hands_back: bool,
    lookahead: Lookahead,
    loner: Loner,
    held_back: bool,
    finished: VecDeque<Finished>,
}

impl Slots {
    pub fn new(runner: Runner, limit: u64, mark: Load, hands_back: bool) -> Self {
        Self {
            threads: Threads::new(runner),
            limit,
            mark,
            hands_back,
            lookahead: Lookahead::default(),
            loner: Loner::default(),
            held_back: false,
            finished: VecDeque::new(),
        }
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Frees the slots whose commands have ended.
    pub fn collect(&mut self, now: Instant) -> Result<(), Halt> {
        while let Some(finished) = self.threads.next_finished().transpose()? {
            if let Verdict::Failed(reason) = &finished.outcome.verdict {
                log::warn!("{} failed: {reason}", finished.outcome.jobs.batch.first());
            }
            self.loner.note_end();
            self.lookahead.note_end(&finished.outcome);
            self.lookahead.note_movement(now);
            self.finished.push_back(finished);
        }
        Ok(())
    }

    pub fn next_finished(&mut self) -> Option<Finished> {
        self.finished.pop_front()
    }

    /// Stops or resumes the starting of commands.
    pub fn hold_back(&mut self, hold: bool, now: Instant) -> Result<(), Halt> {
        self.held_back = hold;
        self.start_queued(now)
    }

    pub fn watch_queue(&self, watch: &mut Watch<'_>) {
        let at_once = (!self.finished.is_empty()).then(Instant::now);
        let early_jobs = self.lookahead.deadline().filter(|_| self.has_early_jobs());
        for deadline in [at_once, early_jobs, self.loner.deadline()].into_iter().flatten() {
            watch.deadline(deadline);
        }
    }

    fn start_queued(&mut self, now: Instant) -> Result<(), Halt> {
        if self.threads.busy() == 0
            && let Some(job) = self.loner.start()
        {
            self.threads.run(job)?;
        }
        while self.is_open()
            && self.threads.busy() < self.limit
            && let Some(job) = self.threads.dequeue()
        {
            self.threads.run(job)?;
            self.lookahead.note_movement(now);
        }
        self.threads.let_run_on((self.is_open() && self.hands_back).then(|| self.low_water()));
        let loner_gives_up = self.loner.deadline().is_some_and(|deadline| now >= deadline);
        if loner_gives_up || (self.has_early_jobs() && self.lookahead.gives_up(now)) {
            self.return_queued();
        }
        Ok(())
    }

    fn is_open(&self) -> bool {
        !self.held_back && !self.loner.is_here()
    }

    fn has_early_jobs(&self) -> bool {
        self.hands_back && self.threads.queued().messages > 0
    }

    /// Early jobs are asked for when half are used up, so that they travel together.
    fn low_water(&self) -> u64 {
        self.lookahead.depth(self.limit) / 2
    }
}

impl Stage for Slots {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.collect(now)?;
        if self.finished.is_empty() && stdout_reader_is_gone() {
            return Err(Halt::ReaderGone);
        }
        self.start_queued(now)
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        watch.stdout_closing();
        self.watch_queue(watch);
    }
}

impl Sink for Slots {
    fn room(&self) -> Room {
        let capacity = self.limit.saturating_add(self.lookahead.depth(self.limit));
        let queued = self.threads.queued();
        let room = Room::under(self.mark, queued);
        match (self.hands_back, self.is_open()) {
            (false, _) => room,
            (true, true) => {
                room.at_most(capacity.saturating_sub(self.threads.busy() + queued.messages))
            }
            (true, false) => Room::NONE,
        }
    }

    fn put(&mut self, jobs: Jobs, now: Instant) -> Result<(), Halt> {
        match jobs.history.runs_alone() {
            true => self.loner.put(jobs, now),
            false => self.threads.enqueue(jobs),
        }
        self.start_queued(now)
    }

    fn feedback(&mut self) -> Option<Feedback> {
        Some(Feedback::Outcome(self.next_finished()?.outcome))
    }

    fn offer(&self) -> Offer {
        let queued = self.threads.queued();
        let has_enough = queued.messages > self.low_water();
        Offer::window(if has_enough { Room::NONE } else { self.room() }, queued)
    }

    fn held(&self) -> Held {
        // A lookahead that is at the mark is no sign of trouble.
        let mark = if self.hands_back { Load::UNLIMITED } else { self.mark };
        let (queued, commands) = (self.threads.queued(), self.threads.busy());
        Held { queued, mark, commands, ..Held::default() }
    }

    fn return_queued(&mut self) {
        let returned =
            |jobs: Jobs| Finished { outcome: jobs.ended(Verdict::Returned), messages: Vec::new() };
        let jobs = self.loner.give_back().into_iter().chain(self.threads.drain_queue());
        self.finished.extend(jobs.map(returned));
    }
}
