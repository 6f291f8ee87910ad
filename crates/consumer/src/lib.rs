//! `fanpipe-consumer`: a socket source joined to stdout, a command or the next stage.

mod cli;
mod command;
mod config;
mod decode;
mod delay;
mod forward;

use std::process::ExitCode;
use std::sync::Arc;

use fanpipe_core::modes::{open_sink, open_source};
use fanpipe_core::{
    FailureConfig, OwnerKind, Pipeline, Printer, Sink, SinkConfig, SourceConfig, run_tool,
};
use fanpipe_net::{Endpoint, Mode};
use fanpipe_os::terminal::stdout_may_reach_terminal;
use fanpipe_protocol::{MOST_QUEUES, QueueName, Role};
use fanpipe_report::Kind;

use crate::command::CommandSink;
use crate::decode::Decoding;
use crate::delay::Delay;
use crate::forward::Forward;

pub use crate::cli::{Cli, CommandFlags};
pub use crate::command::{Fault, JobFiles, Preview, records};
pub use crate::config::{CommandConfig, Config};

/// Runs `fanpipe-consumer` with the arguments of this process.
pub fn main() -> ExitCode {
    let config = fanpipe_core::flags::parse::<Cli>().config();
    run_tool(Kind::Consumer, &config.tool, || {
        if let Some(command) = &config.command {
            Preview::new(command)?.advise();
        }
        build(&config, None)
    })
}

/// Opens the sink and then the source, so that no job is sent to a consumer that fails to start.
pub fn build(config: &Config, files: Option<Arc<dyn JobFiles>>) -> anyhow::Result<Pipeline> {
    let (mode, forwards) = (config.mode, !config.forward.is_empty());
    mode.allow(Mode::Pubsub, config.topics.first().map(|_| "--topic"))?;
    let role = match (config.command.is_none() && config.delay.is_none(), forwards) {
        (false, _) => Role::Worker,
        (true, false) => Role::Printer,
        (true, true) => Role::Device,
    };
    anyhow::ensure!(config.queues.len() <= MOST_QUEUES, "--queue can be given 1,000 times at most");
    let source = SourceConfig {
        queues: if config.queues.is_empty() {
            vec![QueueName::DEFAULT]
        } else {
            config.queues.clone()
        },
        topics: config.subscriptions()?,
        until_done: config.until_done,
        // A worker has logged its own failures already.
        failures: FailureConfig {
            are_logged: config.command.is_none() || forwards,
            ..FailureConfig::default()
        },
        ..SourceConfig::new(mode, config.endpoints.clone(), role)
    };
    let sink = build_sink(config, files)?;
    let mut source = open_source(&source, &config.tool.settings)?;
    if let Some(feed) = config.decode {
        source = Box::new(Decoding::new(feed, source));
        if matches!(mode, Mode::Auto | Mode::Plain) {
            log::info!("to read the feed from its own publisher, add -m pubsub");
        }
    }
    Ok(Pipeline {
        source,
        sink,
        success: if forwards { mode.success() } else { "done" },
        idle_timeout: config.idle_timeout,
        // Commands write to stderr directly, which would garble a progress line.
        show_progress: config.command.is_none() && (forwards || !stdout_may_reach_terminal()),
    })
}

fn build_sink(config: &Config, files: Option<Arc<dyn JobFiles>>) -> anyhow::Result<Box<dyn Sink>> {
    let settings = &config.tool.settings;
    let commands = config
        .command
        .as_ref()
        .map(|command| CommandSink::start(command, config, files))
        .transpose()?;
    let next_stage = SinkConfig {
        // A command's output is new jobs, which nobody upstream has.
        owner: if commands.is_some() { OwnerKind::Memory } else { OwnerKind::Upstream },
        ..SinkConfig::new(
            config.mode,
            config.forward.iter().cloned().map(Endpoint::Connect).collect(),
        )
    };
    let next_stage =
        (!config.forward.is_empty()).then(|| open_sink(&next_stage, settings)).transpose()?;
    let sink: Box<dyn Sink> = match (commands, next_stage) {
        (None, None) => Box::new(Printer::start(config.format, settings.mark(config.mode))?),
        (None, Some(next_stage)) => next_stage,
        (Some(commands), None) => Box::new(commands),
        (Some(commands), Some(next_stage)) => {
            Box::new(Forward::new(commands, next_stage, settings.max_size))
        }
    };
    Ok(match config.delay {
        Some(delay) => Box::new(Delay::new(delay, sink)),
        None => sink,
    })
}
