//! `fanpipe worker`: a consumer that belongs to one `fanpipe run`, and ends with it.

mod link;
mod python;
mod sink;

use std::cell::Cell;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::ensure;
use bstr::ByteSlice;
use clap::Args;
use fanpipe_consumer::{CommandConfig, JobFiles, Preview};
use fanpipe_core::{Pipeline, Settings, ToolConfig, run_tool};
use fanpipe_format::Format;
use fanpipe_net::{Address, Endpoint, Mode};
use fanpipe_report::Kind;
use serde::{Deserialize, Serialize};

use self::link::Link;
use self::sink::WorkerSink;
use crate::files::{self, Channels, FileConfig, HostFiles, LocalFiles, Paths};
use crate::process::{MARKER, READY};
use crate::quote;
use crate::socket::PrivateSocket;

/// A run uses an installed fanpipe only if `--check` prints this. The digest is of the source, so
/// that a build for another processor matches, and one that would read the config differently does
/// not.
pub const INTERFACE: &str =
    concat!("fanpipe ", env!("CARGO_PKG_VERSION"), " (source ", env!("SOURCE_DIGEST"), ")");

/// A worker exits with this if a program of its has ended badly, or its first files could not be
/// written. It has then said so itself.
pub const FAILED: u8 = 1;

/// A worker exits with this if it cannot do the work at all.
pub const REFUSED: u8 = fanpipe_os::BAD_USAGE;

/// A worker exits with this if both have happened.
pub const REFUSED_AND_FAILED: u8 = 3;

/// What a run tells a worker, as one line of JSON on its stdin.
#[derive(Clone, Serialize, Deserialize)]
pub struct WorkerConfig {
    pub settings: Settings,
    pub verbosity: i16,
    pub format: Format,
    /// Without a number of slots, the worker has one for each core.
    pub command: CommandConfig,
    /// It is `None` if the run has neither `--copy` nor `--fetch`.
    pub files: Option<FileConfig>,
}

impl WorkerConfig {
    pub fn to_line(&self) -> serde_json::Result<Vec<u8>> {
        Ok([&serde_json::to_vec(self)?[..], b"\n"].concat())
    }

    /// Until the worker is ready, all that the run sends is read through this same buffer.
    fn read() -> anyhow::Result<Self> {
        let mut line = String::new();
        io::stdin().read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    /// A run's socket takes no password, and its workers report nowhere else.
    fn into_consumer(self, socket: &Path) -> fanpipe_consumer::Config {
        let Self { settings, verbosity, format, mut command, .. } = self;
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
        command.slots.get_or_insert_with(cores);
        fanpipe_consumer::Config {
            tool: ToolConfig {
                settings,
                verbosity,
                label: Some("worker"),
                ..ToolConfig::default()
            },
            mode: Mode::Reliable,
            endpoints: vec![Endpoint::Connect(Address::Ipc(socket.to_string_lossy().into()))],
            topics: Vec::new(),
            queues: Vec::new(),
            until_done: None,
            idle_timeout: None,
            decode: None,
            format,
            command: Some(command),
            delay: None,
            forward: Vec::new(),
        }
    }
}

#[derive(Args)]
pub struct WorkerFlags {
    /// Print what a run needs to know of this build, and exit
    #[arg(long)]
    check: bool,

    /// Remove the paths on stdin, once that has ended
    #[arg(long)]
    clean: bool,

    /// The run's socket; without it, the connection is on stdin and stdout
    #[arg(long)]
    socket: Option<PathBuf>,
}

impl WorkerFlags {
    pub fn run(&self) -> ExitCode {
        if self.check {
            println!("{INTERFACE}");
            return ExitCode::SUCCESS;
        }
        if self.clean {
            files::clean_up_at_end_of_stdin();
            return ExitCode::SUCCESS;
        }
        let path = self.socket.clone().unwrap_or_else(PrivateSocket::new_path);
        let config = match WorkerConfig::read() {
            Ok(config) => config,
            Err(error) => {
                let _ =
                    writeln!(io::stderr(), "error: only `fanpipe run` can start a worker: {error}");
                return REFUSED.into();
            }
        };
        let (file_config, mut consumer) = (config.files.clone(), config.into_consumer(&path));
        let (has_bad_end, mut lacks_files) = (Rc::new(Cell::new(false)), false);
        let mut _python_package = None;
        let code = run_tool(Kind::Consumer, &consumer.tool.clone(), || {
            let command = consumer.command.as_mut().expect("a worker has a command");
            let channels = Arc::default();
            let open = |config| self.open_files(&config, command, &channels);
            let program = file_config.as_ref().and_then(|config| config.program.clone());
            let files = file_config.map(open).transpose().inspect_err(|_| lacks_files = true)?;
            if command.persistent && self.socket.is_none() {
                _python_package = Some(python::install(command)?);
            }
            let link = Link::open(self.socket.is_none().then_some(path))?;
            if let Some(path) = program.filter(|_| self.socket.is_none()) {
                ensure!(
                    Path::new(&path).exists(),
                    "cannot run {:?}: it is not on this host; to send it, add --copy {}",
                    command.words[0],
                    quote::join([path]).as_bstr()
                );
            }
            Preview::new(command)?.find_program()?;
            // From here on, stderr may hold the lines of persistent programs, which the run shows.
            let _ = io::stderr().write_all(format!("{MARKER}{READY}\n").as_bytes());
            let pipeline = fanpipe_consumer::build(&consumer, files)?;
            let sink = WorkerSink::new(pipeline.sink, link.start()?, channels, has_bad_end.clone());
            Ok(Pipeline { sink: Box::new(sink), ..pipeline })
        });
        // The files of a worker whose link was lost may still be in the way. So this is no refusal,
        // and a host that has worked is tried again.
        if lacks_files {
            return FAILED.into();
        }
        if code == REFUSED.into() && has_bad_end.get() { REFUSED_AND_FAILED.into() } else { code }
    }

    fn open_files(
        &self,
        config: &FileConfig,
        command: &mut CommandConfig,
        channels: &Arc<Channels>,
    ) -> anyhow::Result<Arc<dyn JobFiles>> {
        if self.socket.is_some() {
            return Ok(Arc::new(LocalFiles::new(Paths::new(config)?)));
        }
        let files = HostFiles::open(config, command, Arc::clone(channels))?;
        if !config.has_workdir {
            command.variables.push(("PWD".into(), std::env::current_dir()?.into()));
        }
        Ok(Arc::new(files))
    }
}
