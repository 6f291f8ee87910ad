//! A source and a sink for each way of speaking ZeroMQ.

mod publish;
mod push;
mod receive;
mod send;

use std::fmt;

use clap::ValueEnum;

use crate::flags::{CommonFlags, SenderFlags};
use crate::{Endpoint, Sink, Source};

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    // Stock PUSH/PULL: the next receiver in turn gets the message.
    Plain,
    // Stock PUB/SUB: every matching subscriber gets it.
    Pubsub,
}

impl Mode {
    /// Receives on `endpoints`. In pubsub mode it starts out subscribed to `topics`.
    pub fn source(
        self,
        endpoints: &[Endpoint],
        topics: Vec<Vec<u8>>,
        flags: &CommonFlags,
    ) -> anyhow::Result<Box<dyn Source>> {
        Ok(Box::new(receive::Receiver::open(self, endpoints, topics, flags)?))
    }

    /// Sends on `endpoints`.
    pub fn sink(
        self,
        endpoints: &[Endpoint],
        flags: &CommonFlags,
        sender: &SenderFlags,
    ) -> anyhow::Result<Box<dyn Sink>> {
        sender.check(self)?;
        Ok(match self {
            Self::Plain => Box::new(send::Sender::<push::Push>::open(endpoints, flags, sender)?),
            Self::Pubsub => {
                Box::new(send::Sender::<publish::Publish>::open(endpoints, flags, sender)?)
            }
        })
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no mode is hidden").get_name())
    }
}
