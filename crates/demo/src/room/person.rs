//! One attendee, who is a consumer and may be a producer too.

use std::collections::VecDeque;
use std::time::Instant;

use fanpipe_protocol::Jobs;

use super::links::secret;

/// A job that the device has dealt to someone.
#[derive(Clone)]
pub struct Job {
    /// Identifies this delivery. A job that is dealt again gets a new id.
    pub id: u64,
    /// The tag of its producer.
    pub from: String,
    pub from_name: String,
    pub text: String,
    /// The job as it came from the consumer's socket.
    pub original: Jobs,
}

/// What a producer is to send, and how far it has got.
#[derive(Default)]
pub struct Outbox {
    /// Texts that are not in the producer's queue yet.
    pub unsent: VecDeque<String>,
    /// How many wait in the producer's queue.
    pub queue: u64,
    /// How many have gone into that queue in this round.
    pub sent: u64,
}

/// What became of the jobs that a consumer held when it ended.
#[derive(Clone, Copy, Default)]
pub struct Crash {
    pub lost: u64,
    pub returned: u64,
}

pub struct Person {
    pub tag: u32,
    pub name: String,
    /// The secret with which a page comes back as this person.
    pub token: String,
    /// How many pages show this person now.
    pub pages: usize,
    /// When a page last did.
    pub last_seen: Instant,
    pub last_message: Option<Instant>,
    /// Counts this person's crashes. Each one takes their socket with it.
    pub crashes: u64,
    /// Set from a crash until the restart.
    pub is_crashed: bool,
    pub work: Work,
}

/// What a person has and has done in this round.
#[derive(Default)]
pub struct Work {
    /// The first is in their hand, and the others are their pile.
    pub jobs: VecDeque<Job>,
    /// Jobs that are done, which the consumer has yet to report.
    pub finished: Vec<Job>,
    pub outbox: Outbox,
    pub dealt: u64,
    pub done: u64,
    pub lost: u64,
    pub last_crash: Option<Crash>,
}

impl Person {
    pub fn new(tag: u32, name: &str, now: Instant) -> Self {
        Self {
            tag,
            name: name.into(),
            token: secret(),
            pages: 0,
            last_seen: now,
            last_message: None,
            crashes: 0,
            is_crashed: false,
            work: Work::default(),
        }
    }

    pub fn pile_size(&self) -> usize {
        self.work.jobs.len().saturating_sub(1)
    }
}
