//! The consumer's command line.

use std::ffi::OsString;
use std::time::Duration;

use clap::Parser;
use fanpipe_core::Address;
use fanpipe_core::flags::{CommonFlags, FormatFlags, ReceiverFlags, duration, positive};

const EXAMPLES: &str = r#"Placeholders, in any argument of COMMAND:
  {}  the message       {/}   its file name    {//}  its folder
  {.} without extension {/.}  its file name without extension
With none, the message is the command's stdin. No shell is started.
In reliable mode a command also gets FANPIPE_JOB_ID and FANPIPE_ATTEMPT.

Examples:
  fanpipe-consumer                                   print what the device on 9999 deals out
  fanpipe-consumer -j 4 -- gzip -9 {}                run four commands at a time
  fanpipe-consumer -- sh -c 'wc -l < "$1"' _ {}      use a shell, safely
  fanpipe-consumer --forward 7000 -- sha256sum {}    send the output to a next stage
  fanpipe-consumer -m reliable -- gzip -9kf {}       take a job only when free, and lose none
  fanpipe-consumer -m pubsub --topic app             subscribe to one topic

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
    #[arg(long, value_name = "T", value_parser = topic, help_heading = "Connection")]
    pub(crate) topic: Vec<Topic>,

    #[command(flatten)]
    pub(crate) common: CommonFlags,

    #[command(flatten)]
    pub(crate) receiver: ReceiverFlags,

    #[command(flatten)]
    pub(crate) format: FormatFlags,
}

type Topic = Vec<u8>;

fn topic(text: &str) -> Result<Topic, hex::FromHexError> {
    text.strip_prefix("hex:").map_or_else(|| Ok(text.into()), hex::decode)
}
