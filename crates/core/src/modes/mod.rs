//! A source and a sink for each mode, that is, for each way of exchanging messages over ZeroMQ.

mod reliable;
mod stock;

use std::time::Duration;

use anyhow::{bail, ensure};
use fanpipe_net::Mode;
use fanpipe_protocol::{Jobs, Outcome, QueueName, Verdict};

use self::reliable::owning_sink::OwningSink;
use self::reliable::relay_sink::RelaySink;
use self::reliable::source::ReliableSource;
use self::stock::publish::Publish;
use self::stock::push::Push;
use self::stock::sink::StockSink;
use crate::config::{OwnerKind, Settings, SinkConfig, SourceConfig, WhenFull};
use crate::stage::{QueueSink, Sink, Source};

pub use reliable::{is_same_failure, log_failure};
pub use stock::drain::Drain;
pub use stock::source::StockSource;

/// Opens a source that receives on sockets.
pub fn open_source(config: &SourceConfig, settings: &Settings) -> anyhow::Result<Box<dyn Source>> {
    config.mode.allow(Mode::Reliable, config.until_done.map(|_| "--until-done"))?;
    config.mode.allow(Mode::Reliable, queue_flag(&config.queues))?;
    Ok(match config.mode {
        Mode::Auto | Mode::Reliable => Box::new(ReliableSource::open(config, settings)?),
        Mode::Plain | Mode::Pubsub => Box::new(StockSource::open(config, settings)?),
    })
}

/// Opens a sink that sends on sockets.
pub fn open_sink(config: &SinkConfig, settings: &Settings) -> anyhow::Result<Box<dyn Sink>> {
    if !config.mode.is_reliable() || config.owner != OwnerKind::Upstream {
        return Ok(open_queue_sink(config, settings)?);
    }
    check_flags(config)?;
    if let Some(flag) = config.failures.first_owner_flag() {
        bail!(
            "this device only relays, and a job is retried by its owner; give {flag} to the producer, or give this device a --spool"
        );
    }
    ensure!(
        config.interval.is_none(),
        "this device only relays, and a job is paced by its owner; give --interval to the producer, or give this device a --spool"
    );
    ensure!(
        config.when_full == WhenFull::Block,
        "this device only relays, and has no queue; give --when-full drop to the producer"
    );
    Ok(Box::new(RelaySink::open(config, settings)?))
}

/// The same, for a sink that is not a relay, and so has a queue.
pub fn open_queue_sink(
    config: &SinkConfig,
    settings: &Settings,
) -> anyhow::Result<Box<dyn QueueSink>> {
    check_flags(config)?;
    Ok(match config.mode {
        Mode::Plain => Box::new(StockSink::<Push>::open(config, settings)?),
        Mode::Pubsub => Box::new(StockSink::<Publish>::open(config, settings)?),
        Mode::Auto | Mode::Reliable => Box::new(OwningSink::open(config, settings)?),
    })
}

fn check_flags(config: &SinkConfig) -> anyhow::Result<()> {
    let drops = config.when_full == WhenFull::Drop;
    config.mode.allow(Mode::Plain, drops.then_some("--when-full drop"))?;
    config.mode.allow(Mode::Reliable, config.interval.map(|_| "--interval"))?;
    config.mode.allow(Mode::Reliable, queue_flag(config.queue.as_slice()))?;
    config.mode.allow(Mode::Reliable, config.needs_outcomes.or(config.failures.first_owner_flag()))
}

fn queue_flag(queues: &[QueueName]) -> Option<&'static str> {
    queues.iter().any(|queue| !queue.is_default()).then_some("--queue")
}

/// Nothing is dropped this soon after the start, while a receiver may merely be connecting.
pub(crate) const NO_DROP_PERIOD: Duration = Duration::from_millis(500);

/// The outcome of jobs that `--when-full drop` discards.
pub(crate) fn drop_for_lack_of_room(jobs: Jobs) -> Outcome {
    static WARNED: std::sync::Once = std::sync::Once::new();
    WARNED.call_once(|| {
        log::warn!("the queue is full, so new messages are being dropped (--when-full drop)")
    });
    jobs.ended(Verdict::Dropped)
}
