//! Tells a spool that a producer has stored all its input.
//!
//! The producer asks until a spool answers that this is on disk. Devices only pass the question and
//! the answer on, so any of them may restart meanwhile.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::receivers::Receivers;
use crate::{Extensions, Outcome, Packet, Sessions, Verdict};

const ASKING_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Completion {
    /// Whether a spool that waits for the end of the input has stored a job.
    is_needed: bool,
    /// When to ask about this tool's own run, while the answer is missing.
    pub ask_at: Option<Instant>,
    /// The runs of producers upstream about which an answer has come.
    pub confirmed: VecDeque<u64>,
    /// Whether none of the receivers that store jobs can answer. It stays as it is while none is
    /// connected, as a spool may be restarting, or a worker may have left with its last outcome.
    pub is_unsupported: bool,
}

impl Completion {
    /// `supported` are the extensions of the receiver that the outcome came from.
    pub fn record_outcome(&mut self, outcome: &Outcome, supported: Extensions) {
        if outcome.verdict == Verdict::Stored {
            self.is_unsupported = !supported.contains(Extensions::COMPLETION);
            self.is_needed |=
                (outcome.jobs.extensions & supported).contains(Extensions::COMPLETION);
        }
    }

    /// Begins to ask, if there is a spool to tell. Returns whether there is.
    pub fn begin(&mut self, now: Instant) -> bool {
        self.ask_at = std::mem::take(&mut self.is_needed).then_some(now);
        self.ask_at.is_some()
    }

    pub fn advance(&mut self, receivers: &Receivers, sessions: &mut Sessions, now: Instant) {
        if receivers.any(|kind| kind.hands_off) {
            self.is_unsupported = !receivers.any(|kind| kind.hands_off && kind.records_completion);
        }
        if self.ask_at.is_some_and(|due| now >= due) {
            self.ask_at = Some(now + ASKING_INTERVAL);
            ask(sessions.me().id, receivers, sessions);
        }
    }
}

pub(super) fn ask(run: u64, receivers: &Receivers, sessions: &mut Sessions) {
    for (link, receiver) in receivers.all() {
        if receiver.extensions.contains(Extensions::COMPLETION) {
            sessions.send(link, &Packet::Complete(run));
        }
    }
}
