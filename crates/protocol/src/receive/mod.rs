//! The receiving side of reliable mode.

mod census;
mod intake;
mod link;

use fanpipe_message::{Load, Room};

use crate::{Crew, Standing};
pub use census::Census;
pub use intake::Intake;

/// Enough on its way to keep a fast receiver busy.
const WINDOW: u64 = 4 << 20;

/// What a tool can take on, as its sink tells its source at the end of each turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    pub credit: Load,
    /// `None` if this tool does the work itself.
    pub crew: Option<Crew>,
}

impl Offer {
    /// For a tool with this much room, which holds `held` already.
    pub fn window(room: Room, held: Load) -> Self {
        let window = Load::new(u64::MAX, WINDOW.saturating_sub(held.bytes));
        let credit = if room.is_none() { Load::ZERO } else { room.free().min(window) };
        Self { credit, crew: None }
    }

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
    pub producers: Vec<(u64, Standing)>,
    /// The lanes whose senders have gone.
    pub closed: Vec<u64>,
    /// Whether outcomes are piling up in the source, so that no new job should start.
    pub congested: bool,
    /// How this tool's own work has ended, in the last news of all.
    pub end: Option<Standing>,
}
