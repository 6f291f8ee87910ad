//! A thread for each running command. They start as they are needed, and are used again.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use fanpipe_core::{Halt, wake};
use fanpipe_message::Jobs;

use super::{Finished, Runner};

/// The way to give a job to one thread.
type Thread = Sender<Assignment>;

/// A job, with the thread itself, which comes back with the result.
struct Assignment(Jobs, Thread);

type Report = (Thread, Result<Finished, Halt>);

pub struct Threads {
    runner: Arc<Runner>,
    busy: u64,
    idle: Vec<Thread>,
    report: Sender<Report>,
    reports: Receiver<Report>,
}

impl Threads {
    pub fn new(runner: Runner) -> Self {
        let (report, reports) = mpsc::channel();
        Self { runner: Arc::new(runner), busy: 0, idle: Vec::new(), report, reports }
    }

    pub fn busy(&self) -> u64 {
        self.busy
    }

    pub fn run(&mut self, job: Jobs) -> Result<(), Halt> {
        let thread = self.idle.pop().map_or_else(|| self.start_thread(), Ok)?;
        thread.send(Assignment(job, thread.clone()))?;
        self.busy += 1;
        Ok(())
    }

    pub fn next_finished(&mut self) -> Option<Result<Finished, Halt>> {
        let (thread, finished) = self.reports.try_recv().ok()?;
        self.busy -= 1;
        self.idle.push(thread);
        Some(finished)
    }

    fn start_thread(&self) -> std::io::Result<Thread> {
        let (thread, assignments) = mpsc::channel();
        let (runner, report) = (Arc::clone(&self.runner), self.report.clone());
        std::thread::Builder::new().name("slot".into()).spawn(move || {
            for Assignment(job, thread) in assignments {
                let _ = report.send((thread, runner.run(job)));
                wake();
            }
        })?;
        Ok(thread)
    }
}

/// Commands still run here only after a second signal, or when there is no use in their output.
impl Drop for Threads {
    fn drop(&mut self) {
        self.runner.groups.kill_all();
    }
}
