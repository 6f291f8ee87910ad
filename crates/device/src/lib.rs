//! `fanpipe-device`: the stable middle of a pipeline, a socket source joined to a socket sink.

mod cli;

use std::process::ExitCode;

use anyhow::{bail, ensure};
use fanpipe_core::modes::{open_queue_sink, open_sink, open_source};
use fanpipe_core::{OwnerKind, Pipeline, Settings, SinkConfig, WhenFull, run_tool};
use fanpipe_net::{Address, Endpoint, Mode};
use fanpipe_os::allow_open_files;
use fanpipe_report::Kind;
use fanpipe_spool::{Spool, SpoolConfig};

use crate::cli::Config;

pub use crate::cli::Cli;

/// The largest message that a spool accepts. An SQLite row holds a billion bytes at most.
const LARGEST_SPOOLED: u64 = 512 << 20;

/// Runs `fanpipe-device` with the arguments of this process.
pub fn main() -> ExitCode {
    let config = fanpipe_core::flags::parse::<Cli>().config();
    run_tool(Kind::Device, &config.tool, || build(&config))
}

fn build(config: &Config) -> anyhow::Result<Pipeline> {
    let (mut source, mut sink, settings) =
        (config.source.clone(), config.sink.clone(), &config.tool.settings);
    if let Some(Endpoint::Bind(shared)) =
        source.endpoints.iter().find(|input| sink.endpoints.contains(input))
        && !matches!(shared, Address::Tcp { port: 0, .. })
    {
        bail!("{shared} is both this device's --in and its --out; change one");
    }
    if sink.mode == Mode::Pubsub {
        // The input then subscribes to what the device's own subscribers ask for.
        source.topics.clear();
    }
    // Standard peers are in `default`, so other queues need the reliable protocol at both ends.
    if sink.mode.is_reliable() {
        source.queues.clear();
        sink.queue = sink.queue.filter(|_| !source.mode.is_reliable() && config.spool.is_none());
    }
    // A reliable source has an owner behind it. With any other, the sink has to be one.
    sink.is_producer = !source.mode.is_reliable();
    sink.owner = if sink.is_producer { OwnerKind::Memory } else { OwnerKind::Upstream };

    if source.mode == Mode::Auto && sink.mode.is_reliable() && config.spool.is_none() {
        // The device owns only the jobs of standard senders, and those wait in its source.
        source.failures = std::mem::take(&mut sink.failures);
        source.interval = sink.interval.take();
        source.when_full = std::mem::take(&mut sink.when_full);
    }

    // The sink is opened first, so that no message is sent to a device that then fails to start.
    allow_open_files(u64::MAX);
    Ok(Pipeline {
        success: sink.mode.success(),
        sink: match &config.spool {
            Some(spool) => Box::new(open_spool(spool, sink, settings)?),
            None => open_sink(&sink, settings)?,
        },
        source: open_source(&source, settings)?,
        idle_timeout: config.idle_timeout,
        show_progress: true,
    })
}

fn open_spool(
    config: &SpoolConfig,
    output: SinkConfig,
    settings: &Settings,
) -> anyhow::Result<Spool> {
    let needs_outcomes = config.keep_results.then_some("--keep-results");
    output.mode.allow(Mode::Reliable, needs_outcomes)?;
    ensure!(
        output.when_full == WhenFull::Block,
        "a device with --spool waits when it is full; leave out --when-full drop"
    );
    ensure!(settings.max_size <= LARGEST_SPOOLED, "with --spool, --max-size is 512MiB at most");
    let output = SinkConfig { owner: OwnerKind::Spool, needs_outcomes, ..output };
    Spool::open(config, settings.mark(Mode::Reliable), || open_queue_sink(&output, settings))
}
