//! The ways of exchanging messages over ZeroMQ.

use std::fmt;

use anyhow::bail;
use serde::{Deserialize, Serialize};

/// How a sender shares messages among its receivers. Both ends must use the same mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// ZeroMQ's PUSH and PULL: each message goes to the next receiver in turn.
    Plain,
    /// ZeroMQ's PUB and SUB: each message goes to every subscriber whose topic matches.
    Pubsub,
    /// Each message goes to a receiver that has room, and the receiver reports its outcome.
    Reliable,
}

impl Mode {
    pub const ALL: [Self; 3] = [Self::Plain, Self::Pubsub, Self::Reliable];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Pubsub => "pubsub",
            Self::Reliable => "reliable",
        }
    }

    /// Fails if a `flag` is given although it works only in the mode `needed`.
    pub fn allow(self, needed: Mode, flag: Option<&str>) -> anyhow::Result<()> {
        match flag {
            Some(flag) if self != needed => bail!(
                "{flag} works only in {needed} mode, not in {self}; use -m {needed}, or leave it out"
            ),
            _ => Ok(()),
        }
    }

    /// The word that the closing line uses for a message that this mode's sink has delivered.
    pub fn success(self) -> &'static str {
        if self == Self::Reliable { "done" } else { "sent" }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
