//! The producer's command line.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Args, Parser};
use fanpipe_core::SinkConfig;
use fanpipe_core::flags::{
    CommonFlags, FormatFlags, SenderFlags, duration, everyday, output_file, positive, size_up_to,
};
use fanpipe_format::Format;
use fanpipe_net::{Address, Endpoint};
use fanpipe_protocol::QueueName;

use crate::config::{Config, InputConfig, ResultConfig};

const EVERYDAY: &[&str] = &[
    "message",
    "counter",
    "interval",
    "connect",
    "bind",
    "mode",
    "results",
    "keep-order",
    "tries",
    "failed",
    "joblog",
    "resume",
    "queue",
    "count",
];

const SHORT_HELP: &str = "\
An ENDPOINT is PORT (on loopback), HOST, HOST:PORT, '*:PORT', '[::1]:PORT' or ipc://PATH.

Example: fanpipe-producer -k jobs.txt

Use --help to see all the flags, and more examples.";

const LONG_HELP: &str = "\
Examples:
  fanpipe-producer jobs.txt                       send each line to the device on 9998, and wait
  fanpipe-producer --counter -i 350ms             send 0, 1, 2, ... at a pace you can watch
  find . -type f -print0 | fanpipe-producer -0    send file names, however odd
  fanpipe-producer -b 9999 --wait-for 4 jobs.txt  deal to four consumers, with no device
  fanpipe-producer -k jobs.txt                    print the jobs' output here, in order
  fanpipe-producer -m plain jobs.txt              exit once the lines are sent, unconfirmed
  tail -f app.log | fanpipe-producer -m pubsub --topic app

An ENDPOINT is PORT (on loopback), HOST, HOST:PORT, '*:PORT', '[::1]:PORT' or ipc://PATH.";

/// Send lines, or a counter, into a pipeline.
#[derive(Parser)]
#[command(name = "fanpipe-producer", version)]
#[command(after_help = SHORT_HELP, after_long_help = LONG_HELP)]
#[command(mut_args(everyday(EVERYDAY)))]
pub struct Cli {
    #[command(flatten)]
    input: InputFlags,

    /// Give each message this topic, as a first frame that subscribers can select
    #[arg(long, value_name = "T", conflicts_with = "block", help_heading = "Messages")]
    topic: Option<OsString>,

    /// Also print each message when it is read
    #[arg(long, help_heading = "Messages")]
    echo: bool,

    /// Connect to a device or a consumer; repeatable [default: 9998]
    #[arg(short, long, value_name = "ENDPOINT", value_parser = Address::parser(Address::IN_PORT), help_heading = "Connection")]
    connect: Vec<Address>,

    /// Listen for consumers, so that no device is needed; repeatable
    #[arg(short, long, value_name = "ENDPOINT", value_parser = Address::parser(Address::IN_PORT), help_heading = "Connection")]
    bind: Vec<Address>,

    /// Give the jobs only to consumers that serve this queue [default: default]
    #[arg(long, value_name = "NAME", help_heading = "Connection")]
    queue: Option<QueueName>,

    #[command(flatten)]
    results: ResultFlags,

    #[command(flatten)]
    common: CommonFlags,

    #[command(flatten)]
    sender: SenderFlags,
}

impl Cli {
    pub(crate) fn config(self) -> Config {
        let default = Endpoint::Connect(Address::loopback(Address::IN_PORT));
        let endpoints = Endpoint::list(&self.bind, &self.connect, default);
        let topic = self.topic.map(OsString::into_vec);
        Config {
            tool: self.common.config(),
            input: InputConfig { topic, echo: self.echo, ..self.input.config() },
            results: self.results.config(),
            sink: SinkConfig {
                queue: Some(self.queue.unwrap_or_default()),
                ..self.sender.config(self.common.mode, endpoints)
            },
        }
    }
}

/// The flags that say where the messages come from.
#[derive(Args)]
pub struct InputFlags {
    /// Files with one job on each line; stdin is read if you give none, or -
    #[arg(value_name = "FILE", conflicts_with_all = ["message", "counter"])]
    files: Vec<PathBuf>,

    /// Send this text instead of reading stdin; repeatable
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Messages")]
    message: Vec<OsString>,

    // clap would print the placeholder as a line break, so an empty style code splits it.
    #[arg(
        long,
        help = "Send 0, 1, 2, ...; with --message, {\x1b[0mn} in it is the number",
        help_heading = "Messages"
    )]
    counter: bool,

    /// Cut the input into blocks of whole lines, about SIZE each; a command gets one on its stdin
    #[arg(long, value_name = "SIZE", value_parser = size_up_to(u64::MAX), conflicts_with_all = ["message", "counter", "format", "header"], help_heading = "Messages")]
    block: Option<u64>,

    /// Leave this long between messages or job starts, such as 350ms
    #[arg(short, long, value_name = "DUR", value_parser = duration, help_heading = "Messages")]
    interval: Option<Duration>,

    #[command(flatten)]
    format: FormatFlags,

    /// With --format csv, take the columns' names from the first row, and send each row as JSON
    #[arg(long, help_heading = "Format")]
    header: bool,
}

impl InputFlags {
    pub fn config(self) -> InputConfig {
        let format = match (self.format.format(), self.header) {
            (Format::Csv { .. }, has_header) => Format::Csv { has_header },
            (format, false) => format,
            (_, true) => {
                clap::Error::raw(ErrorKind::ArgumentConflict, "--header needs --format csv\n")
                    .exit()
            }
        };
        let Self { files, message, counter, block, interval, .. } = self;
        let messages = message.into_iter().map(OsString::into_vec).collect();
        InputConfig {
            files,
            messages,
            counter,
            lists: Vec::new(),
            block,
            interval,
            format,
            topic: None,
            echo: false,
        }
    }
}

/// The flags that say what is done with the jobs' outcomes.
#[derive(Args)]
pub struct ResultFlags {
    /// Print each job's stdout and stderr here, instead of at its worker
    #[arg(long, help_heading = "Outcomes")]
    results: bool,

    /// Like --results, in the order of the input
    #[arg(short, long, help_heading = "Outcomes")]
    keep_order: bool,

    /// Like --results, with the job and a tab before each line
    #[arg(long, help_heading = "Outcomes")]
    tag: bool,

    /// Print each line of output as it comes, and not when its job has ended
    #[arg(long, help_heading = "Outcomes")]
    line_buffer: bool,

    /// Write each job's stdout to its own file, such as 'out/{/.}.txt'
    #[arg(long, value_name = "PATH", value_parser = output_file(), help_heading = "Outcomes")]
    stdout: Option<PathBuf>,

    /// Write each job's stderr to its own file, which may be the same as that of --stdout
    #[arg(long, value_name = "PATH", value_parser = output_file(), help_heading = "Outcomes")]
    stderr: Option<PathBuf>,

    /// Once N jobs have failed their last try, let the running ones finish and exit 1
    #[arg(long, value_name = "N", value_parser = positive, help_heading = "Outcomes")]
    max_fails: Option<u64>,

    /// Append a line of JSON to FILE for each finished job
    #[arg(long, value_name = "FILE", value_parser = output_file(), help_heading = "Outcomes")]
    joblog: Option<PathBuf>,

    /// Skip the jobs that --joblog shows as successful
    #[arg(long, requires = "joblog", help_heading = "Outcomes")]
    resume: bool,
}

impl ResultFlags {
    pub fn config(self) -> ResultConfig {
        let Self { results, keep_order, tag, line_buffer, max_fails, joblog, resume, .. } = self;
        ResultConfig {
            prints: results,
            keep_order,
            tag,
            line_buffer,
            files: [self.stdout, self.stderr].map(|path| path.map(Into::into)),
            has_lists: false,
            max_fails,
            joblog,
            resume,
            command: None,
            resumes_anyway: false,
        }
    }
}
