//! A source and a sink for each way of speaking ZeroMQ.

mod reliable;
mod stock;

use std::fmt;

use anyhow::ensure;
use clap::ValueEnum;
pub use fanpipe_protocol::Role;

use crate::flags::{CommonFlags, ReceiverFlags, SenderFlags, WhenFull};
use crate::{Endpoint, Sink, Source};
pub use reliable::{Custody, Ownership};

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    // Stock PUSH/PULL: the next receiver in turn gets the message.
    Plain,
    // Stock PUB/SUB: every matching subscriber gets it.
    Pubsub,
    // A receiver with room gets it, and answers for it.
    Reliable,
}

impl Mode {
    /// Receives on `endpoints`. A subscriber with no `topics` follows those of its own sink, and a
    /// reliable receiver tells its senders its `role`.
    pub fn source(
        self,
        endpoints: &[Endpoint],
        common: &CommonFlags,
        flags: &ReceiverFlags,
        topics: Vec<Vec<u8>>,
        role: Role,
    ) -> anyhow::Result<Box<dyn Source>> {
        self.allow(Self::Reliable, &[("--until-done", flags.until_done.is_some())])?;
        Ok(match self {
            Self::Reliable => Box::new(reliable::Inlet::open(endpoints, common, flags, role)?),
            _ => Box::new(stock::Receiver::open(self, endpoints, topics, common)?),
        })
    }

    /// Sends on `endpoints`. Only reliable mode knows of `custody`.
    pub fn sink(
        self,
        endpoints: &[Endpoint],
        common: &CommonFlags,
        flags: &SenderFlags,
        custody: Custody,
    ) -> anyhow::Result<Box<dyn Sink>> {
        self.allow(Self::Plain, &[("--when-full drop", flags.when_full == WhenFull::Drop)])?;
        self.allow(Self::Reliable, &flags.owner_flags())?;
        Ok(match self {
            Self::Plain => Box::new(stock::Sender::<stock::Push>::open(endpoints, common, flags)?),
            Self::Pubsub => {
                Box::new(stock::Sender::<stock::Publish>::open(endpoints, common, flags)?)
            }
            Self::Reliable => custody.open(endpoints, common, flags)?,
        })
    }

    /// Refuses flags that are given although they only work in the mode `needed`.
    pub fn allow(self, needed: Mode, flags: &[(&str, bool)]) -> anyhow::Result<()> {
        for (flag, given) in flags {
            ensure!(
                !given || self == needed,
                "{flag} works only in {needed} mode, not in {self}; use -m {needed}, or leave it out"
            );
        }
        Ok(())
    }

    /// What a message is called once this mode's sink has succeeded with it.
    pub fn success(self) -> &'static str {
        if self == Self::Reliable { "done" } else { "sent" }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no mode is hidden").get_name())
    }
}
