//! The tally that a tool closes with.

use std::fmt;

use fanpipe_message::{Outcome, Verdict};

use crate::Skipped;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    /// What a success is called here, so that even zero of them has a word.
    pub success: &'static str,
    pub taken: u64,
    pub sent: u64,
    pub done: u64,
    pub failed: u64,
    pub dropped: u64,
    pub returned: u64,
    pub skipped: Skipped,
}

impl Counts {
    pub fn record(&mut self, outcome: &Outcome) {
        *match outcome.verdict {
            Verdict::Done => &mut self.done,
            Verdict::Sent => &mut self.sent,
            Verdict::Failed(_) => &mut self.failed,
            Verdict::Dropped => &mut self.dropped,
            Verdict::Returned => &mut self.returned,
        } += outcome.jobs.len();
    }

    pub fn settled(&self) -> u64 {
        self.sent + self.done + self.failed + self.dropped
    }

    /// Jobs that the sink has not answered for yet.
    pub fn in_hand(&self) -> u64 {
        self.left() - self.returned
    }

    pub fn left(&self) -> u64 {
        self.taken - self.settled()
    }

    pub fn all_went_well(&self) -> bool {
        self.failed + self.dropped + self.skipped.oversize + self.left() == 0
    }

    /// The counts in words, leaving out the zeros.
    pub fn describe(&self, left: u64) -> impl fmt::Display + use<> {
        let empty =
            if self.skipped.empty == 1 { "empty line skipped" } else { "empty lines skipped" };
        let succeeded = self.sent + self.done > 0;
        [
            (self.done, "done"),
            (self.sent, "sent"),
            (self.failed, "failed"),
            (self.dropped + self.skipped.oversize, "dropped"),
            (left, "left"),
            (self.skipped.empty, empty),
        ]
        .into_iter()
        .filter(|&(count, word)| count > 0 || (!succeeded && word == self.success))
        .map(|(count, word)| format!("{count} {word}"))
        .collect::<Vec<_>>()
        .join(", ")
    }
}
