//! `fanpipe map`: the engine of Python's `fanpipe.map`. It is a run whose jobs and results are
//! records on stdin and stdout. They hold pickles, which only Python looks into.

mod caller;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use clap::Args;
use clap::error::ErrorKind;
use fanpipe_core::modes::open_sink;
use fanpipe_core::{Pipeline, run_tool};
use fanpipe_os::allow_open_files;
use fanpipe_report::Kind;

use self::caller::Caller;
use crate::flags::{Flags, RunConfig};
use crate::hosts;
use crate::pool::Pool;
use crate::sink::RunSink;
use crate::socket::PrivateSocket;

#[derive(Args)]
pub struct MapFlags {
    /// The interpreter on other hosts
    #[arg(long)]
    python: OsString,

    #[command(flatten)]
    run: Flags,
}

impl MapFlags {
    pub fn run(self) -> ExitCode {
        let socket = PrivateSocket::new_path();
        let config = self.run.config(&socket).unwrap_or_else(|error| {
            clap::Error::raw(ErrorKind::ArgumentConflict, format!("{error}\n")).exit()
        });
        let config = RunConfig { remote_program: Some(self.python), ..config };
        run_tool(Kind::Producer, &config.producer.tool.clone(), || build(config, socket))
    }
}

fn build(mut config: RunConfig, socket: PathBuf) -> anyhow::Result<Pipeline> {
    ensure!(!config.is_open, "pickles must not reach a bound port");
    let hosts = hosts::from_flags(&config.hosts)?;
    let (caller, setup) = Caller::start(config.producer.tool.settings.max_size)?;
    config.worker.command.setup = Some(setup);
    // A worker's warnings are for those who write a persistent program themselves.
    config.worker.verbosity = -2;
    config.producer.sink.failures.are_logged = false;

    let socket = PrivateSocket::create(socket)?;
    allow_open_files(u64::MAX);
    let sink = open_sink(&config.producer.sink, &config.producer.tool.settings)?;
    Ok(Pipeline {
        source: Box::new(caller),
        sink: Box::new(RunSink::new(sink, Pool::start(hosts, &config, socket)?, None, None)),
        success: "done",
        idle_timeout: None,
        show_progress: false,
    })
}
