//! Decides how much more the spool takes in, and says why if that is nothing.

use std::time::{Duration, Instant};

use fanpipe_protocol::{Load, Room};

use crate::store::rows::Totals;

/// The most that may wait in memory for a commit.
const MAX_UNSTORED: Load = Load::new(u64::MAX, 8 << 20);

/// If senders have had jobs waiting for this long and none was taken in, the next job is assumed to
/// be too large for what is left of `--spool-max`.
const STUCK_AFTER: Duration = Duration::from_millis(500);

pub struct Admission {
    /// `--spool-max`
    pub max_weight: u64,
    /// The high-water mark for `unstored`.
    mark: Load,
    /// The jobs that have been taken in but are not on disk yet.
    pub unstored: Load,
    /// What is on disk.
    pub totals: Totals,
    pub write_error: Option<String>,
    /// The last time that a job was taken in, or that no sender had one waiting.
    pub last_unblocked: Instant,
}

impl Admission {
    pub fn new(max_weight: u64, mark: Load, totals: Totals) -> Self {
        Self {
            max_weight,
            mark: mark.min(MAX_UNSTORED),
            unstored: Load::ZERO,
            totals,
            write_error: None,
            last_unblocked: Instant::now(),
        }
    }

    pub fn room(&self) -> Room {
        match self.write_error {
            Some(_) => Room::NONE,
            None => Room::under(self.mark, self.unstored).min(self.room_on_disk()),
        }
    }

    pub fn why_full(&self) -> Option<String> {
        if let Some(write_error) = &self.write_error {
            return Some(format!("the spool cannot be written ({write_error})"));
        }
        let Load { messages, bytes } = self.contents();
        let usual = Load::of_one(bytes.checked_div(messages).unwrap_or(0));
        let is_stuck = self.max_weight < u64::MAX && self.last_unblocked.elapsed() > STUCK_AFTER;
        let is_full =
            !self.room_on_disk().admits(usual) || (is_stuck && self.unstored == Load::ZERO);
        is_full.then(|| "the spool is at --spool-max".into())
    }

    /// Everything that counts towards `--spool-max`: the jobs, stored or not yet, and the results.
    fn contents(&self) -> Load {
        Load::new(self.totals.waiting + self.totals.failed, self.totals.weight) + self.unstored
    }

    fn room_on_disk(&self) -> Room {
        // Results do not count as jobs, but a spool that holds some is not empty.
        let Load { messages, bytes } = self.contents();
        let contents = Load::new(messages.max(bytes.min(1)), bytes);
        Room::under(Load::new(u64::MAX, self.max_weight), contents)
    }
}
