//! The jobs that wait for a slot.

use fanpipe_message::{Jobs, Load, Queue};

/// A job that has been tried before goes first. If it waited behind others, the loss of this worker
/// could be held against it again without its having started.
#[derive(Default)]
pub(super) struct Backlog {
    retries: Queue,
    fresh: Queue,
}

impl Backlog {
    pub fn push(&mut self, jobs: Jobs) {
        if jobs.history.attempt > 1 { self.retries.push(jobs) } else { self.fresh.push(jobs) }
    }

    /// Puts back a job that could not start.
    pub fn put_back(&mut self, job: Jobs) {
        self.retries.push(job);
    }

    pub fn pop(&mut self) -> Option<Jobs> {
        self.retries.take_first(1).or_else(|| self.fresh.take_first(1))
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Jobs> + use<> {
        self.retries.drain().chain(self.fresh.drain())
    }

    pub fn load(&self) -> Load {
        self.retries.load() + self.fresh.load()
    }
}
