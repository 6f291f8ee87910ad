//! The flags that several tools share.

mod values;

use std::time::Duration;

use anyhow::ensure;
use clap::{ArgAction, Args, ValueEnum};
use fanpipe_message::Load;
use log::LevelFilter;

use crate::format::Format;
use crate::modes::Mode;
use values::{byte, size_up_to};
pub use values::{duration, positive};

/// `--hwm` when it is not given, and the most that ZeroMQ may queue for one peer.
pub(crate) const DEFAULT_HWM: u64 = 1000;

/// Frame lengths are 32 bits wide, and the kernel's buffer sizes 31.
const LARGEST_MESSAGE: u64 = 2 << 30;
const LARGEST_SOCKET_BUFFER: u64 = 1 << 30;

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
        help_heading = "Connection"
    )]
    pub mode: Mode,

    /// Exit 1 after this long with no peer [default: wait]
    #[arg(long, value_name = "DUR", value_parser = duration, help_heading = "Connection")]
    pub connect_timeout: Option<Duration>,

    /// High-water mark: the most messages in this tool's queue [default: 1000]
    #[arg(long, value_name = "N", value_parser = positive, help_heading = "Queue")]
    pub hwm: Option<u64>,

    /// The same in bytes
    #[arg(long, value_name = "SIZE", value_parser = size_up_to(u64::MAX), default_value = "64MiB", help_heading = "Queue")]
    pub hwm_bytes: u64,

    /// The largest message; a larger one is dropped
    #[arg(long, value_name = "SIZE", value_parser = size_up_to(LARGEST_MESSAGE), default_value = "64MiB", help_heading = "Queue")]
    pub max_size: u64,

    /// The kernel's buffer for each connection
    #[arg(long, value_name = "SIZE", value_parser = size_up_to(LARGEST_SOCKET_BUFFER), help_heading = "Queue")]
    pub socket_buffer: Option<u64>,

    /// Stop after N messages
    #[arg(short = 'n', long, value_name = "N", help_heading = "Stopping")]
    pub count: Option<u64>,

    /// How long to keep handing on the queue after Ctrl-C
    #[arg(long, value_name = "DUR", value_parser = duration, default_value = "5s", help_heading = "Stopping")]
    pub linger: Duration,

    /// What logs call this tool
    #[arg(long, help_heading = "Logging")]
    pub name: Option<String>,

    /// Also log each peer that comes and goes
    #[arg(short, long, action = ArgAction::Count, help_heading = "Logging")]
    verbose: u8,

    /// Log only warnings and errors; twice, only errors
    #[arg(short, long, action = ArgAction::Count, help_heading = "Logging")]
    quiet: u8,
}

impl CommonFlags {
    pub fn mark(&self) -> Load {
        Load::new(self.hwm.unwrap_or(DEFAULT_HWM), self.hwm_bytes)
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

/// For the producer and the device.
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
}

impl SenderFlags {
    pub(crate) fn check(&self, mode: Mode) -> anyhow::Result<()> {
        mode.allow(Mode::Plain, &[("--when-full drop", self.when_full == WhenFull::Drop)])
    }
}

#[derive(ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WhenFull {
    #[default]
    Block,
    Drop,
}

/// For the device and the consumer.
#[derive(Args, Clone, Debug)]
pub struct ReceiverFlags {
    /// Stop after this long with no work
    #[arg(long, value_name = "DUR", value_parser = duration, help_heading = "Stopping")]
    pub idle_timeout: Option<Duration>,
}

/// For the producer and the consumer.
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
}

impl FormatFlags {
    pub fn format(&self) -> Format {
        match (self.format, self.delimiter.or(self.null.then_some(0))) {
            (_, Some(delimiter)) => Format::Delimited(delimiter),
            (Some(FormatName::Frames), _) => Format::Frames,
            _ => Format::Lines,
        }
    }
}

impl Mode {
    /// Refuses flags that are given although they only work in the mode `needed`.
    pub fn allow(self, needed: Mode, flags: &[(&str, bool)]) -> anyhow::Result<()> {
        for (flag, given) in flags {
            ensure!(
                !given || self == needed,
                "{flag} works only in {needed} mode, not in {self}; use -m {needed}, or leave it out"
            );
        }
        Ok(())
    }
}
