//! The consumer's command line.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::anyhow;
use clap::Parser;
use fanpipe_core::flags::{CommonFlags, FormatFlags, ReceiverFlags, duration, positive};
use fanpipe_net::Address;

use crate::decode::Feed;

const EXAMPLES: &str = r#"Placeholders, in any argument of COMMAND:
  {}  the message       {/}   its file name    {//}  its folder
  {.} without extension {/.}  its file name without extension
  {1} {name} {1/.}  with --columns: a column, or a part of it
With none of those, the message is the command's stdin. No shell is started.
  {%} the slot's number {#}   reliable: the job's position in the input
A command gets FANPIPE_SLOT, and in reliable mode FANPIPE_JOB_ID and FANPIPE_ATTEMPT.

Examples:
  fanpipe-consumer                                   print what the device on 9999 deals out
  fanpipe-consumer -j 4 -- gzip -9 -- {}             run four commands at a time
  fanpipe-consumer -- sh -c 'wc -l < "$1"' _ {}      use a shell, safely
  fanpipe-consumer --columns -- cp -- {from} {to}    take arguments from JSON lines
  fanpipe-consumer --batch 100 -- wc -l -- {}        give one command many jobs
  fanpipe-consumer --forward 7000 -- sha256sum {}    send the output to a next stage
  fanpipe-consumer -m reliable -- gzip -9kf -- {}    take a job only when free, and lose none
  fanpipe-consumer -m pubsub --topic app             subscribe to one topic
  fanpipe-consumer -m pubsub -c 7902 --decode symbol read a Symbol node's events

An ENDPOINT is PORT (on loopback), HOST, HOST:PORT, '*:PORT', '[::1]:PORT' or ipc://PATH."#;

/// Print the messages from a pipeline, or run a command for each.
#[derive(Parser)]
#[command(name = "fanpipe-consumer", version, after_help = EXAMPLES)]
pub struct Cli {
    /// The command to run for each message, and its arguments
    #[arg(last = true)]
    pub(crate) command: Vec<OsString>,

    /// How many commands run at once
    #[arg(short, long, value_name = "N", value_parser = positive, default_value = "1", requires = "command", help_heading = "Work")]
    pub(crate) jobs: u64,

    /// End a command, and all that it started, after this long
    #[arg(long, value_name = "DUR", value_parser = duration, requires = "command", help_heading = "Work")]
    pub(crate) timeout: Option<Duration>,

    /// Give the command each message on its stdin, and leave any braces in it alone
    #[arg(long, requires = "command", help_heading = "Work")]
    pub(crate) stdin: bool,

    /// Replace {1}, {2}, ... and {name} by a job's columns; {{ and }} are then literal braces
    #[arg(long, requires = "command", conflicts_with = "stdin", help_heading = "Work")]
    pub(crate) columns: bool,

    /// Give one command up to N of the jobs that are waiting; they succeed or fail together
    #[arg(long, value_name = "N", value_parser = positive, default_value = "1", requires = "command", conflicts_with = "delay", help_heading = "Work")]
    pub(crate) batch: u64,

    /// Start the command once for each slot, and exchange jobs and results with it as lines of JSON
    #[arg(long, requires = "command", conflicts_with_all = ["batch", "columns"], help_heading = "Work")]
    pub(crate) persistent: bool,

    /// Send the output here instead of printing it; repeatable
    #[arg(long, value_name = "ENDPOINT", value_parser = Address::parser(Address::IN_PORT), help_heading = "Work")]
    pub(crate) forward: Vec<Address>,

    /// Take one message at a time, this long each, as a stand-in for work
    #[arg(long, value_name = "DUR", value_parser = duration, conflicts_with = "jobs", help_heading = "Work")]
    pub(crate) delay: Option<Duration>,

    /// Connect here; repeatable [default: 9999]
    #[arg(short, long, value_name = "ENDPOINT", value_parser = Address::parser(Address::OUT_PORT), help_heading = "Connection")]
    pub(crate) connect: Vec<Address>,

    /// Bind here; repeatable
    #[arg(short, long, value_name = "ENDPOINT", value_parser = Address::parser(Address::OUT_PORT), help_heading = "Connection")]
    pub(crate) bind: Vec<Address>,

    /// pubsub: subscribe to this prefix, or hex:BYTES; repeatable [default: everything]
    #[arg(long, value_name = "T", help_heading = "Connection")]
    pub(crate) topic: Vec<String>,

    /// Turn each message of this feed into a line of JSON; --topic then takes the feed's names
    #[arg(long, value_name = "FEED", ignore_case = true, help_heading = "Format")]
    pub(crate) decode: Option<Feed>,

    /// Whether this is a worker of `fanpipe run`, which warns of the command and of failures itself.
    #[arg(skip)]
    pub(crate) is_for_run: bool,

    #[command(flatten)]
    pub(crate) common: CommonFlags,

    #[command(flatten)]
    pub(crate) receiver: ReceiverFlags,

    #[command(flatten)]
    pub(crate) format: FormatFlags,
}

impl Cli {
    /// The prefixes to subscribe to.
    pub(crate) fn subscriptions(&self) -> anyhow::Result<Vec<Vec<u8>>> {
        let prefix = |topic: &String| {
            match (topic.strip_prefix("hex:"), self.decode) {
                (Some(digits), _) => hex::decode(digits).map_err(|error| error.to_string()),
                (None, Some(feed)) => feed.subscription(topic),
                (None, None) => Ok(topic.clone().into()),
            }
            .map_err(|cause| anyhow!("cannot use --topic {topic}: {cause}"))
        };
        if self.topic.is_empty() {
            Ok(vec![Vec::new()])
        } else {
            self.topic.iter().map(prefix).collect()
        }
    }
}
