//! `fanpipe-consumer`: a socket source joined to stdout, a command or the next stage.

mod cli;
mod command;
mod delay;
mod forward;

use std::process::ExitCode;

use clap::Parser;
use fanpipe_core::flags::SenderFlags;
use fanpipe_core::modes::Mode;
use fanpipe_core::{
    Address, Endpoint, Pipeline, Printer, Sink, run_tool, stdout_may_reach_terminal,
};

pub use crate::cli::Cli;
use crate::command::{Runner, Slots};
use crate::delay::Delay;
use crate::forward::Forward;

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    run_tool("consumer", &cli.common, || build(&cli))
}

fn build(cli: &Cli) -> anyhow::Result<Pipeline> {
    let mode = cli.common.mode;
    mode.allow(Mode::Pubsub, &[("--topic", !cli.topic.is_empty())])?;
    let topics = if cli.topic.is_empty() { vec![Vec::new()] } else { cli.topic.clone() };
    let default = Endpoint::Connect(Address::loopback(Address::OUT_PORT));
    let endpoints = Endpoint::list(&cli.bind, &cli.connect, default);

    // The sink comes first, so that a consumer which cannot start is dealt nothing.
    let sink = build_sink(cli)?;
    let source = mode.source(&endpoints, topics, &cli.common)?;
    command::keep_descriptors_private();

    let forwards = !cli.forward.is_empty();
    Ok(Pipeline {
        source,
        sink,
        success: if forwards { "sent" } else { "done" },
        idle_timeout: cli.receiver.idle_timeout,
        // Commands write to stderr as they please.
        show_progress: cli.command.is_empty() && (forwards || !stdout_may_reach_terminal()),
    })
}

fn build_sink(cli: &Cli) -> anyhow::Result<Box<dyn Sink>> {
    let (mode, mark) = (cli.common.mode, cli.common.mark());
    let slots = (!cli.command.is_empty())
        .then(|| Runner::from_flags(cli))
        .transpose()?
        .map(|runner| Slots::new(runner, cli.jobs, mark));
    if slots.is_some() && mode == Mode::Plain {
        log::info!(
            "in plain mode the jobs dealt to this worker die with it; -m reliable gives them to another"
        );
    }
    let next_stage: Vec<_> = cli.forward.iter().cloned().map(Endpoint::Connect).collect();
    let next_stage = (!next_stage.is_empty())
        .then(|| mode.sink(&next_stage, &cli.common, &SenderFlags::default()))
        .transpose()?;

    let sink: Box<dyn Sink> = match (slots, next_stage) {
        (None, None) => Box::new(Printer::start(cli.format.format(), mark)?),
        (None, Some(next_stage)) => next_stage,
        (Some(slots), None) => Box::new(slots),
        (Some(slots), Some(next_stage)) => Box::new(Forward::new(slots, next_stage)),
    };
    Ok(match cli.delay {
        Some(delay) => Box::new(Delay::new(delay, sink)),
        None => sink,
    })
}
