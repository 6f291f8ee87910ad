//! What a worker does with the jobs that it has been dealt: which start, which wait, and which go
//! back to their sender.
//!
//! The [`Scheduler`] decides, and an [`Executor`] runs the jobs. The consumer's executor starts
//! processes, and the simulation's lets virtual time pass.

mod isolation;
mod prefetch;
mod scheduler;

use fanpipe_message::{Batch, Jobs, Outcome};

pub use scheduler::{Scheduler, Settings};

/// A place for one running job. Slots are numbered from 1.
pub type Slot = u64;

/// Runs jobs. No method may wait for a job.
pub trait Executor {
    /// Starts a job in a free slot. When it ends, the executor calls [`Scheduler::finished`].
    fn start(&mut self, slot: Slot, job: Jobs);

    /// Ends the job in this slot at once.
    fn kill(&mut self, slot: Slot);
}

/// A job that has ended here.
pub struct Finished {
    pub outcome: Outcome,
    /// The messages that its output holds, if they are to be forwarded.
    pub messages: Vec<Batch>,
}

impl From<Outcome> for Finished {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, messages: Vec::new() }
    }
}
