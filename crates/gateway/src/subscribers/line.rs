//! A line of events that knows how much memory it takes.

use std::collections::VecDeque;
use std::ops::Deref;

/// An estimate of the bytes of memory that an item needs in addition to its contents.
const OVERHEAD: usize = 200;

pub trait Size {
    /// The bytes of its contents.
    fn size(&self) -> usize;
}

pub struct Line<T> {
    items: VecDeque<T>,
    size: usize,
}

impl<T: Size> Line<T> {
    /// The approximate memory that the items take, in bytes.
    pub fn weight(&self) -> usize {
        self.size + OVERHEAD * self.items.len()
    }

    pub fn push_back(&mut self, item: T) {
        self.size += item.size();
        self.items.push_back(item);
    }

    pub fn push_front(&mut self, item: T) {
        self.size += item.size();
        self.items.push_front(item);
    }

    pub fn pop_front(&mut self) -> Option<T> {
        self.items.pop_front().inspect(|item| self.size -= item.size())
    }

    pub fn pop_back(&mut self) -> Option<T> {
        self.items.pop_back().inspect(|item| self.size -= item.size())
    }

    /// Forgets each item after which at least `weight` has been added.
    pub fn keep_latest(&mut self, weight: usize) {
        while self.front().is_some_and(|oldest| self.weight() - oldest.size() > weight) {
            self.pop_front();
        }
    }

    /// Removes and returns the items that are `wanted`, in order.
    pub fn extract(&mut self, wanted: impl FnMut(&T) -> bool) -> VecDeque<T> {
        let extracted: VecDeque<T>;
        (extracted, self.items) = self.items.drain(..).partition(wanted);
        self.size -= extracted.iter().map(T::size).sum::<usize>();
        extracted
    }
}

impl<T> Default for Line<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), size: 0 }
    }
}

impl<T> Deref for Line<T> {
    type Target = VecDeque<T>;

    fn deref(&self) -> &VecDeque<T> {
        &self.items
    }
}
