//! Amounts of messages, as the high-water mark counts them.

use std::ops::{Add, AddAssign, Sub, SubAssign};

/// Each message weighs at least this much, so that a limit in bytes also bounds their number.
const LEAST_WEIGHT: u64 = 64;

/// A number of messages and their weight. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub messages: u64,
    pub bytes: u64,
}

impl Load {
    pub const ZERO: Self = Self::new(0, 0);
    pub const UNLIMITED: Self = Self::new(u64::MAX, u64::MAX);

    pub const fn new(messages: u64, bytes: u64) -> Self {
        Self { messages, bytes }
    }

    /// The load of one message of this size.
    pub fn of_one(size: u64) -> Self {
        Self::new(1, size.max(LEAST_WEIGHT))
    }

    /// Whether either measure is used up.
    pub fn is_spent(self) -> bool {
        self.messages == 0 || self.bytes == 0
    }

    pub fn min(self, other: Self) -> Self {
        Self::new(self.messages.min(other.messages), self.bytes.min(other.bytes))
    }
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(
            self.messages.saturating_add(other.messages),
            self.bytes.saturating_add(other.bytes),
        )
    }
}

impl Sub for Load {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::new(
            self.messages.saturating_sub(other.messages),
            self.bytes.saturating_sub(other.bytes),
        )
    }
}

impl AddAssign for Load {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Load {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

/// How much more a receiver takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Room {
    free: Load,
    /// The most that a single message may weigh. An empty queue takes one of any weight, or a heavy
    /// one would never pass.
    for_one: u64,
}

impl Room {
    pub const NONE: Self = Self { free: Load::ZERO, for_one: 0 };
    pub const UNLIMITED: Self = Self { free: Load::UNLIMITED, for_one: u64::MAX };

    /// What is left under `mark` for a queue that holds `held`.
    pub fn under(mark: Load, held: Load) -> Self {
        let free = mark - held;
        Self { free, for_one: if held.messages == 0 { u64::MAX } else { free.bytes } }
    }

    /// The same room, for no more than this many messages.
    pub fn at_most(mut self, messages: u64) -> Self {
        self.free.messages = self.free.messages.min(messages);
        self
    }

    /// What fits into both.
    pub fn min(self, other: Self) -> Self {
        Self { free: self.free.min(other.free), for_one: self.for_one.min(other.for_one) }
    }

    /// What is free, with no more messages than the bytes could hold.
    pub fn free(self) -> Load {
        Load::new(self.free.messages.min(self.free.bytes.div_ceil(LEAST_WEIGHT)), self.free.bytes)
    }

    pub fn is_none(self) -> bool {
        !self.admits(Load::of_one(0))
    }

    pub fn admits(self, load: Load) -> bool {
        let most = if load.messages == 1 { self.for_one } else { self.free.bytes };
        load.messages <= self.free.messages && load.bytes <= most
    }
}
