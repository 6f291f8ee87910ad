//! A queue of jobs in memory.

use std::collections::VecDeque;

use crate::{Jobs, Load, Room};

/// A first-in, first-out queue of batches that keeps count of its [`Load`].
#[derive(Debug, Default)]
pub struct Queue {
    waiting: VecDeque<Jobs>,
    load: Load,
}

impl Queue {
    /// The number and weight of the queued jobs.
    pub fn load(&self) -> Load {
        self.load
    }

    /// Whether no job is queued.
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Adds jobs at the back.
    pub fn push(&mut self, jobs: Jobs) {
        if !jobs.is_empty() {
            self.load += jobs.batch.load();
            self.waiting.push_back(jobs);
        }
    }

    /// Adds jobs before all the others.
    pub fn push_front(&mut self, jobs: Jobs) {
        if !jobs.is_empty() {
            self.load += jobs.batch.load();
            self.waiting.push_front(jobs);
        }
    }

    /// Adds jobs at the back, but before any later ones from their lane that they may pass.
    pub(crate) fn push_in_order(&mut self, jobs: Jobs) {
        let is_later = |other: &&Jobs| {
            other.ticket.lane == jobs.ticket.lane
                && other.ticket.index > jobs.ticket.index
                && !other.history.runs_alone()
        };
        let place = self.waiting.len() - self.waiting.iter().rev().take_while(is_later).count();
        if !jobs.is_empty() {
            self.load += jobs.batch.load();
            self.waiting.insert(place, jobs);
        }
    }

    /// Adds jobs behind those of their own rank, and before those of a later one.
    pub(crate) fn push_by_rank(&mut self, jobs: Jobs) {
        let later = self.waiting.iter().rev().take_while(|it| it.place.rank > jobs.place.rank);
        let index = self.waiting.len() - later.count();
        if !jobs.is_empty() {
            self.load += jobs.batch.load();
            self.waiting.insert(index, jobs);
        }
    }

    /// The first batch.
    pub fn front(&self) -> Option<&Jobs> {
        self.waiting.front()
    }

    /// Removes as much of the first batch as `room` admits.
    pub fn take(&mut self, room: Room) -> Option<Jobs> {
        let mut first = self.waiting.pop_front()?;
        self.load -= first.batch.load();
        let taken = first.take_front(room);
        self.push_front(first);
        taken
    }

    /// Removes up to `count` jobs of the first batch.
    pub fn take_first(&mut self, count: u64) -> Option<Jobs> {
        self.take(Room::UNLIMITED.at_most(count))
    }

    /// Removes and returns the jobs of this run whose ticket index is below `before`.
    pub fn take_cancelled(&mut self, run: u64, before: u64) -> Vec<Jobs> {
        let mut cancelled = Vec::new();
        for mut jobs in self.drain() {
            cancelled.extend(jobs.take_cancelled(run, before));
            self.push(jobs);
        }
        cancelled
    }

    /// Removes and returns all batches, in order.
    pub fn drain(&mut self) -> impl Iterator<Item = Jobs> + use<> {
        std::mem::take(self).waiting.into_iter()
    }
}
