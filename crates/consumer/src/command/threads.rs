//! The executor that runs a command for each job, with a thread for each slot.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use fanpipe_core::{Halt, wake};
use fanpipe_message::{Jobs, Verdict};
use fanpipe_protocol::worker::{Executor, Scheduler, Slot};

use super::Runner;

/// The slots' threads share the scheduler with the main thread. A slot can then go on to its next
/// job without waiting for the main thread to wake up.
pub type SharedScheduler = Mutex<Scheduler<Threads>>;

pub struct Threads {
    runner: Arc<Runner>,
    scheduler: Weak<SharedScheduler>,
    /// A thread starts when its slot is first used.
    inboxes: BTreeMap<Slot, Sender<Jobs>>,
    /// An error that is the consumer's own, and not a job's.
    pub halt: Option<Halt>,
}

impl Threads {
    pub fn new(runner: Runner, scheduler: Weak<SharedScheduler>) -> Self {
        Self { runner: Arc::new(runner), scheduler, inboxes: BTreeMap::new(), halt: None }
    }

    fn inbox(&mut self, slot: Slot) -> io::Result<&Sender<Jobs>> {
        Ok(match self.inboxes.entry(slot) {
            Entry::Occupied(inbox) => inbox.into_mut(),
            Entry::Vacant(place) => {
                let (inbox, jobs) = mpsc::channel();
                let (runner, scheduler) = (Arc::clone(&self.runner), self.scheduler.clone());
                std::thread::Builder::new().name("slot".into()).spawn(move || {
                    jobs.into_iter().for_each(|job| run(slot, job, &runner, &scheduler));
                })?;
                place.insert(inbox)
            }
        })
    }
}

impl Executor for Threads {
    fn fitting(&self, jobs: &Jobs) -> u64 {
        self.runner.line.fitting(jobs)
    }

    fn start(&mut self, slot: Slot, job: Jobs) -> Result<(), Box<Jobs>> {
        self.runner.groups.reopen(slot);
        match self.inbox(slot) {
            Ok(inbox) => inbox.send(job).map_err(|unsent| unsent.0.into()),
            Err(error) => {
                super::fault::warn(&format!("cannot start a thread (see ulimit -u): {error}"));
                Err(job.into())
            }
        }
    }

    fn kill(&mut self, slot: Slot) {
        self.runner.groups.kill(slot);
    }

    fn set_suspended(&mut self, is_suspended: bool) {
        self.runner.groups.set_suspended(is_suspended);
    }
}

fn run(slot: Slot, job: Jobs, runner: &Runner, scheduler: &Weak<SharedScheduler>) {
    let result = runner.run(slot, job);
    let Some(scheduler) = scheduler.upgrade() else { return };
    let mut scheduler = scheduler.lock().expect("no holder panics");
    if matches!(&result, Ok(finished) if finished.outcome.verdict == Verdict::Returned) {
        // This ends the thread, which counts towards the same limit as commands do.
        scheduler.executor.inboxes.remove(&slot);
    }
    let needs_turn = match result {
        Ok(finished) => scheduler.finished(slot, finished, Instant::now()),
        Err(halt) => {
            scheduler.executor.halt = Some(halt);
            true
        }
    };
    drop(scheduler);
    needs_turn.then(wake);
}
