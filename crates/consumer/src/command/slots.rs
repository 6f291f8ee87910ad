//! The sink that runs up to `-j` commands at once, each on a thread.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Instant;

use fanpipe_core::{Feedback, Halt, Held, Sink, Stage, Watch, stdout_reader_is_gone, wake};
use fanpipe_message::{Jobs, Load, Queue, Room, Verdict};

use super::{Finished, Runner};

/// The way to give a job to one thread.
type Slot = Sender<Assignment>;

/// A job, with the slot itself, which comes back with the result to be used again.
struct Assignment(Jobs, Slot);

type Report = (Slot, Result<Finished, Halt>);

pub struct Slots {
    runner: Arc<Runner>,
    limit: u64,
    running: u64,
    /// Threads start as they are needed, and wait here between jobs.
    idle: Vec<Slot>,
    queue: Queue,
    /// `None` if jobs can be handed back, so that none is taken without a free slot.
    mark: Option<Load>,
    held_back: bool,
    /// Whether the running job must have no company.
    alone: bool,
    report: Sender<Report>,
    reports: Receiver<Report>,
    finished: VecDeque<Finished>,
}

impl Slots {
    pub fn new(runner: Runner, limit: u64, mark: Option<Load>) -> Self {
        let (report, reports) = mpsc::channel();
        Self {
            runner: Arc::new(runner),
            limit,
            running: 0,
            idle: Vec::new(),
            queue: Queue::default(),
            mark,
            held_back: false,
            alone: false,
            report,
            reports,
            finished: VecDeque::new(),
        }
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Frees the slots whose commands have ended.
    pub fn collect(&mut self) -> Result<(), Halt> {
        for (slot, finished) in self.reports.try_iter() {
            self.running -= 1;
            self.alone = false;
            self.idle.push(slot);
            let finished = finished?;
            if let Verdict::Failed(reason) = &finished.outcome.verdict {
                log::warn!("{} failed: {reason}", finished.outcome.jobs.batch.first());
            }
            self.finished.push_back(finished);
        }
        Ok(())
    }

    pub fn next_finished(&mut self) -> Option<Finished> {
        self.finished.pop_front()
    }

    /// Stops or resumes the starting of commands.
    pub fn hold_back(&mut self, hold: bool) -> Result<(), Halt> {
        self.held_back = hold;
        self.start_queued()
    }

    fn start_queued(&mut self) -> Result<(), Halt> {
        while self.free_slots() > 0
            && (self.running == 0 || !self.next_runs_alone())
            && let Some(job) = self.queue.take_first(1)
        {
            self.alone = job.history.runs_alone();
            let slot = self.idle.pop().map_or_else(|| self.start_thread(), Ok)?;
            slot.send(Assignment(job, slot.clone()))?;
            self.running += 1;
        }
        Ok(())
    }

    fn free_slots(&self) -> u64 {
        if self.held_back || self.alone { 0 } else { self.limit - self.running }
    }

    fn next_runs_alone(&self) -> bool {
        self.queue.front().is_some_and(|jobs| jobs.history.runs_alone())
    }

    fn start_thread(&self) -> std::io::Result<Slot> {
        let (slot, assignments) = mpsc::channel();
        let (runner, report) = (Arc::clone(&self.runner), self.report.clone());
        std::thread::Builder::new().name("slot".into()).spawn(move || {
            for Assignment(job, slot) in assignments {
                let _ = report.send((slot, runner.run(job)));
                wake();
            }
        })?;
        Ok(slot)
    }
}

impl Stage for Slots {
    fn advance(&mut self, _now: Instant) -> Result<(), Halt> {
        self.collect()?;
        if self.finished.is_empty() && stdout_reader_is_gone() {
            return Err(Halt::ReaderGone);
        }
        self.start_queued()
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        watch.stdout_closing();
    }
}

impl Sink for Slots {
    fn room(&self) -> Room {
        match self.mark {
            Some(mark) => Room::under(mark, self.queue.load()),
            None if self.queue.is_empty() => Room::UNLIMITED.at_most(self.free_slots()),
            // A job that must run alone is waiting for the others to end.
            None => Room::NONE,
        }
    }

    fn put(&mut self, jobs: Jobs, _now: Instant) -> Result<(), Halt> {
        self.queue.push(jobs);
        self.start_queued()
    }

    fn feedback(&mut self) -> Option<Feedback> {
        Some(Feedback::Outcome(self.next_finished()?.outcome))
    }

    fn held(&self) -> Held {
        let mark = self.mark.unwrap_or(Load::UNLIMITED);
        Held { queued: self.queue.load(), mark, commands: self.running, ..Held::default() }
    }

    fn return_queued(&mut self) {
        let returned =
            |jobs: Jobs| Finished { outcome: jobs.ended(Verdict::Returned), messages: Vec::new() };
        self.finished.extend(self.queue.drain().map(returned));
    }
}

/// Commands still run here only after a second signal, or when there is no use in their output.
impl Drop for Slots {
    fn drop(&mut self) {
        self.runner.groups.kill_all();
    }
}
