//! Chooses between the two reliable sinks: the one that owns its jobs, and the one that relays them.

use anyhow::bail;

use super::downstream::Downstream;
use super::ownership::Ownership;
use super::owning_sink::OwningSink;
use super::relay_sink::RelaySink;
use crate::settings::{SenderSettings, Settings};
use crate::stage::Sink;
use fanpipe_net::Endpoint;

/// What a reliable sender is responsible for.
#[derive(Default)]
pub struct Custody {
    /// `Some` for an owner, which keeps each job until its final outcome and retries it. `None` for
    /// a relay, which only passes on the jobs of an owner upstream.
    pub ownership: Option<Ownership>,
    /// Whether it announces itself as a producer. If not, it passes on what the producers upstream
    /// announce.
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
