//! What goes forward through a tool, and what comes back.

use crate::{Batch, Room};

/// How a source recognises its jobs when they come back. Nothing else reads it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    /// Which of the source's inputs they came from.
    pub lane: u64,
    /// The first job's number in that lane; the others follow on.
    pub index: u64,
}

/// A batch on its way from a source to a sink.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Jobs {
    pub batch: Batch,
    pub ticket: Ticket,
}

impl Jobs {
    pub fn new(batch: Batch) -> Self {
        Self { batch, ticket: Ticket::default() }
    }

    pub fn len(&self) -> u64 {
        self.batch.len()
    }

    pub fn is_empty(&self) -> bool {
        self.batch.is_empty()
    }

    /// Removes as many leading jobs as `room` admits, if that is any.
    pub fn take_front(&mut self, room: Room) -> Option<Self> {
        let batch = self.batch.take_front(room);
        if batch.is_empty() {
            return None;
        }
        let front = Self { batch, ..self.clone() };
        self.ticket.index += front.len();
        Some(front)
    }

    /// Removes up to `count` leading jobs, if that is any.
    pub fn take_first(&mut self, count: u64) -> Option<Self> {
        self.take_front(Room::UNLIMITED.at_most(count))
    }

    pub fn ended(self, verdict: Verdict) -> Outcome {
        Outcome { jobs: self, verdict }
    }
}

/// What became of a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Its command exited 0, or its line was written.
    Done,
    /// It was given to ZeroMQ, which confirms nothing.
    Sent,
    /// It failed, for this reason.
    Failed(String),
    /// There was no room for it.
    Dropped,
    /// It is handed back untouched.
    Returned,
}

/// Jobs on their way back. The sink gives up the very value that it was given, so a job cannot
/// end twice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub jobs: Jobs,
    pub verdict: Verdict,
}
