//! The groups of flags that the tools include in their command lines.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, Args, ValueEnum};
use fanpipe_format::Format;
use fanpipe_net::{Address, CredentialFiles, Endpoint, Mode};
use fanpipe_report::PORT;

use super::values::{
    byte, duration, duration_text, mode, output_file, peer_timeout, positive, size_text, size_up_to,
};
use crate::config::{FailureConfig, Settings, SinkConfig, ToolConfig, WhenFull};

/// Frame lengths are 32 bits wide, and the kernel's buffer sizes 31.
const LARGEST_MESSAGE: u64 = 2 << 30;
const LARGEST_SOCKET_BUFFER: u64 = 1 << 30;

/// The flags of the producer, the device, the consumer and `fanpipe run` alike.
#[derive(Args, Clone, Debug)]
pub struct ToolFlags {
    /// Give up on a peer that has been silent for this long
    #[arg(long, value_name = "DUR", value_parser = peer_timeout, default_value = duration_text(Settings::default().peer_timeout), help_heading = "Connection")]
    peer_timeout: Duration,

    /// The most messages that this tool's queue may hold (its high-water mark) [default: no limit; plain and pubsub: 1000]
    #[arg(long, value_name = "N", value_parser = positive, help_heading = "Queue")]
    hwm: Option<u64>,

    /// The most bytes that this tool's queue may hold
    #[arg(long, value_name = "SIZE", value_parser = size_up_to(u64::MAX), default_value = size_text(Settings::default().hwm_bytes), help_heading = "Queue")]
    hwm_bytes: u64,

    /// The size of the largest message that this tool accepts
    #[arg(long, value_name = "SIZE", value_parser = size_up_to(LARGEST_MESSAGE), default_value = size_text(Settings::default().max_size), help_heading = "Queue")]
    max_size: u64,

    /// Stop after N messages
    #[arg(short = 'n', long, value_name = "N", help_heading = "Stopping")]
    count: Option<u64>,

    /// This tool's name in logs and in `fanpipe top`
    #[arg(long, help_heading = "Logging")]
    name: Option<String>,

    /// Also show this tool in the `fanpipe top --bind` that runs on HOST; repeatable
    #[arg(long, value_name = "HOST", env = "FANPIPE_REPORT", hide_env_values = true, value_parser = Address::parser(PORT), help_heading = "Logging")]
    report: Vec<Address>,

    /// Also log each peer that comes or goes, and begin each line with the time
    #[arg(short, long, action = ArgAction::Count, help_heading = "Logging")]
    verbose: u8,

    /// Log only warnings and errors; -qq logs only errors
    #[arg(short, long, action = ArgAction::Count, help_heading = "Logging")]
    quiet: u8,

    #[command(flatten)]
    security: SecurityFlags,
}

impl ToolFlags {
    pub fn config(&self) -> ToolConfig {
        let &Self { peer_timeout, hwm, hwm_bytes, max_size, count, .. } = self;
        let name = self.name.clone();
        ToolConfig {
            settings: Settings {
                name,
                peer_timeout,
                hwm,
                hwm_bytes,
                max_size,
                ..Settings::default()
            },
            label: None,
            count,
            report_to: self.report.clone(),
            verbosity: i16::from(self.verbose) - i16::from(self.quiet),
            credentials: self.security.files(),
        }
    }
}

/// The flags of the three tools that people connect by hand.
#[derive(Args, Clone, Debug)]
pub struct CommonFlags {
    /// How messages are delivered
    ///
    /// auto confirms every job between fanpipe's tools, and speaks standard PUSH/PULL with other
    /// ZeroMQ programs. plain speaks only standard PUSH/PULL, and confirms nothing. pubsub gives
    /// each message to every subscriber. reliable is like auto, but admits only peers that confirm.
    #[arg(
        short,
        long,
        env = "FANPIPE_MODE",
        hide_env_values = true,
        ignore_case = true,
        default_value = "auto",
        value_parser = mode(),
        help_heading = "Connection"
    )]
    pub mode: Mode,

    /// Exit 1 after this long with no peer [default: wait]
    #[arg(long, value_name = "DUR", value_parser = duration, help_heading = "Connection")]
    connect_timeout: Option<Duration>,

    /// The size of the kernel's buffer for each connection
    #[arg(long, value_name = "SIZE", value_parser = size_up_to(LARGEST_SOCKET_BUFFER), help_heading = "Queue")]
    socket_buffer: Option<u64>,

    /// After Ctrl-C, keep working through the queue for up to this long
    #[arg(long, value_name = "DUR", value_parser = duration, default_value = duration_text(Settings::default().linger), help_heading = "Stopping")]
    linger: Duration,

    #[command(flatten)]
    tool: ToolFlags,
}

impl CommonFlags {
    pub fn config(&self) -> ToolConfig {
        let &Self { connect_timeout, socket_buffer, linger, .. } = self;
        let tool = self.tool.config();
        ToolConfig {
            settings: Settings { connect_timeout, socket_buffer, linger, ..tool.settings },
            ..tool
        }
    }
}

/// The flags that name a password file or key files.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Security")]
pub struct SecurityFlags {
    /// Every peer must have the password in FILE; this does not encrypt
    #[arg(long, value_name = "FILE", env = "FANPIPE_PASSWORD_FILE", hide_env_values = true)]
    password_file: Option<PathBuf>,

    /// Encrypt with this secret key, from `fanpipe keygen`
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,

    /// Connect only to the holder of the public key in FILE
    #[arg(long, value_name = "FILE")]
    server_key: Option<PathBuf>,

    /// Let only the holders of the public keys in FILE connect to this tool
    #[arg(long, value_name = "FILE")]
    authorized_keys: Option<PathBuf>,
}

impl SecurityFlags {
    pub fn files(&self) -> CredentialFiles {
        let Self { password_file, key, server_key, authorized_keys } = self.clone();
        CredentialFiles { password_file, key, server_key, authorized_keys }
    }
}

/// The flags of the tools that send: the producer and the device.
#[derive(Args, Clone, Debug)]
pub struct SenderFlags {
    /// Send nothing until there are N receivers, or in pubsub mode N subscriptions
    #[arg(long, value_name = "N", help_heading = "Connection")]
    wait_for: Option<u64>,

    /// When the queue is full, wait for room (block) or discard new messages (drop)
    #[arg(
        long,
        value_name = "ACTION",
        ignore_case = true,
        default_value = "block",
        help_heading = "Queue"
    )]
    when_full: WhenFull,

    #[command(flatten)]
    failures: FailureFlags,
}

impl SenderFlags {
    pub fn config(&self, mode: Mode, endpoints: Vec<Endpoint>) -> SinkConfig {
        let (wait_for, when_full, failures) =
            (self.wait_for, self.when_full, self.failures.config());
        SinkConfig { wait_for, when_full, failures, ..SinkConfig::new(mode, endpoints) }
    }
}

/// The flags that say what the owner of a job does when it fails.
#[derive(Args, Clone, Debug)]
pub struct FailureFlags {
    /// Run a failing job up to N times in all [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Outcomes")]
    tries: Option<u32>,

    /// Wait this long before a job's second try, then twice as long each time
    #[arg(long, value_name = "DUR", value_parser = duration, requires = "tries", help_heading = "Outcomes")]
    retry_delay: Option<Duration>,

    /// Write each failed job to FILE, ready to be sent again
    #[arg(long, value_name = "FILE", value_parser = output_file(), help_heading = "Outcomes")]
    failed: Option<PathBuf>,
}

impl FailureFlags {
    pub fn config(&self) -> FailureConfig {
        let Self { tries, retry_delay, failed } = self.clone();
        FailureConfig { tries, retry_delay, file: failed, ..FailureConfig::default() }
    }
}

/// The flags of the tools that receive: the device and the consumer.
#[derive(Args, Clone, Debug, Default)]
pub struct ReceiverFlags {
    /// Stop after this long with no work
    #[arg(long, value_name = "DUR", value_parser = duration, help_heading = "Stopping")]
    pub idle_timeout: Option<Duration>,

    /// Stop when all producers have ended, once at least N have been seen [default N: 1]
    #[arg(long, value_name = "N", value_parser = positive, num_args = 0..=1, default_missing_value = "1", help_heading = "Stopping")]
    pub until_done: Option<u64>,
}

/// The flags that choose how messages are read from or written to a file.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Format")]
pub struct FormatFlags {
    /// A message is a line of text, a JSON array of frames on a line, or a row of CSV [default: lines]
    #[arg(long, ignore_case = true, conflicts_with_all = ["delimiter", "null"])]
    format: Option<FormatName>,

    /// Each message ends with this byte, such as ',' or '\n'
    #[arg(long, value_name = "BYTE", value_parser = byte, conflicts_with = "null")]
    delimiter: Option<u8>,

    /// Each message ends with a zero byte, as with find -print0 and xargs -0
    #[arg(short = '0')]
    null: bool,
}

#[derive(ValueEnum, Clone, Copy, Debug)]
enum FormatName {
    Lines,
    Frames,

    Csv,
}

impl FormatFlags {
    /// Takes `csv` out of the values of the argument `format`, for a tool that reads no table.
    pub fn without_csv(format: Arg) -> Arg {
        let names = PossibleValuesParser::new(["lines", "frames"]);
        format.value_parser(names.try_map(|name| FormatName::from_str(&name, true))).help(
            "A message is a line of text, or a JSON array of frames on a line [default: lines]",
        )
    }

    /// The format that these flags choose. A table has no header unless another flag says so.
    pub fn format(&self) -> Format {
        match (self.format, self.delimiter.or(self.null.then_some(0))) {
            (_, Some(delimiter)) => Format::Delimited(delimiter),
            (Some(FormatName::Frames), _) => Format::Frames,
            (Some(FormatName::Csv), _) => Format::Csv { has_header: false },
            _ => Format::Lines,
        }
    }
}
