//! What goes forward through a tool.

use std::fmt;

use crate::{Batch, Detail, Outcome, Room, Verdict};

/// How a source recognises its jobs when they come back. Nothing else reads it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    /// Which of the source's inputs they came from.
    pub lane: u64,
    /// The first job's number in that lane; the others follow on.
    pub index: u64,
}

/// Names a job from end to end, on every attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId {
    pub run: u64,
    /// Its place in the run's input, from 1.
    pub position: u64,
}

impl JobId {
    pub fn first_of(run: u64) -> Self {
        Self { run, position: 1 }
    }

    /// The first id of the jobs that this one's output becomes: a run of their own, and the same
    /// one on every attempt.
    pub fn first_child(self) -> Self {
        // An odd multiplier spreads neighbouring positions over all the bits.
        Self::first_of(
            (self.run ^ self.position).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32),
        )
    }

    /// The id that comes `count` jobs later.
    pub fn after(self, count: u64) -> Self {
        Self { position: self.position.wrapping_add(count), ..self }
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{}", self.run, self.position)
    }
}

/// What has happened to a job so far.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct History {
    /// From 1. It grows whenever the job may have run.
    pub attempt: u32,
    pub failures: u32,
    /// How many workers were lost while they held it.
    pub losses: u32,
    /// The workers on which it has failed, the latest last.
    pub avoid: Vec<u64>,
}

impl History {
    pub const NEW: Self = Self { attempt: 1, failures: 0, losses: 0, avoid: Vec::new() };

    /// A job that may kill its worker must take no other job along.
    pub fn runs_alone(&self) -> bool {
        self.losses > 0
    }
}

/// Consecutive jobs with the same history, by their tickets' indexes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub first: u64,
    pub count: u64,
    pub history: History,
}

impl Span {
    #[must_use]
    pub fn after_run(mut self) -> Self {
        self.history.attempt = self.history.attempt.saturating_add(1);
        self
    }
}

/// A batch on its way from a source to a sink.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Jobs {
    pub batch: Batch,
    pub ticket: Ticket,
    /// The first job's; the others follow on.
    pub id: JobId,
    pub history: History,
    /// Whether a command's output goes back in the outcome, instead of being printed.
    pub wants_output: bool,
}

impl Jobs {
    pub fn new(batch: Batch, id: JobId) -> Self {
        Self { batch, ticket: Ticket::default(), id, history: History::NEW, wants_output: false }
    }

    /// Gives the batch the ids from `next` on, and moves `next` past them.
    pub fn numbered(batch: Batch, next: &mut JobId) -> Self {
        let jobs = Self::new(batch, *next);
        *next = next.after(jobs.len());
        jobs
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
        let front = Self { batch, history: self.history.clone(), ..*self };
        self.ticket.index += front.len();
        self.id = self.id.after(front.len());
        Some(front)
    }

    /// Removes up to `count` leading jobs, if that is any.
    pub fn take_first(&mut self, count: u64) -> Option<Self> {
        self.take_front(Room::UNLIMITED.at_most(count))
    }

    pub fn span(&self) -> Span {
        Span { first: self.ticket.index, count: self.len(), history: self.history.clone() }
    }

    pub fn ended(self, verdict: Verdict) -> Outcome {
        Outcome { jobs: self, verdict, detail: Detail::default() }
    }
}
