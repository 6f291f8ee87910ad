//! Opens the source or the sink of a mode.

use fanpipe_net::{Endpoint, Mode};
use fanpipe_protocol::Role;

use super::reliable::custody::Custody;
use super::reliable::source::ReliableSource;
use super::stock::publish::Publish;
use super::stock::push::Push;
use super::stock::sink::StockSink;
use super::stock::source::StockSource;
use crate::settings::{SenderSettings, Settings, WhenFull};
use crate::stage::{Sink, Source};

/// Opens a source that receives on `endpoints`.
///
/// A subscriber with no `topics` subscribes to whatever the subscribers of its own sink do. A
/// reliable source tells its senders its `role`, and ends once `until_done` producers have been
/// seen and all have ended.
pub fn open_source(
    mode: Mode,
    endpoints: &[Endpoint],
    settings: &Settings,
    until_done: Option<u64>,
    topics: Vec<Vec<u8>>,
    role: Role,
) -> anyhow::Result<Box<dyn Source>> {
    mode.allow(Mode::Reliable, &[("--until-done", until_done.is_some())])?;
    Ok(match mode {
        Mode::Reliable => Box::new(ReliableSource::open(endpoints, settings, until_done, role)?),
        _ => Box::new(StockSource::open(mode, endpoints, topics, settings)?),
    })
}

/// Opens a sink that sends on `endpoints`. Only reliable mode uses `custody`.
pub fn open_sink(
    mode: Mode,
    endpoints: &[Endpoint],
    settings: &Settings,
    sender: &SenderSettings,
    custody: Custody,
) -> anyhow::Result<Box<dyn Sink>> {
    mode.allow(Mode::Plain, &[("--when-full drop", sender.when_full == WhenFull::Drop)])?;
    mode.allow(Mode::Reliable, &sender.owner_flags())?;
    Ok(match mode {
        Mode::Plain => Box::new(StockSink::<Push>::open(endpoints, settings, sender)?),
        Mode::Pubsub => Box::new(StockSink::<Publish>::open(endpoints, settings, sender)?),
        Mode::Reliable => custody.open(endpoints, settings, sender)?,
    })
}
