//! A thread for each running command. They start as they are needed, and are used again.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard};

use fanpipe_core::{Halt, wake};
use fanpipe_message::{Jobs, Load, Queue};

use super::lookahead::was_quick;
use super::{Finished, Runner};

/// The way to give a job to one thread.
type Thread = Sender<Assignment>;

/// A job, with the thread itself, which comes back once it is free.
struct Assignment(Jobs, Thread);

type Report = (Option<Thread>, Result<Finished, Halt>);

/// The jobs that wait for a thread.
#[derive(Default)]
struct Waiting {
    queue: Queue,
    low_water: Option<u64>,
}

pub struct Threads {
    runner: Arc<Runner>,
    waiting: Arc<Mutex<Waiting>>,
    busy: u64,
    idle: Vec<Thread>,
    report: Sender<Report>,
    reports: Receiver<Report>,
}

impl Threads {
    pub fn new(runner: Runner) -> Self {
        let (report, reports) = mpsc::channel();
        let (runner, waiting) = (Arc::new(runner), Arc::default());
        Self { runner, waiting, busy: 0, idle: Vec::new(), report, reports }
    }

    pub fn busy(&self) -> u64 {
        self.busy
    }

    pub fn queued(&self) -> Load {
        self.waiting().queue.load()
    }

    pub fn enqueue(&self, jobs: Jobs) {
        self.waiting().queue.push(jobs);
    }

    pub fn dequeue(&self) -> Option<Jobs> {
        self.waiting().queue.take_first(1)
    }

    pub fn drain_queue(&self) -> Vec<Jobs> {
        self.waiting().queue.drain().collect()
    }

    /// With a `low_water`, a thread whose job was quick takes the next by itself. It wakes the main
    /// thread only once that few are left, so that outcomes and new jobs travel in groups.
    pub fn let_run_on(&self, low_water: Option<u64>) {
        self.waiting().low_water = low_water;
    }

    pub fn run(&mut self, job: Jobs) -> Result<(), Halt> {
        let thread = self.idle.pop().map_or_else(|| self.start_thread(), Ok)?;
        thread.send(Assignment(job, thread.clone()))?;
        self.busy += 1;
        Ok(())
    }

    pub fn next_finished(&mut self) -> Option<Result<Finished, Halt>> {
        let (thread, finished) = self.reports.try_recv().ok()?;
        self.busy -= u64::from(thread.is_some());
        self.idle.extend(thread);
        Some(finished)
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().expect("no holder panics")
    }

    fn start_thread(&self) -> std::io::Result<Thread> {
        let (thread, assignments) = mpsc::channel();
        let (runner, waiting) = (Arc::clone(&self.runner), Arc::clone(&self.waiting));
        let report = self.report.clone();
        std::thread::Builder::new().name("slot".into()).spawn(move || {
            for Assignment(job, thread) in assignments {
                let mut finished = runner.run(job);
                while let Some((next, is_low)) = next_after(&finished, &waiting) {
                    let _ = report.send((None, finished));
                    is_low.then(wake);
                    finished = runner.run(next);
                }
                let _ = report.send((Some(thread), finished));
                wake();
            }
        })?;
        Ok(thread)
    }
}

/// The job that a thread may take by itself, and whether few are left then.
fn next_after(finished: &Result<Finished, Halt>, waiting: &Mutex<Waiting>) -> Option<(Jobs, bool)> {
    finished.as_ref().ok().filter(|finished| was_quick(&finished.outcome))?;
    let Waiting { queue, low_water } = &mut *waiting.lock().expect("no holder panics");
    let (low_water, next) = ((*low_water)?, queue.take_first(1)?);
    Some((next, queue.load().messages <= low_water))
}

/// Commands still run here only after a second signal, or when there is no use in their output.
impl Drop for Threads {
    fn drop(&mut self) {
        self.runner.groups.kill_all();
    }
}
