//! The sink that runs up to `-j` commands at once.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use fanpipe_core::{Feedback, Halt, Held, Offer, Sink, Stage, Watch, stdout_reader_is_gone};
use fanpipe_message::{Jobs, Load, Room, Verdict};

use super::lookahead::Lookahead;
use super::threads::Threads;
use super::{Finished, Runner};

/// A job that must run alone then goes back, in case another worker is idle by now.
const LONER_PATIENCE: Duration = Duration::from_millis(250);

pub struct Slots {
    threads: Threads,
    limit: u64,
    /// `None` if jobs can be handed back, so that the queue is only for the lookahead.
    mark: Option<Load>,
    lookahead: Lookahead,
    /// A job that must have no company, and until when it waits for the running ones to end.
    loner: Option<(Jobs, Instant)>,
    loner_runs: bool,
    held_back: bool,
    finished: VecDeque<Finished>,
}

impl Slots {
    pub fn new(runner: Runner, limit: u64, mark: Option<Load>) -> Self {
        Self {
            threads: Threads::new(runner),
            limit,
            mark,
            lookahead: Lookahead::default(),
            loner: None,
            loner_runs: false,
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
            self.loner_runs = false;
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
        if !self.finished.is_empty() {
            watch.deadline(Instant::now());
        } else if self.has_early_jobs() {
            self.lookahead.deadline().into_iter().for_each(|due| watch.deadline(due));
        }
    }

    fn start_queued(&mut self, now: Instant) -> Result<(), Halt> {
        if let Some((loner, _)) = self.loner.take_if(|_| self.threads.busy() == 0) {
            self.threads.run(loner)?;
            self.loner_runs = true;
        }
        while self.is_open()
            && self.threads.busy() < self.limit
            && let Some(job) = self.take_queued()
        {
            self.threads.run(job)?;
            self.lookahead.note_movement(now);
        }
        let looks_ahead = self.is_open() && self.mark.is_none();
        self.threads.waiting().low_water = looks_ahead.then(|| self.low_water());
        let loner_gives_up = self.loner.as_ref().is_some_and(|&(_, until)| now >= until);
        if loner_gives_up || (self.has_early_jobs() && self.lookahead.gives_up(now)) {
            self.return_queued();
        }
        Ok(())
    }

    fn is_open(&self) -> bool {
        !self.held_back && self.loner.is_none() && !self.loner_runs
    }

    fn has_early_jobs(&self) -> bool {
        self.mark.is_none() && self.queued().messages > 0
    }

    fn queued(&self) -> Load {
        self.threads.waiting().queue.load()
    }

    fn take_queued(&self) -> Option<Jobs> {
        self.threads.waiting().queue.take_first(1)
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
        let taken = self.threads.busy() + self.queued().messages;
        match self.mark {
            Some(mark) => Room::under(mark, self.queued()),
            None if self.is_open() => Room::UNLIMITED.at_most(capacity.saturating_sub(taken)),
            None => Room::NONE,
        }
    }

    fn put(&mut self, jobs: Jobs, now: Instant) -> Result<(), Halt> {
        match jobs.history.runs_alone() {
            true => self.loner = Some((jobs, now + LONER_PATIENCE)),
            false => self.threads.waiting().queue.push(jobs),
        }
        self.start_queued(now)
    }

    fn feedback(&mut self) -> Option<Feedback> {
        Some(Feedback::Outcome(self.next_finished()?.outcome))
    }

    fn offer(&self) -> Offer {
        let has_enough = self.queued().messages > self.low_water();
        Offer::window(if has_enough { Room::NONE } else { self.room() }, self.queued())
    }

    fn held(&self) -> Held {
        let mark = self.mark.unwrap_or(Load::UNLIMITED);
        Held { queued: self.queued(), mark, commands: self.threads.busy(), ..Held::default() }
    }

    fn return_queued(&mut self) {
        let returned =
            |jobs: Jobs| Finished { outcome: jobs.ended(Verdict::Returned), messages: Vec::new() };
        let loner = self.loner.take().map(|(loner, _)| loner);
        let queued = self.threads.waiting().queue.drain();
        self.finished.extend(loner.into_iter().chain(queued).map(returned));
    }
}
