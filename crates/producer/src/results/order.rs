//! Puts the finished jobs in the order of the input, for `-k`.

use std::collections::BTreeMap;

use super::output::Entry;

#[derive(Default)]
pub struct Order {
    is_kept: bool,
    /// The place in the input of the oldest unfinished job.
    next_index: u64,
    /// Entries that wait for earlier ones, by their places.
    waiting: BTreeMap<u64, Entry>,
    /// Entries that can be written.
    pub ready: Vec<Entry>,
}

impl Order {
    pub fn new(is_kept: bool) -> Self {
        Self { is_kept, ..Self::default() }
    }

    /// Whether the output of the job at this place waits for no other.
    pub fn is_due(&self, index: u64) -> bool {
        !self.is_kept || index == self.next_index
    }

    /// The place of the only job that is due, if the order is kept.
    pub fn oldest(&self) -> Option<u64> {
        self.is_kept.then_some(self.next_index)
    }

    pub fn push(&mut self, entry: Entry) {
        if self.is_due(entry.index()) {
            self.make_ready(entry);
            self.release();
        } else {
            self.waiting.insert(entry.index(), entry);
        }
    }

    /// From now on no entry waits.
    pub fn stop(&mut self) {
        self.is_kept = false;
        self.release();
    }

    fn make_ready(&mut self, entry: Entry) {
        self.next_index += entry.outcome.jobs.len();
        self.ready.push(entry);
    }

    fn release(&mut self) {
        while self.waiting.first_key_value().is_some_and(|(&index, _)| self.is_due(index))
            && let Some((_, first)) = self.waiting.pop_first()
        {
            self.make_ready(first);
        }
    }
}
