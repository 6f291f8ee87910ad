//! `fanpipe run`: one command that is a reliable producer and its workers.
//!
//! This process is the producer, with a socket in a private folder. Each worker is a consumer in a
//! process of its own, `fanpipe worker`. A local one connects to that socket. A remote one is
//! started through ssh, whose stdin and stdout carry its connection.

mod dry_run;
mod feed;
mod files;
mod flags;
mod hosts;
mod lists;
mod local;
mod map;
mod pause;
mod pool;
mod process;
mod quote;
mod remote;
mod sink;
mod socket;
mod supervisor;
mod timed_pipe;
mod variables;
mod worker;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::error::ErrorKind;
use fanpipe_consumer::Preview;
use fanpipe_core::{Pipeline, run_tool};
use fanpipe_format::Format;
use fanpipe_os::terminal::stdout_may_reach_terminal;
use fanpipe_producer::JobCheck;
use fanpipe_report::Kind;

use crate::dry_run::DryRun;
use crate::files::{Paths, Server};
use crate::flags::RunConfig;
use crate::pool::Pool;
use crate::sink::RunSink;
use crate::socket::PrivateSocket;

pub use crate::flags::Flags;
pub use crate::map::MapFlags;
pub use crate::remote::askpass;
pub use crate::worker::WorkerFlags;

/// Runs `fanpipe run`.
pub fn main(flags: Flags) -> ExitCode {
    let socket = PrivateSocket::new_path();
    let config = flags.config(&socket).unwrap_or_else(|error| {
        clap::Error::raw(ErrorKind::ArgumentConflict, format!("{error}\n")).exit()
    });
    run_tool(Kind::Producer, &config.producer.tool, || build(&config, socket))
}

fn build(config: &RunConfig, socket: PathBuf) -> anyhow::Result<Pipeline> {
    let (producer, command) = (&config.producer, &config.worker.command);
    let (hosts, preview) = (hosts::from_flags(&config.hosts)?, Preview::new(command)?);
    match producer.input.block {
        Some(_) => preview.check_takes_blocks()?,
        None => preview.advise(),
    }
    let is_table = matches!(producer.input.format, Format::Csv { .. }) || command.has_lists;
    let paths = config.worker.files.as_ref().map(Paths::new).transpose()?.map(Arc::new);
    paths.iter().try_for_each(|paths| paths.find_once())?;
    let checks = Vec::from_iter(paths.clone().map(|paths| job_check(paths, config.is_dry_run)));
    if config.is_dry_run {
        return Ok(Pipeline {
            sink: Box::new(DryRun::new(preview, paths, is_table, &producer.tool.settings)?),
            source: fanpipe_producer::read_only_source(producer, checks)?,
            success: "printed",
            idle_timeout: None,
            show_progress: false,
        });
    }
    if hosts.iter().any(|host| host.is_local()) {
        preview.find_program()?;
    }
    let files = paths.map(Server::start).transpose()?;
    let socket = PrivateSocket::create(socket)?;
    let pipeline = fanpipe_producer::build(producer, checks)?;
    let pool = Pool::start(hosts, config, socket)?;
    // A progress line cannot be kept apart from results that reach the terminal through a pipe.
    let is_piped = stdout_may_reach_terminal() && !std::io::stdout().is_terminal();
    Ok(Pipeline {
        sink: Box::new(RunSink::new(pipeline.sink, pool, files, is_table.then_some(preview))),
        show_progress: !is_piped && !producer.input.is_typed(),
        ..pipeline
    })
}

/// Finds the jobs that cannot have their files, before they are sent anywhere.
fn job_check(paths: Arc<Paths>, is_dry_run: bool) -> JobCheck {
    Box::new(move |job| {
        paths.copies(job)?;
        // A real run looks for each file only when its job starts.
        if is_dry_run {
            paths.find_copies(job)?;
        }
        paths.fetches(job)
    })
}
