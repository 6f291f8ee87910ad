//! Counts what has become of the jobs, for the progress line and the closing line.

use fanpipe_protocol::Verdict;

use crate::stage::{Feedback, Skipped};
use fanpipe_os::process_id;

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// The word for a success in this tool. It is needed to say "0 sent" or "0 done".
    pub success: &'static str,
    /// Whether another tool owns the jobs, and so takes care of those that fail or are left here.
    pub hands_back: bool,
    pub taken: u64,
    pub sent: u64,
    pub done: u64,
    pub stored: u64,
    pub failed: u64,
    pub dropped: u64,
    pub returned: u64,
    /// How many of the done, sent and failed jobs came out of the sink's own storage. They were
    /// counted as stored before, in this run or in an earlier one.
    pub from_storage: u64,
    /// How many jobs wait in the sink's storage now.
    pub in_storage: u64,
    /// Whether a spool has stored jobs that this tool has numbered.
    pub has_submitted: bool,
    pub skipped: Skipped,
}

impl Counts {
    /// Counts the outcome in `feedback`, and returns whether there was one.
    pub(crate) fn record(&mut self, feedback: &Feedback) -> bool {
        let outcome = match feedback {
            Feedback::Outcome(outcome) => {
                self.has_submitted |=
                    outcome.verdict == Verdict::Stored && outcome.jobs.id.run == process_id();
                outcome
            }
            Feedback::Unspooled(outcome) => {
                self.from_storage += outcome.jobs.len();
                outcome
            }
            _ => return false,
        };
        *match outcome.verdict {
            Verdict::Done => &mut self.done,
            Verdict::Sent => &mut self.sent,
            Verdict::Stored => &mut self.stored,
            Verdict::Failed(_) => &mut self.failed,
            Verdict::Dropped => &mut self.dropped,
            Verdict::Returned | Verdict::Interrupted | Verdict::WorkerLost => &mut self.returned,
        } += outcome.jobs.len();
        true
    }

    pub(crate) fn succeeded(&self) -> u64 {
        self.done + self.sent + self.stored
    }

    /// How many of the jobs taken from the source have a final outcome.
    pub(crate) fn settled(&self) -> u64 {
        self.succeeded() + self.failed + self.dropped - self.from_storage
    }

    /// How many jobs the sink has not returned an outcome for yet.
    pub(crate) fn in_progress(&self) -> u64 {
        self.taken - self.settled() - self.returned
    }

    /// How many jobs would be left unfinished if the tool exited now.
    pub(crate) fn left(&self) -> u64 {
        self.in_progress() + self.skipped.unread + if self.hands_back { 0 } else { self.returned }
    }

    pub(crate) fn all_dropped(&self) -> u64 {
        self.dropped + self.skipped.oversize + self.skipped.overflow
    }

    /// Whether a job failed for good here, or a message was dropped.
    pub(crate) fn has_losses(&self) -> bool {
        let owns_jobs = !self.hands_back || self.from_storage > 0;
        self.all_dropped() + self.skipped.failed > 0 || (self.failed > 0 && owns_jobs)
    }

    pub(crate) fn all_went_well(&self) -> bool {
        !self.has_losses() && (self.left() == 0 || self.hands_back)
    }

    /// The counts in words, leaving out the zeros. `unsettled` is a count and its word.
    pub(crate) fn describe(&self, unsettled: (u64, &str)) -> String {
        let empty =
            if self.skipped.empty == 1 { "empty line skipped" } else { "empty lines skipped" };
        let unread = self.skipped.unread;
        // A tool that only sends may still learn that a job was done.
        let done = if self.success == "sent" { "done" } else { self.success };
        [
            (self.done.saturating_sub(unread), done),
            (self.sent, "sent"),
            (self.stored, "stored"),
            (self.failed, "failed"),
            (self.all_dropped(), "dropped"),
            unsettled,
            (self.skipped.saved, "saved"),
            (self.in_storage, "in the spool"),
            (self.skipped.done_before, "skipped as done before"),
            (self.skipped.empty, empty),
        ]
        .into_iter()
        .filter(|&(count, word)| count > 0 || (self.succeeded() == unread && word == self.success))
        .map(|(count, word)| format!("{count} {word}"))
        .collect::<Vec<_>>()
        .join(", ")
    }
}
