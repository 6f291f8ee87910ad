//! `fanpipe-producer`: reads files, stdin or a counter, and sends the messages to sockets.

mod cli;
mod input;
mod joblog;
mod origin;
mod output;
mod reader;
mod results;
mod tables;
mod tag;

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::ensure;
use fanpipe_core::flags::CommonFlags;
use fanpipe_core::modes::{Custody, Ownership, open_sink};
use fanpipe_core::{Pipeline, Printer, Sink, run_tool};
use fanpipe_net::{Address, Endpoint, Mode};
use fanpipe_os::allow_open_files;
use fanpipe_os::terminal::stdout_may_reach_terminal;
use fanpipe_report::Kind;

use crate::input::Input;
use crate::joblog::JobLog;
use crate::origin::{Origin, file_id};
use crate::output::Output;
use crate::reader::ReaderThread;
use crate::results::ResultWriter;

pub use crate::cli::Cli;

/// Runs `fanpipe-producer` with the arguments of this process.
pub fn main() -> ExitCode {
    let cli: Cli = fanpipe_core::flags::parse();
    run_tool(Kind::Producer, &cli.common, || cli.build())
}

/// `fanpipe run` is a producer too, and uses these.
impl Cli {
    pub fn common(&self) -> &CommonFlags {
        &self.common
    }

    pub fn build(&self) -> anyhow::Result<Pipeline> {
        build(self)
    }

    /// A pipeline that reads the same jobs into another sink, and writes no file.
    pub fn build_with_sink(&self, sink: Box<dyn Sink>) -> anyhow::Result<Pipeline> {
        let joblog = self.joblog.as_deref().filter(|path| self.resume && path.exists());
        let done_before = joblog.map(|path| JobLog::open(path)?.read_successes()).transpose()?;
        let reader = ReaderThread::start(Origin::from_flags(self)?, done_before, self)?;
        let source = Box::new(Input::new(reader, None, None, None));
        Ok(Pipeline { source, sink, success: "printed", idle_timeout: None, show_progress: false })
    }

    /// Whether a progress line could be kept apart from the results. It cannot if they reach the
    /// terminal through a pipe, or if the jobs are being typed.
    pub fn can_draw_above_results(&self) -> bool {
        let is_typed = self.files.is_empty()
            && self.message.is_empty()
            && !self.counter
            && std::io::stdin().is_terminal();
        !is_typed && (std::io::stdout().is_terminal() || !stdout_may_reach_terminal())
    }
}

fn build(cli: &Cli) -> anyhow::Result<Pipeline> {
    let mode = cli.common.mode;
    let results_flag = cli.results_flag();
    let reliable_flags = [
        (results_flag.unwrap_or_default(), results_flag.is_some()),
        ("--joblog", cli.joblog.is_some()),
    ];
    mode.allow(Mode::Reliable, &reliable_flags)?;

    let origin = Origin::from_flags(cli)?;
    let joblog = cli.joblog.as_deref().map(JobLog::open).transpose()?;
    refuse_to_overwrite(cli, &origin)?;
    let done_before =
        joblog.as_ref().filter(|_| cli.resume).map(JobLog::read_successes).transpose()?;

    // Unwritten results count towards `--hwm-bytes` too, so they get half of it and the jobs the
    // rest.
    let writes_results = results_flag.is_some() || joblog.is_some();
    let results_mark = if writes_results { cli.common.hwm_bytes / 2 } else { 0 };
    let mut common = cli.common.clone();
    common.hwm_bytes -= results_mark;

    // The sink is opened first, so that a producer that fails to start has not consumed any input.
    allow_open_files(u64::MAX);
    let default = Endpoint::Connect(Address::loopback(Address::IN_PORT));
    let endpoints = Endpoint::list(&cli.bind, &cli.connect, default);
    let format = cli.format.format();
    let ownership = Ownership {
        format,
        has_topic: cli.topic.is_some(),
        needs_outcomes: results_flag,
        has_spool: false,
    };
    let custody = Custody { ownership: Some(ownership), is_producer: true };
    let mut sender = cli.retry.settings(&cli.sender);
    sender.max_fails = cli.max_fails;
    sender.csv = cli.csv();
    sender.source_logs_failures = results_flag.is_some();
    let sink = open_sink(mode, &endpoints, &common.settings(), &sender, custody)?;

    let prints = cli.echo || results_flag.is_some();
    let shares_terminal = origin.is_typed() || (prints && stdout_may_reach_terminal());
    let echo =
        cli.echo.then(|| Printer::start(cli.echo_format(), common.mark(mode))).transpose()?;
    let results = writes_results
        .then(|| ResultWriter::start(cli.keep_order, Output::new(cli, joblog)?, results_mark))
        .transpose()?;
    let reader = ReaderThread::start(origin, done_before, cli)?;
    Ok(Pipeline {
        source: Box::new(Input::new(reader, cli.interval, echo, results)),
        sink,
        success: mode.success(),
        idle_timeout: None,
        show_progress: !shares_terminal,
    })
}

fn refuse_to_overwrite(cli: &Cli, origin: &Origin) -> anyhow::Result<()> {
    let [failed, joblog] =
        [&cli.sender.failed, &cli.joblog].map(|path| file_id(path.as_ref()?.metadata().ok()?));
    for (flag, file) in [("--failed", failed), ("--joblog", joblog)] {
        ensure!(
            !file.is_some_and(|file| origin.reads(file)),
            "the file for {flag} is also an input; give {flag} another name"
        );
    }
    ensure!(failed.is_none() || failed != joblog, "--failed and --joblog need different files");
    Ok(())
}
