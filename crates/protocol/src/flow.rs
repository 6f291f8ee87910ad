//! What the receiving and the sending half of one tool tell each other in each turn.

use crate::{Load, Room};

use crate::{ProducerState, Workers};

/// The most bytes that a receiver asks for at once. It is enough to keep a fast one busy.
const WINDOW: u64 = 4 << 20;

/// What a tool can take on, as its sink tells its source at the end of each turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// How much its senders may send, all together.
    pub credit: Load,
    /// The workers that it passes jobs to; `None` if this tool does the work itself.
    pub workers: Option<Workers>,
}

impl Capacity {
    /// The offer of a tool with this much room, which holds `held` already.
    pub fn window(room: Room, held: Load) -> Self {
        let window = Load::new(u64::MAX, WINDOW.saturating_sub(held.bytes));
        let credit = if room.is_none() { Load::ZERO } else { room.free().min(window) };
        Self { credit, workers: None }
    }

    /// The same offer, for no more than this many jobs.
    pub fn at_most(mut self, jobs: u64) -> Self {
        self.credit.messages = self.credit.messages.min(jobs);
        self
    }
}

/// What has changed upstream, as a tool's source tells its sink at the end of each turn.
#[derive(Debug, Default)]
pub struct News {
    /// Whether some sender has jobs that wait for credit.
    pub backlog: bool,
    /// The producers that have become active, have ended or were lost.
    pub producers: Vec<(u64, ProducerState)>,
    /// The senders that have gone, each as the `lane` on the tickets of its jobs.
    pub closed: Vec<u64>,
    /// Whether outcomes are piling up in the source, so that no new job should start.
    pub congested: bool,
    /// How this tool's own work has ended. It is set once, when the tool closes.
    pub end: Option<ProducerState>,
}
