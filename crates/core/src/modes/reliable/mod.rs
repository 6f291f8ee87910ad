//! Reliable mode: the state machines of `fanpipe_protocol`, given sockets and a clock.

mod failed;
mod inlet;
mod keeper;
mod outlet;
mod relay;
mod switchboard;

use std::time::Duration;

use anyhow::bail;
use fanpipe_protocol::{Hello, Role};

use crate::flags::{CommonFlags, SenderFlags};
use crate::format::Format;
use crate::{Endpoint, Sink, identity};
pub(super) use inlet::Inlet;

/// What a sender is to its jobs.
pub enum Custody {
    /// It keeps each job until that is settled, and retries.
    Owner(Ownership),
    /// It passes on an owner's jobs, and word of the producers behind them.
    Relay,
    /// It passes on an owner's jobs, but counts as a producer itself.
    Forwarder,
}

pub struct Ownership {
    /// How `--failed` writes a job.
    pub format: Format,
    /// Whether each job has been given a first frame that its input did not have.
    pub has_topic: bool,
    /// A flag of the tool's own that needs to learn how each job really ended.
    pub needs_outcomes: Option<&'static str>,
}

impl Default for Ownership {
    fn default() -> Self {
        Self { format: Format::Frames, has_topic: false, needs_outcomes: None }
    }
}

impl Custody {
    pub(super) fn open(
        self,
        endpoints: &[Endpoint],
        common: &CommonFlags,
        flags: &SenderFlags,
    ) -> anyhow::Result<Box<dyn Sink>> {
        let is_producer = !matches!(self, Self::Relay);
        if let (Self::Relay, Some(flag)) = (&self, flags.first_owner_flag()) {
            bail!(
                "this device only relays, and a job is retried by its owner; give {flag} to the producer"
            );
        }
        let (outlet, dispatcher) = outlet::Outlet::open(endpoints, common, flags, is_producer)?;
        Ok(match self {
            Self::Owner(ownership) => {
                Box::new(keeper::Keeper::new(outlet, dispatcher, flags, ownership)?)
            }
            Self::Relay | Self::Forwarder => Box::new(relay::Relay { outlet, dispatcher }),
        })
    }
}

fn hello(role: Role, flags: &CommonFlags) -> Hello {
    Hello {
        role,
        id: identity::process_id(),
        name: flags.name.clone().unwrap_or_else(identity::host_and_pid),
        max_size: flags.max_size,
        timeout: flags.peer_timeout,
        age: Duration::ZERO,
    }
}
