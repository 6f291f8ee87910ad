//! Amounts of messages, as the high-water mark counts them.

use std::ops::{Add, AddAssign, Sub, SubAssign};

/// Each message weighs at least this much, so that a limit in bytes also bounds their number.
pub(super) const LEAST_WEIGHT: u64 = 64;

/// An amount of messages: their number and their weight. It describes both what a queue holds and
/// its limit, the high-water mark. Arithmetic saturates instead of overflowing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// The number of messages.
    pub messages: u64,
    /// Their weight, which is the sum of their sizes with each counted as at least 64 bytes.
    pub bytes: u64,
}

impl Load {
    /// No messages.
    pub const ZERO: Self = Self::new(0, 0);
    /// A limit that is never reached.
    pub const UNLIMITED: Self = Self::new(u64::MAX, u64::MAX);

    /// A load of this many messages with this total weight.
    pub const fn new(messages: u64, bytes: u64) -> Self {
        Self { messages, bytes }
    }

    /// The load of one message of this size.
    pub fn of_one(size: u64) -> Self {
        Self::new(1, size.max(LEAST_WEIGHT))
    }

    /// For a load that is an allowance, whether its messages or its bytes are used up.
    pub fn is_spent(self) -> bool {
        self.messages == 0 || self.bytes == 0
    }

    /// The smaller number of messages and the smaller weight.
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

/// How much more a queue or a sink can take before it reaches its high-water mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Room {
    free: Load,
    /// The most that a single message may weigh. An empty queue takes one message of any weight,
    /// because a message heavier than the mark could otherwise never pass.
    for_one: u64,
}

impl Room {
    /// Room for nothing.
    pub const NONE: Self = Self { free: Load::ZERO, for_one: 0 };
    /// Room for anything.
    pub const UNLIMITED: Self = Self { free: Load::UNLIMITED, for_one: u64::MAX };

    /// The room in a queue that holds `held` and whose high-water mark is `mark`.
    pub fn under(mark: Load, held: Load) -> Self {
        let free = mark - held;
        Self { free, for_one: if held.bytes == 0 { u64::MAX } else { free.bytes } }
    }

    /// The same room, for no more than this many messages.
    pub fn at_most(mut self, messages: u64) -> Self {
        self.free.messages = self.free.messages.min(messages);
        self
    }

    /// The room for what fits into both `self` and `other`.
    pub fn min(self, other: Self) -> Self {
        Self { free: self.free.min(other.free), for_one: self.for_one.min(other.for_one) }
    }

    /// The room as a load. Its number of messages is capped at what the free bytes could hold.
    pub fn free(self) -> Load {
        Load::new(self.free.messages.min(self.free.bytes.div_ceil(LEAST_WEIGHT)), self.free.bytes)
    }

    /// Whether not even the smallest message fits.
    pub fn is_none(self) -> bool {
        !self.admits(Load::of_one(0))
    }

    /// Whether all of `load` fits.
    pub fn admits(self, load: Load) -> bool {
        let most = if load.messages == 1 { self.for_one } else { self.free.bytes };
        load.messages <= self.free.messages && load.bytes <= most
    }
}
