//! Jobs: messages with the ids and history that they carry from a source to a sink.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::{Batch, Extensions, Place, Room};

/// A label that a source puts on its jobs, so that it recognises them when their outcomes come
/// back. It has a meaning only inside one tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket {
    /// Which of the source's inputs, such as a connection, the jobs came from.
    pub lane: u64,
    /// The first job's number in that lane. The other jobs have the following numbers.
    pub index: u64,
}

impl Ticket {
    /// The ticket that comes `count` jobs later.
    pub fn after(self, count: u64) -> Self {
        Self { index: self.index + count, ..self }
    }
}

/// Identifies a job in every tool that it passes through. It is the same on every attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId {
    /// Identifies the sequence that the job belongs to, usually one run of a producer.
    pub run: u64,
    /// The job's place in that sequence, counted from 1.
    pub position: u64,
}

impl JobId {
    /// The id of the first job of a run.
    pub fn first_of(run: u64) -> Self {
        Self { run, position: 1 }
    }

    /// The id of the first job that is made from this job's output, as with `--forward`. Those jobs
    /// form a run of their own, which is the same on every attempt.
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
    /// The number of the job's current or next attempt, from 1. It grows whenever the job may have
    /// run.
    pub attempt: u32,
    /// How many times the job has failed.
    pub failures: u32,
    /// How many workers were lost while they held the job.
    pub losses: u32,
    /// The ids of the workers on which the job has failed or been interrupted, with the latest last.
    pub avoid: Vec<u64>,
}

impl History {
    /// The history of a job that has not run yet.
    pub const NEW: Self = Self { attempt: 1, failures: 0, losses: 0, avoid: Vec::new() };

    /// One lost worker is bad luck. After this many, the job is suspected of killing its workers.
    pub const SUSPECT_AFTER: u32 = 2;

    /// After this many lost workers, the job has one attempt left.
    pub const ALONE_AFTER: u32 = 4;

    /// Whether the job should be kept apart from others that may have killed a worker.
    pub fn is_suspect(&self) -> bool {
        self.losses >= Self::SUSPECT_AFTER
    }

    /// Whether the job must be the only one on its worker. One more lost worker would fail it, so
    /// no other job may be the cause of that.
    pub fn runs_alone(&self) -> bool {
        self.losses >= Self::ALONE_AFTER
    }
}

/// A range of consecutive jobs that have the same history. It refers to them without holding their
/// messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// The [`Ticket::index`] of the first job.
    pub first: u64,
    /// The number of jobs.
    pub count: u64,
    /// The history of each of them.
    pub history: History,
}

impl Span {
    /// The same jobs, with one more attempt counted.
    #[must_use]
    pub fn after_run(mut self) -> Self {
        self.history.attempt = self.history.attempt.saturating_add(1);
        self
    }
}

/// When a job was dealt, by its owner's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// The owner's id.
    pub owner: u64,
    /// Microseconds since a moment of the owner's choice.
    pub micros: u64,
}

/// The peer that some jobs have come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Peer {
    /// A reliable sender, with the process id and the name in its greeting.
    Process { id: u64, name: Arc<str> },
    /// A plain or pubsub sender, by the descriptor of its connection.
    Connection(i32),
}

/// A batch on its way from a source to a sink. Each message in it is one job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Jobs {
    /// The jobs' messages.
    pub batch: Batch,
    /// The label by which the source recognises the jobs.
    pub ticket: Ticket,
    /// The id of the first job. The other jobs have the following positions.
    pub id: JobId,
    /// The history of each of the jobs.
    pub history: History,
    /// Whether a command's output goes back in the outcome, instead of being printed.
    pub wants_output: bool,
    /// Whether their owner must learn how they end, so that no standard receiver may have them.
    pub needs_outcome: bool,
    /// Whether they are part of a long backlog, which is dealt in runs and not one job at a time.
    pub in_long_backlog: bool,
    /// Whether a failure of theirs may make their owner stop, as under `--max-fails`.
    pub may_stop_run: bool,
    /// Whether each frame is one field of a table's row, even if it is the only frame.
    pub has_fields: bool,
    /// The extensions that they use, if their receiver supports those.
    pub extensions: Extensions,
    /// When they were dealt, if they use [`Extensions::PACED`].
    pub stamp: Stamp,
    /// Why they fail without being sent, if their source has found that they cannot run.
    pub defect: Option<Arc<str>>,
    /// Who sent the jobs to this tool, if that is known.
    pub sender: Option<Peer>,
    /// The queue through which they came to this tool.
    pub place: Place,
}

impl Jobs {
    /// Jobs that have not run yet, with ids from `id` on.
    pub fn new(batch: Batch, id: JobId) -> Self {
        Self {
            batch,
            ticket: Ticket::default(),
            id,
            history: History::NEW,
            wants_output: false,
            needs_outcome: false,
            in_long_backlog: false,
            may_stop_run: false,
            has_fields: false,
            extensions: Extensions::empty(),
            stamp: Stamp::default(),
            defect: None,
            sender: None,
            place: Place::default(),
        }
    }

    /// Gives the batch the ids from `next` on, and moves `next` past them.
    pub fn numbered(batch: Batch, next: &mut JobId) -> Self {
        let jobs = Self::new(batch, *next);
        *next = next.after(jobs.len());
        jobs
    }

    /// The number of jobs.
    pub fn len(&self) -> u64 {
        self.batch.len()
    }

    /// Whether there are no jobs.
    pub fn is_empty(&self) -> bool {
        self.batch.is_empty()
    }

    /// Removes and returns as many leading jobs as `room` admits, or `None` if it admits none.
    pub fn take_front(&mut self, room: Room) -> Option<Self> {
        let batch = self.batch.take_front(room);
        if batch.is_empty() {
            return None;
        }
        let (history, defect, sender) =
            (self.history.clone(), self.defect.clone(), self.sender.clone());
        let front = Self { batch, history, defect, sender, place: self.place.clone(), ..*self };
        self.ticket.index += front.len();
        self.id = self.id.after(front.len());
        Some(front)
    }

    /// Removes and returns up to `count` leading jobs, or `None` if that is none.
    pub fn take_first(&mut self, count: u64) -> Option<Self> {
        self.take_front(Room::UNLIMITED.at_most(count))
    }

    /// The first job by itself. There must be one.
    pub fn first(&self) -> Self {
        self.clone().take_first(1).expect("there is a job")
    }

    /// Their stamp, if their owner spaces the starts of its jobs.
    pub fn paced(&self) -> Option<Stamp> {
        self.extensions.contains(Extensions::PACED).then_some(self.stamp)
    }

    /// The tickets of all the jobs.
    pub fn tickets(&self) -> Range<Ticket> {
        self.ticket..self.ticket.after(self.len())
    }

    /// Removes and returns the jobs of this run whose ticket index is below `before`, if any.
    pub fn take_cancelled(&mut self, run: u64, before: u64) -> Option<Self> {
        let count = before.checked_sub(self.ticket.index).filter(|_| self.id.run == run)?;
        self.take_first(count)
    }

    /// The range of ticket indexes that these jobs cover, with their history.
    pub fn span(&self) -> Span {
        Span { first: self.ticket.index, count: self.len(), history: self.history.clone() }
    }
}
