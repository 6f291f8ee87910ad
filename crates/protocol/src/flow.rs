//! What the receiving and the sending half of one tool tell each other.

use std::time::Duration;

use crate::{Extensions, Load, Part, ProducerState, Room, Ticket, Workers};

/// The most bytes that a receiver asks for at once. It is enough to keep a fast one busy.
pub(crate) const WINDOW: u64 = 4 << 20;

/// What a tool can take on, as its sink tells its source at the end of each turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// How much its senders may send, all together.
    pub credit: Load,
    /// If standard receivers give some of that credit: how much may be jobs that need an outcome.
    pub confirmed: Option<Load>,
    /// If workers that take no blocks give some of that credit: how much may be blocks.
    pub for_blocks: Option<Load>,
    /// The extensions that it supports at present.
    pub extensions: Extensions,
    /// The workers that it passes jobs to; `None` if this tool does the work itself.
    pub workers: Option<Workers>,
    /// If it owns its jobs: how many of them those workers hold.
    pub dealt: u64,
}

impl Capacity {
    /// The capacity of a tool with this much room, which holds `held` already.
    pub fn window(room: Room, held: Load) -> Self {
        let window = Load::new(u64::MAX, WINDOW.saturating_sub(held.bytes));
        let credit = if room.is_none() { Load::ZERO } else { room.free().min(window) };
        Self {
            credit,
            confirmed: None,
            for_blocks: None,
            extensions: Extensions::all() - Extensions::COMPLETION,
            workers: None,
            dealt: 0,
        }
    }

    /// The same capacity, for no more than this many jobs.
    pub fn at_most(mut self, jobs: u64) -> Self {
        self.credit.messages = self.credit.messages.min(jobs);
        self
    }
}

/// What a tool's sink is told, by its source or by the tool itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// Whether some sender has jobs that wait for credit.
    Backlog(bool),
    /// Whether outcomes are piling up in the source, so that no new job should start.
    Congested(bool),
    /// How long it takes from asking for a job until it arrives.
    RoundTrip(Duration),
    /// The producer with this id has become active, has ended or was lost.
    Producer(u64, ProducerState),
    /// A sender has gone. The tickets of its jobs have this `lane`.
    SenderLeft(u64),
    /// The running job with this ticket may send this many more bytes of output.
    OutputCredit(Ticket, u64),
    /// A part of this attempt's [`Transfer`](crate::Transfer). A worker's sink receives it, and a
    /// run's sink sends it.
    Transfer(Ticket, Part),
    /// The jobs of this run should end now, even those that are running.
    Kill(u64),
    /// The producer of this run has stored all its input, and waits for a spool to record that.
    Complete(u64),
    /// A signal has told the tool to stop. The turns go on until its jobs are finished or
    /// `--linger` has run out.
    Shutdown,
    /// `--linger` has run out, so the jobs that have not started should go back.
    LingerExpired,
    /// The tool closes, and this is how its own work has ended.
    Closing(ProducerState),
}
