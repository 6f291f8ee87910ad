//! The executor with a thread for each slot. The thread runs a command for each job or batch, or
//! else serves a persistent program.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use fanpipe_core::Halt;
use fanpipe_os::{start_thread, wake};
use fanpipe_protocol::worker::{Executor, Scheduler, Slot};
use fanpipe_protocol::{Jobs, Verdict};

use super::Runner;

/// The slots' threads share the scheduler with the main thread, for *chaining*: a slot whose job has
/// succeeded starts the next early job at once, where a turn would first have to wake the main
/// thread. See `Scheduler::finished`.
pub type SharedScheduler = Mutex<Scheduler<Threads>>;

/// What a slot's thread does, until its inbox is closed. An error is the consumer's own.
pub type Serve = fn(Slot, &Receiver<Jobs>, &Runner, &Weak<SharedScheduler>) -> Result<(), Halt>;

pub struct Threads {
    runner: Arc<Runner>,
    serve: Serve,
    scheduler: Weak<SharedScheduler>,
    /// A thread starts when its slot is first used.
    inboxes: BTreeMap<Slot, Sender<Jobs>>,
    pub alive: u64,
    /// The slots that have been given a job, and whose threads are alive.
    pub used: BTreeSet<Slot>,
    /// How many persistent programs have ended badly for good.
    pub bad_ends: u64,
    /// An error that is the consumer's own, and not a job's.
    pub halt: Option<Halt>,
}

impl Threads {
    pub fn new(runner: Runner, serve: Serve, scheduler: Weak<SharedScheduler>) -> Self {
        Self {
            runner: Arc::new(runner),
            serve,
            scheduler,
            inboxes: BTreeMap::new(),
            alive: 0,
            used: BTreeSet::new(),
            bad_ends: 0,
            halt: None,
        }
    }

    /// The way to a slot's thread, which is started if necessary.
    pub fn inbox(&mut self, slot: Slot) -> io::Result<&Sender<Jobs>> {
        Ok(match self.inboxes.entry(slot) {
            Entry::Occupied(inbox) => inbox.into_mut(),
            Entry::Vacant(place) => {
                let (inbox, jobs) = mpsc::channel();
                let (runner, serve, scheduler) =
                    (Arc::clone(&self.runner), self.serve, self.scheduler.clone());
                start_thread("slot", move || {
                    let result = serve(slot, &jobs, &runner, &scheduler);
                    update(&scheduler, |Scheduler { executor, .. }| {
                        executor.alive -= 1;
                        executor.used.remove(&slot);
                        executor.halt = executor.halt.take().or(result.err());
                        true
                    });
                })?;
                self.alive += 1;
                place.insert(inbox)
            }
        })
    }

    /// Tells the threads that no more jobs will come. Returns whether they have all ended.
    pub fn close(&mut self) -> bool {
        self.inboxes.clear();
        self.alive == 0
    }
}

impl Executor for Threads {
    fn fitting(&self, jobs: &Jobs) -> u64 {
        self.runner.line.fitting(jobs)
    }

    fn start(&mut self, slot: Slot, job: Jobs) -> Result<(), Box<Jobs>> {
        self.runner.groups.reopen(slot);
        self.runner.programs.forget_requests(slot);
        self.used.insert(slot);
        match self.inbox(slot) {
            Ok(inbox) => inbox.send(job).map_err(|unsent| unsent.0.into()),
            Err(error) => {
                super::fault::warn(&error.to_string());
                Err(job.into())
            }
        }
    }

    fn recall(&mut self, slot: Slot) {
        self.runner.programs.recall(slot);
    }

    fn kill(&mut self, slot: Slot) {
        self.runner.groups.kill(slot);
    }

    fn terminate(&mut self, slot: Slot) {
        log::info!("slot {slot}: its job has been cancelled, and is ended");
        match self.runner.is_persistent {
            // Only the slot's thread knows whether the program is still at work on the job.
            true => self.runner.programs.cancel(slot),
            false => self.runner.groups.terminate(slot),
        }
    }

    fn set_suspended(&mut self, is_suspended: bool) {
        self.runner.groups.set_suspended(is_suspended);
    }
}

/// Runs a command for each job or batch in `inbox`.
pub fn run_commands(
    slot: Slot,
    inbox: &Receiver<Jobs>,
    runner: &Runner,
    scheduler: &Weak<SharedScheduler>,
) -> Result<(), Halt> {
    for jobs in inbox {
        let _listed = runner.activity.list(slot, &jobs, jobs.len(), Duration::ZERO);
        let (ready, mut ended) = runner.prepare_files(jobs)?;
        for jobs in ready {
            let mut finished = runner.run(slot, jobs)?;
            runner.finish_files(&mut finished);
            ended.push(finished);
        }
        // The scheduler decides by the last of them whether the slot goes straight on.
        ended.sort_by_key(|finished| finished.outcome.verdict != Verdict::Done);
        let Some(finished) = ended.pop() else { continue };
        update(scheduler, |scheduler| {
            ended.into_iter().for_each(|each| scheduler.answered(slot, each, Instant::now()));
            if finished.outcome.verdict == Verdict::Returned {
                // This ends the thread, which counts towards the same limit as commands do.
                scheduler.executor.inboxes.remove(&slot);
            }
            scheduler.finished(slot, finished, Instant::now())
        });
    }
    Ok(())
}

/// `change` returns whether the main thread should take a turn.
pub fn update(
    scheduler: &Weak<SharedScheduler>,
    change: impl FnOnce(&mut Scheduler<Threads>) -> bool,
) {
    let Some(scheduler) = scheduler.upgrade() else { return };
    let needs_turn = change(&mut scheduler.lock().expect("no holder panics"));
    needs_turn.then(wake);
}
