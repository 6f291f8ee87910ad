//! Holds the state of the queues whose turn it is not.

use std::collections::BTreeMap;
use std::mem::replace;

use crate::QueueName;

/// A stage works on the state of one queue, which is said to be *selected*, and keeps that of the
/// others here. At first, and between turns, `default` is selected.
pub struct Shelf<T> {
    selected: QueueName,
    pub others: BTreeMap<QueueName, T>,
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self { selected: QueueName::DEFAULT, others: BTreeMap::new() }
    }
}

impl<T> Shelf<T> {
    pub fn selected(&self) -> &QueueName {
        &self.selected
    }

    /// Exchanges `current` for the state of `queue`. `new` makes that if there is none yet.
    pub fn select(&mut self, queue: &QueueName, current: &mut T, new: impl FnOnce() -> T) {
        if *queue != self.selected {
            let next = self.others.remove(queue).unwrap_or_else(new);
            self.others.insert(replace(&mut self.selected, queue.clone()), replace(current, next));
        }
    }
}
