//! What peers say to each other.

use std::time::Duration;

use crate::{Detail, Extensions, Jobs, Load, Part, QueueName, Stream, Verdict};
use bytes::Bytes;

/// A job remembers this many of the workers on which it failed.
pub(crate) const MOST_AVOIDED: usize = 8;

/// A receiver lists one worker more than a job can avoid. So if a device has any worker that a job
/// does not avoid, its list shows one.
pub(crate) const MOST_LISTED_WORKERS: usize = MOST_AVOIDED + 1;

/// One message of the protocol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Packet {
    Hello(Hello),
    /// Ends the session. The reason is empty if nothing is wrong.
    Bye(String),
    Ping,
    /// The extensions that the peer supports from now on. The first of a session also lists the queues
    /// that the peer is in, or none if it is in all.
    Extensions(Extensions, Vec<QueueName>),
    /// A packet on the channel with this number.
    OnChannel(u64, Box<Packet>),
    /// Closes the channel with this number. A receiver that refuses one gives a reason.
    Close(u64, String),
    /// Concerns the files of the job with this number.
    Transfer {
        job: u64,
        part: Part,
    },

    /// From a sender: all jobs of this run have been stored. From a receiver: that is on disk.
    Complete(u64),

    // From a sender:
    /// The jobs of this run should end now, and be handed back.
    Kill(u64),
    Jobs(Jobs),
    /// Opens a channel with this number for a named queue.
    Open(u64, QueueName),
    /// Whether it has jobs that wait for credit.
    Want(bool),
    Producer(u64, ProducerState),
    /// The job with this number may send this much more output.
    OutputCredit {
        job: u64,
        more: u64,
    },

    // From a receiver:
    Report(Report),
    Workers(Workers),
    /// A piece of the output of the job with this number.
    Output {
        job: u64,
        stream: Stream,
        bytes: Bytes,
    },
}

/// A packet as one ZeroMQ message. Jobs and output have their own frame, so that they need not be
/// copied.
#[derive(Clone, Debug)]
pub struct Frames {
    pub header: Bytes,
    pub body: Option<Bytes>,
}

/// How a peer introduces itself at the start of a session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hello {
    pub role: Role,
    /// Random, and new with each process.
    pub id: u64,
    pub name: String,
    /// The largest job, or output of a job, that it accepts.
    pub max_size: u64,
    /// Its heartbeat timeout: it gives up on a peer that is silent for this long.
    pub timeout: Duration,
    /// How long ago its process started.
    pub age: Duration,
    /// Whether it can read the packet that lists extensions.
    pub is_extensible: bool,
}

/// What a peer does with jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Deals jobs out.
    Sender = 1,
    /// Runs jobs, and so may be killed by one.
    Worker = 2,
    /// Prints jobs, many at a time.
    Printer = 3,
    /// Passes jobs on.
    Device = 4,
}

/// The state of a producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProducerState {
    /// It may still send jobs.
    Active = 1,
    /// Each of its jobs has succeeded or failed for good.
    Ended = 2,
    /// It vanished, or stopped before its work was done.
    Lost = 3,
}

impl ProducerState {
    pub const ALL: [Self; 3] = [Self::Active, Self::Ended, Self::Lost];
}

/// A receiver's new credit and outcomes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// How many jobs have arrived in this session.
    pub seen: u64,
    /// How much may be sent after those. It replaces all earlier credit.
    pub credit: Load,
    pub outcomes: Vec<Range>,
}

/// The outcome of consecutive jobs, by their numbers in the session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range {
    pub first: u64,
    pub count: u64,
    pub verdict: Verdict,
    pub detail: Detail,
}

/// The id that every standard receiver has. Such a peer confirms nothing, so its jobs end as sent.
pub(crate) const STANDARD_RECEIVER: u64 = u64::MAX;

/// The workers that a receiver's jobs can reach.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Workers {
    /// The ids of some of the workers: all, if they are few.
    pub ids: Vec<u64>,
    /// Whether all jobs leave reliable mode there, so that their true outcomes are never known.
    pub hands_off: bool,
    /// Whether one of them takes consecutive jobs together, as with `--batch`.
    pub takes_runs: bool,
}

impl Workers {
    /// The workers of a tool that stands for all that is behind it.
    pub fn only(id: u64) -> Self {
        Self { ids: vec![id], ..Self::default() }
    }

    /// Whether one of them reports how a job ends.
    pub fn can_confirm(&self) -> bool {
        self.ids.iter().any(|&id| id != STANDARD_RECEIVER)
    }
}
