//! `fanpipe worker`: a consumer that belongs to one `fanpipe run`, and ends with it.

mod link;
mod sink;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};
use fanpipe_consumer::Preview;
use fanpipe_core::{Pipeline, run_tool};
use fanpipe_report::Kind;

use self::link::Link;
pub use self::link::PROGRAM_GRACE;
use self::sink::WorkerSink;
use crate::process::{MARKER, READY};
use crate::socket::PrivateSocket;

/// A run uses an installed fanpipe only if `--check` prints this. The last number must change with
/// any flag that a run may pass.
pub const INTERFACE: &str = concat!("fanpipe ", env!("CARGO_PKG_VERSION"), " (worker 1)");

#[derive(Args)]
pub struct WorkerFlags {
    /// Print what a run needs to know of this build, and exit
    #[arg(long)]
    check: bool,

    /// The run's socket; without it, the connection is on stdin and stdout
    #[arg(long)]
    socket: Option<PathBuf>,

    /// How many commands run at once [default: the number of cores]
    #[arg(long)]
    slots: Option<usize>,

    /// The flags and the command of a consumer
    #[arg(last = true)]
    consumer: Vec<OsString>,
}

impl WorkerFlags {
    pub fn run(&self) -> ExitCode {
        if self.check {
            println!("{INTERFACE}");
            return ExitCode::SUCCESS;
        }
        let path = self.socket.clone().unwrap_or_else(PrivateSocket::new_path);
        let slots = self
            .slots
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let own = [
            "worker".into(),
            format!("-j{slots}"),
            "-q".into(),
            format!("-cipc://{}", path.display()),
        ];
        let consumer = fanpipe_consumer::Cli::parse_from(
            own.into_iter().map(OsString::from).chain(self.consumer.clone()),
        )
        .for_run();
        run_tool(Kind::Consumer, consumer.common(), || {
            let link = Link::open(self.socket.is_none().then_some(path))?;
            Preview::new(&consumer)?.find_program()?;
            // From here on, stderr may hold the lines of persistent programs, which the run shows.
            let _ = io::stderr().write_all(format!("{MARKER}{READY}\n").as_bytes());
            let pipeline = consumer.build()?;
            Ok(Pipeline {
                sink: Box::new(WorkerSink::new(pipeline.sink, link.start()?)),
                ..pipeline
            })
        })
    }
}
