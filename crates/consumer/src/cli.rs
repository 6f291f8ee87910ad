//! The consumer's command line.

use std::ffi::OsString;
use std::time::Duration;

use clap::{Args, Parser};
use fanpipe_core::flags::{CommonFlags, FormatFlags, ReceiverFlags, duration, everyday, positive};
use fanpipe_format::template::Braces;
use fanpipe_net::{Address, Endpoint, Mode};
use fanpipe_protocol::QueueName;

use crate::config::{CommandConfig, Config};
use crate::decode::Feed;

const EVERYDAY: &[&str] =
    &["jobs", "timeout", "forward", "connect", "bind", "mode", "queue", "count", "until-done"];

const SHORT_HELP: &str = "\
In COMMAND, {} stands for the message. With no placeholder, the message goes to its stdin.
An ENDPOINT is PORT (on loopback), HOST, HOST:PORT, '*:PORT', '[::1]:PORT' or ipc://PATH.

Example: fanpipe-consumer -j 4 -- gzip -9kf -- {}

Use --help to see all the flags, and more examples.";

const LONG_HELP: &str = r#"Placeholders, in any argument of COMMAND:
  {}  the message       {/}   its file name    {//}  its folder
  {.} without extension {/.}  its file name without extension
  {1} {name} {1/.}  with --columns: a column, or a part of it
Without any of those, the command gets the message on its stdin. No shell is started.

There are two more placeholders, and three environment variables:
  {%} or FANPIPE_SLOT  the number of the slot, from 1 up to -j
  {#}                  the job's position in the input
  FANPIPE_JOB_ID       the job's id, which is the same for each try
  FANPIPE_ATTEMPT      the number of this attempt, from 1
Plain and pubsub mode have only the slot.

Examples:
  fanpipe-consumer                                   print what the device on 9999 deals out
  fanpipe-consumer -j 4 -- gzip -9 -- {}             run four commands at a time
  fanpipe-consumer -- sh -c 'wc -l < "$1"' _ {}      use a shell, safely
  fanpipe-consumer --columns -- cp -- {from} {to}    take arguments from JSON lines
  fanpipe-consumer --batch 100 -- wc -l -- {}        give one command many jobs
  fanpipe-consumer --forward 7000 -- sha256sum {}    send the output to a next stage
  fanpipe-consumer -m plain -c 7100 -n 5             sample another program's PUSH socket
  fanpipe-consumer -m pubsub --topic app             subscribe to one topic
  fanpipe-consumer -m pubsub -c 7902 --decode symbol read a Symbol node's events

An ENDPOINT is PORT (on loopback), HOST, HOST:PORT, '*:PORT', '[::1]:PORT' or ipc://PATH."#;

/// Print the messages from a pipeline, or run a command for each.
#[derive(Parser)]
#[command(name = "fanpipe-consumer", version)]
#[command(after_help = SHORT_HELP, after_long_help = LONG_HELP)]
#[command(mut_args(everyday(EVERYDAY)))]
#[command(mut_arg("format", FormatFlags::without_csv))]
pub struct Cli {
    #[command(flatten)]
    command: CommandFlags,

    /// Send the output to a next stage instead of printing it; repeatable
    #[arg(long, value_name = "ENDPOINT", value_parser = Address::parser(Address::IN_PORT), help_heading = "Work")]
    forward: Vec<Address>,

    /// Pretend to work: take one message at a time, and spend this long on each
    #[arg(long, value_name = "DUR", value_parser = duration, conflicts_with_all = ["jobs", "batch"], help_heading = "Work")]
    delay: Option<Duration>,

    /// Connect to a device or a producer; repeatable [default: 9999]
    #[arg(short, long, value_name = "ENDPOINT", value_parser = Address::parser(Address::OUT_PORT), help_heading = "Connection")]
    connect: Vec<Address>,

    /// Listen for producers, so that no device is needed; repeatable
    #[arg(short, long, value_name = "ENDPOINT", value_parser = Address::parser(Address::OUT_PORT), help_heading = "Connection")]
    bind: Vec<Address>,

    /// Take jobs from this queue; repeatable, with the most urgent queue first [default: default]
    #[arg(long, value_name = "NAME", help_heading = "Connection")]
    queue: Vec<QueueName>,

    /// In pubsub mode, subscribe to the topics that start with T, which is text or hex:BYTES;
    /// repeatable [default: everything]
    #[arg(long, value_name = "T", help_heading = "Connection")]
    topic: Vec<String>,

    /// Turn each message of this feed into a line of JSON; --topic then takes the feed's names
    #[arg(long, value_name = "FEED", ignore_case = true, help_heading = "Format")]
    decode: Option<Feed>,

    #[command(flatten)]
    common: CommonFlags,

    #[command(flatten)]
    receiver: ReceiverFlags,

    #[command(flatten)]
    format: FormatFlags,
}

impl Cli {
    pub(crate) fn config(self) -> Config {
        let (mode, default) =
            (self.common.mode, Endpoint::Connect(Address::loopback(Address::OUT_PORT)));
        let command = self.command.config();
        // A subscriber expects a topic.
        let command = CommandConfig { warns_of_topics: mode != Mode::Pubsub, ..command };
        Config {
            tool: self.common.config(),
            mode,
            endpoints: Endpoint::list(&self.bind, &self.connect, default),
            queues: self.queue,
            topics: self.topic,
            until_done: self.receiver.until_done,
            idle_timeout: self.receiver.idle_timeout,
            decode: self.decode,
            format: self.format.format(),
            command: (!command.words.is_empty()).then_some(command),
            delay: self.delay,
            forward: self.forward,
        }
    }
}

/// The command, and the flags that say how it is run.
#[derive(Args)]
pub struct CommandFlags {
    /// The command to run for each message, and its arguments
    #[arg(last = true, help_heading = None)]
    command: Vec<OsString>,

    /// How many commands run at once [default: 1]
    #[arg(short, long, value_name = "N", value_parser = positive, requires = "command", help_heading = "Work")]
    jobs: Option<u64>,

    /// End a command and its child processes after this long, such as 30s
    #[arg(long, value_name = "DUR", value_parser = duration, requires = "command", help_heading = "Work")]
    timeout: Option<Duration>,

    /// Give the command each message on its stdin, and leave any braces in it alone
    #[arg(long, requires = "command", help_heading = "Work")]
    stdin: bool,

    /// Replace {1}, {2}, ... and {name} by a job's columns; {{ and }} are then literal braces
    #[arg(long, requires = "command", conflicts_with = "stdin", help_heading = "Work")]
    columns: bool,

    /// Give one command up to N waiting jobs [default: 1]
    ///
    /// The jobs succeed or fail together, except with --persistent.
    #[arg(long, value_name = "N", value_parser = positive, requires = "command", help_heading = "Work")]
    batch: Option<u64>,

    /// Keep the command running, and exchange jobs and results with it as lines of JSON
    #[arg(long, requires = "command", conflicts_with = "columns", help_heading = "Work")]
    persistent: bool,
}

impl CommandFlags {
    pub fn config(self) -> CommandConfig {
        let Self { command, jobs, timeout, stdin, columns, batch, persistent } = self;
        let braces = match (stdin, columns) {
            (true, _) => Braces::Literal,
            (false, false) => Braces::Message,
            (false, true) => Braces::Columns,
        };
        CommandConfig {
            words: command,
            braces,
            variables: Vec::new(),
            has_lists: false,
            slots: jobs,
            timeout,
            batch,
            persistent,
            setup: None,
            logs_failures: true,
            warns_of_topics: true,
        }
    }
}
