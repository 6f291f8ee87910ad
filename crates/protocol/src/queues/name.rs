//! The name of a queue.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

const LONGEST: usize = 64;

/// A valid name, which is safe to print. The default one is `default`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueName(Option<Arc<str>>);

impl QueueName {
    /// The queue of every peer that names none.
    pub const DEFAULT: Self = Self(None);

    pub fn is_default(&self) -> bool {
        self.0.is_none()
    }

    pub fn as_str(&self) -> &str {
        self.0.as_deref().unwrap_or("default")
    }

    /// Whether a tool with this list of queues is in this one. An empty list stands for all.
    pub fn is_among(&self, queues: &[Self]) -> bool {
        queues.is_empty() || queues.contains(self)
    }
}

impl FromStr for QueueName {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        match (1..=LONGEST).contains(&name.len()) && name.bytes().all(is_allowed) {
            true => Ok(Self((name != Self::DEFAULT.as_str()).then(|| name.into()))),
            false => Err("a queue's name has 1 to 64 ASCII letters, digits, '-', '_' or '.'"),
        }
    }
}

impl fmt::Display for QueueName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The queue that a channel or a job is in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub queue: QueueName,
    /// How many queues come before it in this tool's list. Jobs of a lower rank go first.
    pub rank: u16,
}
