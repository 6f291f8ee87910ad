//! `fanpipe-producer`: files, stdin or a counter, joined to a socket sink.

mod cli;
mod feed;
mod input;
mod origin;

use std::process::ExitCode;

use clap::Parser;
use fanpipe_core::{Address, Endpoint, Pipeline, Printer, run_tool, stdout_may_reach_terminal};

pub use crate::cli::Cli;
use crate::feed::Feed;
use crate::input::Input;
use crate::origin::Origin;

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    run_tool("producer", &cli.common, || build(&cli))
}

fn build(cli: &Cli) -> anyhow::Result<Pipeline> {
    let origin = Origin::from_flags(cli)?;
    let shares_terminal = origin.is_typed() || (cli.echo && stdout_may_reach_terminal());
    let default = Endpoint::Connect(Address::loopback(Address::IN_PORT));
    let endpoints = Endpoint::list(&cli.bind, &cli.connect, default);

    // The sink comes first, so that a producer which cannot start has read nothing.
    let sink = cli.common.mode.sink(&endpoints, &cli.common, &cli.sender)?;
    let echo =
        cli.echo.then(|| Printer::start(cli.format.format(), cli.common.mark())).transpose()?;
    Ok(Pipeline {
        source: Box::new(Input::new(Feed::start(origin, cli)?, cli.interval, echo)),
        sink,
        success: "sent",
        idle_timeout: None,
        show_progress: !shares_terminal,
    })
}
