//! Chooses between the two reliable sinks: the one that owns its jobs, and the one that relays them.

use anyhow::bail;

use super::downstream::Downstream;
use super::ownership::Ownership;
use super::owning_sink::OwningSink;
use super::relay_sink::RelaySink;
use crate::net::address::Endpoint;
use crate::settings::{SenderSettings, Settings};
use crate::stage::Sink;

/// What a sender is to its jobs.
#[derive(Default)]
pub struct Custody {
    /// An owner keeps each job until that is settled, and retries. Others pass on an owner's jobs.
    pub ownership: Option<Ownership>,
    /// Whether it counts as a producer, or passes on word of the producers behind it.
    pub is_producer: bool,
}

impl Custody {
    pub(crate) fn open(
        self,
        endpoints: &[Endpoint],
        settings: &Settings,
        sender: &SenderSettings,
    ) -> anyhow::Result<Box<dyn Sink>> {
        let Self { ownership, is_producer } = self;
        if let (None, Some(flag)) = (&ownership, sender.first_owner_flag()) {
            bail!(
                "this device only relays, and a job is retried by its owner; give {flag} to the producer, or give this device a --spool"
            );
        }
        let (downstream, dispatcher) = Downstream::open(endpoints, settings, sender, is_producer)?;
        Ok(match ownership {
            Some(ownership) => {
                Box::new(OwningSink::new(downstream, dispatcher, sender, ownership)?)
            }
            None => Box::new(RelaySink::new(downstream, dispatcher)),
        })
    }
}
