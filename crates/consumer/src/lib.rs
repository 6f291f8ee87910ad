//! `fanpipe-consumer`: a socket source joined to stdout, a command or the next stage.

mod cli;
mod command;
mod decode;
mod delay;
mod forward;
mod parent;

use std::process::ExitCode;

use anyhow::ensure;
use fanpipe_core::flags::CommonFlags;
use fanpipe_core::modes::{Custody, Ownership, open_sink, open_source};
use fanpipe_core::{Pipeline, Printer, SenderSettings, Sink, run_tool_with_transform};
use fanpipe_net::{Address, Endpoint, Mode};
use fanpipe_os::allow_open_files;
use fanpipe_os::terminal::stdout_may_reach_terminal;
use fanpipe_protocol::Role;
use fanpipe_protocol::worker::{Grouping, SchedulerConfig};
use fanpipe_report::Kind;

use crate::command::{Runner, Slots};
use crate::decode::Feed;
use crate::delay::Delay;
use crate::forward::Forward;

pub use crate::cli::Cli;
pub use crate::command::Preview;

/// The most pipes and temporary files that one running command needs.
const FILES_PER_SLOT: u64 = 6;
const FILES_BESIDE_SLOTS: u64 = 64;

/// Runs `fanpipe-consumer` with the arguments of this process.
pub fn main() -> ExitCode {
    let cli: Cli = fanpipe_core::flags::parse();
    let transform = cli.decode.map(Feed::transform);
    run_tool_with_transform(Kind::Consumer, &cli.common, transform, || build(&cli))
}

/// The workers of `fanpipe run` are consumers too, and use these.
impl Cli {
    /// A run's socket takes no password, even if the environment names one.
    pub fn for_run(self) -> Self {
        Self { is_for_run: true, common: self.common.for_private_socket(), ..self }
    }

    pub fn common(&self) -> &CommonFlags {
        &self.common
    }

    pub fn build(&self) -> anyhow::Result<Pipeline> {
        build(self)
    }
}

fn build(cli: &Cli) -> anyhow::Result<Pipeline> {
    let mode = cli.common.mode;
    mode.allow(Mode::Pubsub, &[("--topic", !cli.topic.is_empty())])?;
    let topics = cli.subscriptions()?;
    let default = Endpoint::Connect(Address::loopback(Address::OUT_PORT));
    let endpoints = Endpoint::list(&cli.bind, &cli.connect, default);

    // The sink is opened first, so that no job is sent to a consumer that then fails to start.
    let sink = build_sink(cli)?;
    let forwards = !cli.forward.is_empty();
    let role = match (cli.command.is_empty() && cli.delay.is_none(), forwards) {
        (false, _) => Role::Worker,
        (true, false) => Role::Printer,
        (true, true) => Role::Device,
    };
    let source = open_source(
        mode,
        &endpoints,
        &cli.common.settings(),
        cli.receiver.until_done,
        topics,
        role,
    )?;
    if cli.decode.is_some() && mode == Mode::Plain {
        log::info!("to read the feed from its own publisher, add -m pubsub");
    }

    Ok(Pipeline {
        source,
        sink,
        success: if forwards { mode.success() } else { "done" },
        idle_timeout: cli.receiver.idle_timeout,
        // Commands write to stderr directly, which would garble a progress line.
        show_progress: cli.command.is_empty() && (forwards || !stdout_may_reach_terminal()),
    })
}

fn build_sink(cli: &Cli) -> anyhow::Result<Box<dyn Sink>> {
    let mode = cli.common.mode;
    let slots = (!cli.command.is_empty()).then(|| build_slots(cli)).transpose()?;
    let custody =
        Custody { ownership: slots.is_some().then(Ownership::default), is_producer: true };
    let next_stage: Vec<_> = cli.forward.iter().cloned().map(Endpoint::Connect).collect();
    let next_stage = (!next_stage.is_empty())
        .then(|| {
            open_sink(
                mode,
                &next_stage,
                &cli.common.settings(),
                &SenderSettings::default(),
                custody,
            )
        })
        .transpose()?;

    let sink: Box<dyn Sink> = match (slots, next_stage) {
        (None, None) => Box::new(Printer::start(cli.format.format(), cli.common.mark(mode))?),
        (None, Some(next_stage)) => next_stage,
        (Some(slots), None) => Box::new(slots),
        (Some(slots), Some(next_stage)) => {
            Box::new(Forward::new(slots, next_stage, cli.common.max_size))
        }
    };
    Ok(match cli.delay {
        Some(delay) => Box::new(Delay::new(delay, sink)),
        None => sink,
    })
}

fn build_slots(cli: &Cli) -> anyhow::Result<Slots> {
    let (mode, runner) = (cli.common.mode, Runner::from_flags(cli)?);
    let needed = cli.jobs.saturating_mul(FILES_PER_SLOT).saturating_add(FILES_BESIDE_SLOTS);
    let allowed = allow_open_files(needed);
    ensure!(
        allowed >= needed,
        "-j {} needs up to {needed} open files, but the limit is {allowed}; lower -j, or raise `ulimit -Hn`",
        cli.jobs
    );
    if mode == Mode::Plain {
        log::info!(
            "in plain mode the jobs dealt to this worker die with it; -m reliable gives them to another"
        );
    }
    let settings = SchedulerConfig {
        slots: cli.jobs,
        grouping: if cli.persistent { Grouping::Stream } else { Grouping::Batch(cli.batch) },
        mark: cli.common.mark(mode),
        can_return: mode == Mode::Reliable,
    };
    Ok(Slots::new(runner, settings, !cli.is_for_run)?)
}
