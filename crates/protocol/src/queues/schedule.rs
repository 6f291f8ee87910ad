//! Which named queues need a turn. An idle one gets few, so it costs the others nothing.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::QueueName;

/// Every queue gets a turn this often, and all get it together.
const ROUND: Duration = Duration::from_secs(1);

pub(super) struct Schedule {
    turns: BTreeSet<(Instant, QueueName)>,
    next_round: Instant,
}

impl Schedule {
    pub fn new(now: Instant) -> Self {
        Self { turns: BTreeSet::new(), next_round: now + ROUND }
    }

    /// `default` is in every turn anyway.
    pub fn add(&mut self, queue: &QueueName, time: Instant) {
        if !queue.is_default() && time < self.next_round {
            self.turns.insert((time, queue.clone()));
        }
    }

    pub fn remove(&mut self, queue: &QueueName) {
        self.turns.retain(|(_, other)| other != queue);
    }

    /// Returns whether a round is due, and if so plans the next.
    pub fn start_round(&mut self, now: Instant) -> bool {
        let is_due = now >= self.next_round;
        if is_due {
            self.next_round = now + ROUND;
        }
        is_due
    }

    pub fn take_due(&mut self, now: Instant) -> Option<QueueName> {
        self.turns.first().filter(|(time, _)| *time <= now)?;
        self.turns.pop_first().map(|(_, queue)| queue)
    }

    pub fn deadline(&self) -> Instant {
        self.turns.first().map_or(self.next_round, |(time, _)| self.next_round.min(*time))
    }
}
