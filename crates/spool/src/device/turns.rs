//! The jobs that have been read for delivery. They leave in turns, one lane after another.
//!
//! Jobs that wait out a `--retry-delay` count towards the output's `--hwm`. If they fill it, no
//! lane gets a turn until one of them ends.

use std::collections::{HashMap, VecDeque};

use fanpipe_protocol::{Jobs, Queue, Room};

/// A queue for each lane of the jobs' tickets. With one lane, it is first in, first out.
#[derive(Default)]
pub struct Turns {
    /// None of them is empty.
    queues: HashMap<u64, Queue>,
    order: VecDeque<u64>,
}

impl Turns {
    pub fn push(&mut self, jobs: Jobs) {
        let lane = jobs.ticket.lane;
        let add_lane = || {
            self.order.push_back(lane);
            Queue::default()
        };
        self.queues.entry(lane).or_insert_with(add_lane).push(jobs);
    }

    pub fn lanes(&self) -> u64 {
        self.order.len() as u64
    }

    /// The jobs whose turn is next.
    pub fn front(&self) -> Option<&Jobs> {
        self.queues.get(self.order.front()?)?.front()
    }

    /// Removes as much of `front` as `room` admits, and passes the turn on.
    pub fn take(&mut self, room: Room) -> Option<Jobs> {
        let lane = *self.order.front()?;
        let queue = self.queues.get_mut(&lane)?;
        let jobs = queue.take(room)?;
        self.order.pop_front();
        match queue.is_empty() {
            true => drop(self.queues.remove(&lane)),
            false => self.order.push_back(lane),
        }
        Some(jobs)
    }

    /// Removes and returns the jobs of this run whose number is below `before`.
    pub fn take_cancelled(&mut self, run: u64, before: u64) -> Vec<Jobs> {
        let queues = self.queues.values_mut();
        let cancelled = queues.flat_map(|queue| queue.take_cancelled(run, before)).collect();
        self.queues.retain(|_, queue| !queue.is_empty());
        self.order.retain(|lane| self.queues.contains_key(lane));
        cancelled
    }
}
