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
#[derive(Default)]
pub struct Custody {
    /// An owner keeps each job until that is settled, and retries. Others pass on an owner's jobs.
    pub ownership: Option<Ownership>,
    /// Whether it counts as a producer, or passes on word of the producers behind it.
    pub is_producer: bool,
}

pub struct Ownership {
    /// How `--failed` writes a job.
    pub format: Format,
    /// Whether each job has been given a first frame that its input did not have.
    pub has_topic: bool,
    /// A flag of the tool's own that needs to learn how each job really ended.
    pub needs_outcomes: Option<&'static str>,
    /// A spool is told of each job's progress, and not only of its end.
    pub has_spool: bool,
}

impl Default for Ownership {
    fn default() -> Self {
        Self { format: Format::Frames, has_topic: false, needs_outcomes: None, has_spool: false }
    }
}

impl Custody {
    pub(super) fn open(
        self,
        endpoints: &[Endpoint],
        common: &CommonFlags,
        flags: &SenderFlags,
    ) -> anyhow::Result<Box<dyn Sink>> {
        let Self { ownership, is_producer } = self;
        if let (None, Some(flag)) = (&ownership, flags.first_owner_flag()) {
            bail!(
                "this device only relays, and a job is retried by its owner; give {flag} to the producer, or give this device a --spool"
            );
        }
        let (outlet, dispatcher) = outlet::Outlet::open(endpoints, common, flags, is_producer)?;
        Ok(match ownership {
            Some(ownership) => Box::new(keeper::Keeper::new(outlet, dispatcher, flags, ownership)?),
            None => Box::new(relay::Relay { outlet, dispatcher }),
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
