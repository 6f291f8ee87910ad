//! `fanpipe-producer`: reads files, stdin or a counter, and sends the messages to sockets.

mod claims;
mod cli;
mod config;
mod decoders;
mod input;
mod lists;
mod origin;
mod reader;
mod results;

use std::process::ExitCode;

use anyhow::ensure;
use fanpipe_core::joblog::JobLog;
use fanpipe_core::modes::open_sink;
use fanpipe_core::{
    FailureConfig, Pipeline, Printer, Settings, SinkConfig, Source, WhenFull, run_tool,
};
use fanpipe_net::Mode;
use fanpipe_os::allow_open_files;
use fanpipe_os::terminal::stdout_may_reach_terminal;
use fanpipe_report::Kind;

use crate::input::Input;
use crate::origin::{Origin, file_id};
use crate::reader::ReaderThread;
use crate::results::ResultWriter;

pub use crate::cli::{Cli, InputFlags, ResultFlags};
pub use crate::config::{Config, InputConfig, ResultConfig};
pub use crate::reader::JobCheck;

/// Runs `fanpipe-producer` with the arguments of this process.
pub fn main() -> ExitCode {
    let config = fanpipe_core::flags::parse::<Cli>().config();
    run_tool(Kind::Producer, &config.tool, || build(&config, Vec::new()))
}

/// Opens the input, the files that are written, and the sockets.
pub fn build(config: &Config, checks: Vec<JobCheck>) -> anyhow::Result<Pipeline> {
    let Config { tool, input, results, sink } = config;
    let output_flag = results.output_flag();
    sink.mode.allow(Mode::Reliable, output_flag.or(results.joblog.as_ref().map(|_| "--joblog")))?;
    let origin = Origin::open(config)?;
    let mut joblog = results
        .joblog
        .as_deref()
        .map(|path| JobLog::open(path, results.command.as_deref()))
        .transpose()?;
    refuse_to_overwrite(config, &origin)?;
    let done_before = joblog
        .as_mut()
        .filter(|_| results.resume)
        .map(|log| log.resume(results.resumes_anyway))
        .transpose()?;

    // Unwritten results count towards `--hwm-bytes` too, so they get half of it and the jobs the
    // rest.
    let writes_results = output_flag.is_some() || joblog.is_some();
    let results_mark = if writes_results { tool.settings.hwm_bytes / 2 } else { 0 };
    let mut settings = Settings { usual_size: input.block, ..tool.settings.clone() };
    settings.hwm_bytes -= results_mark;

    // The sink is opened first, so that a producer that fails to start has not consumed any input.
    allow_open_files(u64::MAX);
    let failures = FailureConfig {
        max_fails: results.max_fails,
        format: input.format,
        has_topic: input.topic.is_some(),
        may_be_input: origin.reads_a_pipe(),
        are_logged: output_flag.is_none(),
        ..sink.failures.clone()
    };
    let interval = input.interval.filter(|_| sink.mode.is_reliable());
    // A queue that is filled and emptied at the same pace would never get shorter. But with
    // `--when-full drop`, the input must not be held up.
    let reads_ahead = interval.is_none() || sink.when_full == WhenFull::Drop;
    let sink =
        SinkConfig { failures, interval, reads_ahead, needs_outcomes: output_flag, ..sink.clone() };
    let (mode, sink) = (sink.mode, open_sink(&sink, &settings)?);

    let prints = input.echo || (output_flag.is_some() && results.files[0].is_none());
    let shares_terminal = input.is_typed() || (prints && stdout_may_reach_terminal());
    let echo =
        input.echo.then(|| Printer::start(input.echo_format(), settings.mark(mode))).transpose()?;
    let writer =
        writes_results.then(|| ResultWriter::start(results, joblog, results_mark)).transpose()?;
    let reader = ReaderThread::start(origin, done_before, config, checks)?;
    Ok(Pipeline {
        source: Box::new(Input::new(reader, input.interval, echo, writer)),
        sink,
        success: mode.success(),
        idle_timeout: None,
        show_progress: !shares_terminal,
    })
}

/// A source of the same jobs that [`build`] would send. It writes no file.
pub fn read_only_source(config: &Config, checks: Vec<JobCheck>) -> anyhow::Result<Box<dyn Source>> {
    let ResultConfig { joblog, resume, command, resumes_anyway, .. } = &config.results;
    let joblog = joblog.as_deref().filter(|path| *resume && path.is_file());
    let done_before = joblog
        .map(|path| JobLog::open(path, command.as_deref())?.read_successes(*resumes_anyway))
        .transpose()?;
    let done_before = done_before.map(|(successes, _)| successes);
    let reader = ReaderThread::start(Origin::open(config)?, done_before, config, checks)?;
    Ok(Box::new(Input::new(reader, None, None, None)))
}

fn refuse_to_overwrite(config: &Config, origin: &Origin) -> anyhow::Result<()> {
    let [failed, joblog] = [&config.sink.failures.file, &config.results.joblog]
        .map(|path| file_id(path.as_ref()?.metadata().ok()?));
    for (flag, file) in [("--failed", failed), ("--joblog", joblog)] {
        ensure!(
            !file.is_some_and(|file| origin.reads(file)),
            "the file for {flag} is also an input; give {flag} another name"
        );
    }
    ensure!(failed.is_none() || failed != joblog, "--failed and --joblog need different files");
    Ok(())
}
