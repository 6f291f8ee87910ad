//! The ways of exchanging messages over ZeroMQ.

use std::fmt;

use anyhow::bail;
use serde::{Deserialize, Serialize};

/// How a sender shares messages among its receivers. Both ends must have a protocol in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// Reliable mode with fanpipe's tools, and plain mode with any other program, on one address.
    Auto,
    /// ZeroMQ's PUSH and PULL: each message goes to the next receiver in turn.
    Plain,
    /// ZeroMQ's PUB and SUB: each message goes to every subscriber whose topic matches.
    Pubsub,
    /// Each message goes to a receiver that has room, and the receiver reports its outcome.
    Reliable,
}

impl Mode {
    pub const ALL: [Self; 4] = [Self::Auto, Self::Plain, Self::Pubsub, Self::Reliable];

    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Plain => "plain",
            Self::Pubsub => "pubsub",
            Self::Reliable => "reliable",
        }
    }

    /// Whether the tool keeps to the rules of reliable mode.
    pub fn is_reliable(self) -> bool {
        matches!(self, Self::Auto | Self::Reliable)
    }

    /// Fails if a `flag` is given although it works only in the mode `needed`. Auto mode is both
    /// plain and reliable.
    pub fn allow(self, needed: Mode, flag: Option<&str>) -> anyhow::Result<()> {
        match flag {
            Some(flag) if self != needed && (self != Self::Auto || needed == Self::Pubsub) => {
                let (modes, change) = match needed {
                    Self::Pubsub => (needed.to_string(), "use -m pubsub"),
                    _ => (format!("auto or {needed}"), "use auto, which is the default"),
                };
                bail!("{flag} works only in {modes} mode, not in {self}; {change}, or leave it out")
            }
            _ => Ok(()),
        }
    }

    /// The word that the closing line uses for a message that this mode's sink has delivered.
    pub fn success(self) -> &'static str {
        if self.is_reliable() { "done" } else { "sent" }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
