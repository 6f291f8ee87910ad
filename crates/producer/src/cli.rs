//! The producer's command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use fanpipe_core::flags::{
    CommonFlags, FormatFlags, RetryFlags, SenderFlags, duration, output_file, positive,
};
use fanpipe_format::Format;
use fanpipe_format::csv::Csv;
use fanpipe_net::Address;

const EXAMPLES: &str = "\
Examples:
  fanpipe-producer jobs.txt                       send each line to the device on 9998
  fanpipe-producer --counter -i 350ms             send 0, 1, 2, ... at a pace you can watch
  find . -type f -print0 | fanpipe-producer -0    send file names, however odd
  fanpipe-producer -b 9999 --wait-for 4 jobs.txt  deal to four consumers, with no device
  fanpipe-producer -m reliable -k jobs.txt        wait for every job, and print the results
  tail -f app.log | fanpipe-producer -m pubsub --topic app

An ENDPOINT is PORT (on loopback), HOST, HOST:PORT, '*:PORT', '[::1]:PORT' or ipc://PATH.";

/// Send lines, or a counter, into a pipeline.
#[derive(Parser)]
#[command(name = "fanpipe-producer", version, after_help = EXAMPLES)]
#[command(mut_arg("format", FormatFlags::allow_csv))]
pub struct Cli {
    /// Files to send; - or none means stdin
    #[arg(value_name = "FILE", conflicts_with_all = ["message", "counter"])]
    pub(crate) files: Vec<PathBuf>,

    /// Send this and leave stdin alone; repeatable
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Messages")]
    pub(crate) message: Vec<OsString>,

    // clap would print the placeholder as a line break, so an empty style code splits it.
    #[arg(
        long,
        help = "Send 0, 1, 2, ...; with --message, {\x1b[0mn} in it is the number",
        help_heading = "Messages"
    )]
    pub(crate) counter: bool,

    /// Leave this long between messages, such as 350ms
    #[arg(short, long, value_name = "DUR", value_parser = duration, help_heading = "Messages")]
    pub(crate) interval: Option<Duration>,

    /// Put T in front of each message, as a frame of its own
    #[arg(long, value_name = "T", help_heading = "Messages")]
    pub(crate) topic: Option<OsString>,

    /// Also print each message as it is taken in
    #[arg(long, help_heading = "Messages")]
    pub(crate) echo: bool,

    /// reliable: print each job's stdout and stderr here, whole and once
    #[arg(long, help_heading = "Outcomes")]
    results: bool,

    /// reliable: the same, in input order
    #[arg(short, long, help_heading = "Outcomes")]
    pub(crate) keep_order: bool,

    /// reliable: like --results, with the job and a tab before each line
    #[arg(long, help_heading = "Outcomes")]
    pub(crate) tag: bool,

    /// reliable: once N jobs have failed for good, let the running ones finish and exit 1
    #[arg(long, value_name = "N", value_parser = positive, help_heading = "Outcomes")]
    pub(crate) max_fails: Option<u64>,

    /// reliable: append a row of JSON to FILE for each finished job
    #[arg(long, value_name = "FILE", value_parser = output_file(), help_heading = "Outcomes")]
    pub(crate) joblog: Option<PathBuf>,

    /// Skip the jobs that --joblog shows as successful
    #[arg(long, requires = "joblog", help_heading = "Outcomes")]
    pub(crate) resume: bool,

    /// Connect here; repeatable [default: 9998]
    #[arg(short, long, value_name = "ENDPOINT", value_parser = Address::parser(Address::IN_PORT), help_heading = "Connection")]
    pub(crate) connect: Vec<Address>,

    /// Bind here; repeatable
    #[arg(short, long, value_name = "ENDPOINT", value_parser = Address::parser(Address::IN_PORT), help_heading = "Connection")]
    pub(crate) bind: Vec<Address>,

    #[command(flatten)]
    pub(crate) common: CommonFlags,

    #[command(flatten)]
    pub(crate) sender: SenderFlags,

    #[command(flatten)]
    pub(crate) retry: RetryFlags,

    #[command(flatten)]
    pub(crate) format: FormatFlags,

    /// csv: the first row names the columns, and each row is sent as a JSON object
    #[arg(long, help_heading = "Format")]
    pub(crate) header: bool,
}

impl Cli {
    /// A row of CSV is echoed as the JSON object or the frames that it has become.
    pub(crate) fn echo_format(&self) -> Format {
        if self.format.is_csv() && !self.header { Format::Frames } else { self.format.format() }
    }

    pub(crate) fn csv(&self) -> Option<Csv> {
        self.format.is_csv().then_some(Csv { has_header: self.header })
    }

    /// The flag that asks for the jobs' output, if one does.
    pub(crate) fn results_flag(&self) -> Option<&'static str> {
        [("-k", self.keep_order), ("--results", self.results), ("--tag", self.tag)]
            .into_iter()
            .find_map(|(flag, given)| given.then_some(flag))
    }
}
