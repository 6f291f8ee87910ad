//! The groups of flags that the tools include in their command lines.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, Args, ValueEnum};
use fanpipe_format::Format;
use fanpipe_net::{Address, Mode};
use fanpipe_protocol::Load;
use fanpipe_report::PORT;
use log::LevelFilter;

use super::security::SecurityFlags;
use super::values::{
    byte, duration, duration_text, mode, output_file, peer_timeout, positive, size_text, size_up_to,
};
use crate::settings::{SenderSettings, Settings, WhenFull};

/// Frame lengths are 32 bits wide, and the kernel's buffer sizes 31.
const LARGEST_MESSAGE: u64 = 2 << 30;
const LARGEST_SOCKET_BUFFER: u64 = 1 << 30;

/// The flags of the producer, the device and the consumer alike.
#[derive(Args, Clone, Debug)]
pub struct CommonFlags {
    /// How messages are shared out; both ends must agree
    #[arg(
        short,
        long,
        env = "FANPIPE_MODE",
        hide_env_values = true,
        ignore_case = true,
        default_value = "plain",
value_parser = mode(),
        help_heading = "Connection"
    )]
    pub mode: Mode,

    /// Exit 1 after this long with no peer [default: wait]
    #[arg(long, value_name = "DUR", value_parser = duration, help_heading = "Connection")]
    pub connect_timeout: Option<Duration>,

    /// reliable: a peer that is silent for this long has gone
    #[arg(long, value_name = "DUR", value_parser = peer_timeout, default_value = duration_text(Settings::default().peer_timeout), help_heading = "Connection")]
    pub peer_timeout: Duration,

    /// High-water mark: the most messages in this tool's queue [default: 1000; reliable: no limit]
    #[arg(long, value_name = "N", value_parser = positive, help_heading = "Queue")]
    pub hwm: Option<u64>,

    /// The same in bytes
    #[arg(long, value_name = "SIZE", value_parser = size_up_to(u64::MAX), default_value = size_text(Settings::default().hwm_bytes), help_heading = "Queue")]
    pub hwm_bytes: u64,

    /// The largest message; a larger one is dropped
    #[arg(long, value_name = "SIZE", value_parser = size_up_to(LARGEST_MESSAGE), default_value = size_text(Settings::default().max_size), help_heading = "Queue")]
    pub max_size: u64,

    /// The kernel's buffer for each connection
    #[arg(long, value_name = "SIZE", value_parser = size_up_to(LARGEST_SOCKET_BUFFER), help_heading = "Queue")]
    pub socket_buffer: Option<u64>,

    /// Stop after N messages
    #[arg(short = 'n', long, value_name = "N", help_heading = "Stopping")]
    pub count: Option<u64>,

    /// How long to keep handing on the queue after Ctrl-C
    #[arg(long, value_name = "DUR", value_parser = duration, default_value = duration_text(Settings::default().linger), help_heading = "Stopping")]
    pub linger: Duration,

    /// What logs and `fanpipe top` call this tool
    #[arg(long, help_heading = "Logging")]
    pub name: Option<String>,

    /// Also report to the `fanpipe top --bind` on this host
    #[arg(long, value_name = "HOST", env = "FANPIPE_REPORT", hide_env_values = true, value_parser = Address::parser(PORT), help_heading = "Logging")]
    pub report: Vec<Address>,

    /// Also log each peer that comes and goes
    #[arg(short, long, action = ArgAction::Count, help_heading = "Logging")]
    verbose: u8,

    /// Log only warnings and errors; twice, only errors
    #[arg(short, long, action = ArgAction::Count, help_heading = "Logging")]
    quiet: u8,

    #[command(flatten)]
    pub(crate) security: SecurityFlags,
}

impl CommonFlags {
    /// The high-water mark, or size limit, of a queue that sends in `mode`.
    pub fn mark(&self, mode: Mode) -> Load {
        self.settings().mark(mode)
    }

    pub fn settings(&self) -> Settings {
        Settings {
            name: self.name.clone(),
            connect_timeout: self.connect_timeout,
            peer_timeout: self.peer_timeout,
            hwm: self.hwm,
            hwm_bytes: self.hwm_bytes,
            max_size: self.max_size,
            socket_buffer: self.socket_buffer,
            linger: self.linger,
        }
    }

    /// The same flags without the credentials, and without the reports that would need them.
    pub fn for_private_socket(self) -> Self {
        Self { security: SecurityFlags::default(), report: Vec::new(), ..self }
    }

    pub(crate) fn log_level(&self) -> LevelFilter {
        match i16::from(self.verbose) - i16::from(self.quiet) {
            ..=-2 => LevelFilter::Error,
            -1 => LevelFilter::Warn,
            0 => LevelFilter::Info,
            1.. => LevelFilter::Debug,
        }
    }
}

/// The flags of the tools that send: the producer and the device.
#[derive(Args, Clone, Debug, Default)]
pub struct SenderFlags {
    /// Send nothing until N receivers (pubsub: N subscriptions) are there
    #[arg(long, value_name = "N", help_heading = "Connection")]
    pub wait_for: Option<u64>,

    /// plain: what becomes of a new message at the mark
    #[arg(
        long,
        value_name = "ACTION",
        ignore_case = true,
        default_value = "block",
        help_heading = "Queue"
    )]
    pub when_full: WhenFull,

    /// reliable: how many runs a failing job gets in all [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Outcomes")]
    pub tries: Option<u32>,

    /// reliable: write each failed job to FILE, ready to be sent again
    #[arg(long, value_name = "FILE", value_parser = output_file(), help_heading = "Outcomes")]
    pub failed: Option<PathBuf>,
}

impl SenderFlags {
    pub(super) fn settings(&self) -> SenderSettings {
        let Self { wait_for, when_full, tries, failed } = self.clone();
        SenderSettings { wait_for, when_full, tries, failed, ..SenderSettings::default() }
    }
}

/// More flags of the tools that send. `SenderFlags` is public, and so cannot gain a field.
#[derive(Args, Clone, Debug)]
pub struct RetryFlags {
    /// reliable: wait this long before a job's second try, then twice as long each time
    #[arg(long, value_name = "DUR", value_parser = duration, requires = "tries", help_heading = "Outcomes")]
    retry_delay: Option<Duration>,
}

impl RetryFlags {
    /// The settings that both groups give together.
    pub fn settings(&self, sender: &SenderFlags) -> SenderSettings {
        SenderSettings { retry_delay: self.retry_delay, ..sender.settings() }
    }
}

/// The flags of the tools that receive: the device and the consumer.
#[derive(Args, Clone, Debug, Default)]
pub struct ReceiverFlags {
    /// Stop after this long with no work
    #[arg(long, value_name = "DUR", value_parser = duration, help_heading = "Stopping")]
    pub idle_timeout: Option<Duration>,

    /// reliable: stop once N producers have been seen and all have ended [default N: 1]
    #[arg(long, value_name = "N", value_parser = positive, num_args = 0..=1, default_missing_value = "1", help_heading = "Stopping")]
    pub until_done: Option<u64>,
}

/// The flags that choose how messages are read from or written to a file.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Format")]
pub struct FormatFlags {
    /// A message is a line of text, or a JSON array of frames on a line [default: lines]
    #[arg(long, ignore_case = true, conflicts_with_all = ["delimiter", "null"])]
    format: Option<FormatName>,

    /// A message is exactly the bytes up to this one, such as ',' or '\n'
    #[arg(long, value_name = "BYTE", value_parser = byte, conflicts_with = "null")]
    delimiter: Option<u8>,

    /// The same as --delimiter '\0', to pair with find -print0
    #[arg(short = '0')]
    null: bool,
}

#[derive(ValueEnum, Clone, Copy, Debug)]
enum FormatName {
    Lines,
    Frames,
    /// Only a tool that calls `FormatFlags::allow_csv` accepts this.
    #[value(skip)]
    Csv,
}

impl FormatFlags {
    /// Adds `csv` to the values of the argument `format`.
    pub fn allow_csv(format: Arg) -> Arg {
        let names = PossibleValuesParser::new(["lines", "frames", "csv"]);
        format
            .value_parser(names.map(|name| FormatName::from_str(&name, true).unwrap_or(FormatName::Csv)))
            .help("A message is a line of text, a JSON array of frames on a line, or a row of CSV [default: lines]")
    }

    /// Whether the input is CSV, which [`Format`] cannot express.
    pub fn is_csv(&self) -> bool {
        matches!(self.format, Some(FormatName::Csv))
    }

    /// The format that these flags choose.
    pub fn format(&self) -> Format {
        match (self.format, self.delimiter.or(self.null.then_some(0))) {
            (_, Some(delimiter)) => Format::Delimited(delimiter),
            (Some(FormatName::Frames), _) => Format::Frames,
            _ => Format::Lines,
        }
    }
}
