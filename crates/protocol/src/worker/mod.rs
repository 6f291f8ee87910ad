//! What a worker does with the jobs that it has been dealt: which start, which wait, and which go
//! back to their sender.
//!
//! The [`Scheduler`] decides, and an [`Executor`] runs the jobs. The consumer's executor starts
//! processes, and the simulation's lets virtual time pass.
//!
//! Quick jobs go to a persistent program in a *stream*, without waiting for their answers. The
//! scheduler *recalls* a stream that takes too long, and the jobs that the program gives back
//! return to their owner.

mod backlog;
mod backoff;
mod isolation;
mod prefetch;
mod punctuality;
mod scheduler;
mod slots;

use std::{io, iter};

use crate::{Batch, Jobs, Load, Outcome};

pub use scheduler::Scheduler;

/// A place for one running job. Slots are numbered from 1.
pub type Slot = u64;

#[derive(Clone, Copy)]
pub struct SchedulerConfig {
    /// The id in its greeting.
    pub id: u64,
    /// How many commands or programs run at once.
    pub slots: u64,
    pub grouping: Grouping,
    /// The most that may wait for a slot.
    pub mark: Load,
    /// Whether jobs can go back to their sender. If so, only those that were fetched early wait
    /// here. If not, the queue fills up to the mark.
    pub can_return: bool,
}

/// How many jobs a slot is given at once. They are always consecutive jobs of one producer, and a
/// job that is paced or tried again is always given by itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Grouping {
    /// Whatever is waiting, up to this many. They are worked on together.
    Batch(u64),
    /// Many while jobs are quick, and one while they are slow. Each has its own outcome.
    Stream,
}

/// Runs jobs. No method may wait for a job.
pub trait Executor {
    /// How many of these jobs, counted from the first, it could start together. It is at least 1.
    fn fitting(&self, jobs: &Jobs) -> u64 {
        jobs.len()
    }

    /// Starts jobs in a free slot. When the last ends, the executor calls [`Scheduler::finished`].
    ///
    /// If the worker is at fault, the executor gives the job the verdict `Returned`, or
    /// `Interrupted` if it has started. A job that cannot even be attempted comes back as the error.
    fn start(&mut self, slot: Slot, jobs: Jobs) -> Result<(), Box<Jobs>>;

    /// Asks for the jobs of this slot's stream that have not started. They end as `Returned`.
    fn recall(&mut self, slot: Slot);

    /// Ends the job in this slot at once, if it still runs. The slot may be used again.
    fn kill(&mut self, slot: Slot);

    /// Ends the job in this slot as a timeout would, which gives it a moment to clean up.
    fn terminate(&mut self, slot: Slot);

    /// Stops all running jobs, or lets them go on.
    fn set_suspended(&mut self, is_suspended: bool);
}

/// The messages that a job's output holds. They may be read from a file as they are needed.
pub type Messages = Box<dyn Iterator<Item = io::Result<Batch>> + Send>;

/// A job that has ended here.
pub struct Finished {
    pub outcome: Outcome,
    /// There are none unless its output is to be forwarded.
    pub messages: Messages,
    /// Whether it failed because something told it to stop, as with SIGTERM.
    pub was_signalled: bool,
}

impl From<Outcome> for Finished {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, messages: Box::new(iter::empty()), was_signalled: false }
    }
}
