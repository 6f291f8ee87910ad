//! The device's command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use fanpipe_core::flags::{
    CommonFlags, ReceiverFlags, SenderFlags, duration, everyday, mode, size_up_to,
};
use fanpipe_core::{SinkConfig, SourceConfig, ToolConfig};
use fanpipe_net::{Address, Endpoint, Mode};
use fanpipe_protocol::Role;
use fanpipe_spool::SpoolConfig;

const EVERYDAY: &[&str] =
    &["in", "out", "mode", "spool", "keep-results", "tries", "until-done", "password-file"];

const SHORT_HELP: &str = "\
An ENDPOINT is PORT (on loopback), HOST, HOST:PORT, '*:PORT', '[::1]:PORT' or ipc://PATH.

Example: fanpipe-device --spool queue --tries 3

Use --help to see all the flags, and more examples.";

const LONG_HELP: &str = "\
Examples:
  fanpipe-device                                producers connect to 9998, consumers to 9999
  fanpipe-device --in '*:9998' --out '*:9999'   let other machines in
  fanpipe-device --in-connect hub --out 7001    chain onto the device on the host hub
  fanpipe-device --out-mode pubsub              broadcast what producers send
  fanpipe-device --tries 3                      retry the failed jobs of standard PUSH senders
  fanpipe-device --spool queue                  keep jobs on disk, so that producers can leave

The device owns the jobs in its spool, and those from senders that wait for no confirmation.
--tries, --retry-delay, --failed, --joblog and --interval apply only to those jobs.

An ENDPOINT is PORT (on loopback), HOST, HOST:PORT, '*:PORT', '[::1]:PORT' or ipc://PATH.";

/// Join many producers to many consumers, so that either can come and go.
#[derive(Parser)]
#[command(name = "fanpipe-device", version, next_help_heading = "Connection")]
#[command(after_help = SHORT_HELP, after_long_help = LONG_HELP)]
#[command(mut_args(everyday(EVERYDAY)))]
pub struct Cli {
    /// Listen here for producers; repeatable [default: 9998]
    #[arg(long = "in", value_name = "ENDPOINT", value_parser = Address::parser(Address::IN_PORT))]
    in_bind: Vec<Address>,

    /// Listen here for consumers; repeatable [default: 9999]
    #[arg(long = "out", value_name = "ENDPOINT", value_parser = Address::parser(Address::OUT_PORT))]
    out_bind: Vec<Address>,

    /// Connect to a sender, such as another device's --out; repeatable
    #[arg(long, value_name = "ENDPOINT", value_parser = Address::parser(Address::OUT_PORT))]
    in_connect: Vec<Address>,

    /// Connect to a receiver, such as another device's --in; repeatable
    #[arg(long, value_name = "ENDPOINT", value_parser = Address::parser(Address::IN_PORT))]
    out_connect: Vec<Address>,

    /// The mode towards producers [default: --mode]
    #[arg(long, value_name = "MODE", value_parser = mode(), ignore_case = true, hide_possible_values = true)]
    in_mode: Option<Mode>,

    /// The mode towards consumers [default: --mode]
    #[arg(long, value_name = "MODE", value_parser = mode(), ignore_case = true, hide_possible_values = true)]
    out_mode: Option<Mode>,

    /// Keep the queue on disk in this folder, where it survives a restart
    #[arg(long, value_name = "DIR", help_heading = "Queue")]
    spool: Option<PathBuf>,

    /// Accept no jobs while the spool holds this much [default: until the disk is full]
    #[arg(long, value_name = "SIZE", value_parser = size_up_to(u64::MAX), requires = "spool", help_heading = "Queue")]
    spool_max: Option<u64>,

    /// Keep each job's stdout and stderr in the spool, for `fanpipe spool results`
    #[arg(long, requires = "spool", help_heading = "Queue")]
    keep_results: bool,

    /// Let the spool's submissions take turns; each run of a producer is one [default: first in, first out]
    #[arg(long, requires = "spool", help_heading = "Queue")]
    fair: bool,

    /// Leave this long between the starts of jobs, such as 100ms
    #[arg(short, long, value_name = "DUR", value_parser = duration, help_heading = "Queue")]
    interval: Option<Duration>,

    /// Append a line of JSON to FILE for each finished job that the device owns
    #[arg(long, value_name = "FILE", help_heading = "Outcomes")]
    joblog: Option<PathBuf>,

    #[command(flatten)]
    common: CommonFlags,

    #[command(flatten)]
    sender: SenderFlags,

    #[command(flatten)]
    receiver: ReceiverFlags,
}

impl Cli {
    pub(crate) fn config(self) -> Config {
        let bind = |port| Endpoint::Bind(Address::loopback(port));
        let inputs = Endpoint::list(&self.in_bind, &self.in_connect, bind(Address::IN_PORT));
        let outputs = Endpoint::list(&self.out_bind, &self.out_connect, bind(Address::OUT_PORT));
        let [in_mode, out_mode] =
            [self.in_mode, self.out_mode].map(|mode| mode.unwrap_or(self.common.mode));
        let Self { spool_max, keep_results, fair, interval, .. } = self;
        let max_weight = spool_max.unwrap_or(u64::MAX);
        let mut sink = SinkConfig { interval, ..self.sender.config(out_mode, outputs) };
        sink.failures.joblog = self.joblog;
        Config {
            tool: self.common.config(),
            source: SourceConfig {
                until_done: self.receiver.until_done,
                ..SourceConfig::new(in_mode, inputs, Role::Device)
            },
            sink,
            spool: self.spool.map(|folder| SpoolConfig { folder, max_weight, fair, keep_results }),
            idle_timeout: self.receiver.idle_timeout,
        }
    }
}

/// The plain values from which a device is built.
pub(crate) struct Config {
    pub tool: ToolConfig,
    pub source: SourceConfig,
    pub sink: SinkConfig,
    pub spool: Option<SpoolConfig>,
    pub idle_timeout: Option<Duration>,
}
