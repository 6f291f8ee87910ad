//! The plain values that configure sources and sinks. They do not depend on a command line.

use std::path::PathBuf;
use std::time::Duration;

use fanpipe_format::csv::Csv;
use fanpipe_net::{DEFAULT_HWM, Mode, SocketLimits};
use fanpipe_protocol::Load;

/// The limits and timeouts that all sources and sinks of one program share.
#[derive(Clone, Debug)]
pub struct Settings {
    /// What peers and reports call this program.
    pub name: Option<String>,
    /// How long to wait for a peer before giving up. `None` waits for ever.
    pub connect_timeout: Option<Duration>,
    /// In reliable mode, how long a peer may be silent before it counts as lost.
    pub peer_timeout: Duration,
    /// The most messages that a queue may hold. `None` leaves it to the mode.
    pub hwm: Option<u64>,
    /// The most bytes that a queue may hold.
    pub hwm_bytes: u64,
    /// The size of the largest message, in bytes.
    pub max_size: u64,
    /// The size of the kernel's buffer for each connection. `None` leaves it to the kernel.
    pub socket_buffer: Option<u64>,
    /// How long the program goes on delivering its queue after a signal.
    pub linger: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: None,
            connect_timeout: None,
            peer_timeout: Duration::from_secs(10),
            hwm: None,
            hwm_bytes: 64 << 20,
            max_size: 64 << 20,
            socket_buffer: None,
            linger: Duration::from_secs(5),
        }
    }
}

impl Settings {
    pub(crate) fn socket_limits(&self) -> SocketLimits {
        SocketLimits {
            hwm: self.hwm.unwrap_or(DEFAULT_HWM),
            max_size: self.max_size,
            kernel_buffer: self.socket_buffer,
            has_short_queue: self.hwm_bytes < Self::default().hwm_bytes,
        }
    }

    /// The high-water mark, or size limit, of a queue that sends in `mode`.
    pub fn mark(&self, mode: Mode) -> Load {
        let default = if mode == Mode::Reliable { u64::MAX } else { DEFAULT_HWM };
        Load::new(self.hwm.unwrap_or(default), self.hwm_bytes)
    }
}

/// The settings that apply only to a sink that sends on sockets.
#[derive(Clone, Debug, Default)]
pub struct SenderSettings {
    /// How many receivers, or subscriptions, there must be before the first message is sent.
    pub wait_for: Option<u64>,
    /// In plain mode, what happens to a new message when the queue is full.
    pub when_full: WhenFull,
    /// In reliable mode, how many times a failing job is run in all. `None` means once.
    pub tries: Option<u32>,
    /// In reliable mode, the file to which failed jobs are written.
    pub failed: Option<PathBuf>,
    /// Set if the jobs were read as CSV, so that failed jobs are written as CSV too.
    pub csv: Option<Csv>,
    /// In reliable mode, how long a job waits after its first failure. It doubles with each try.
    pub retry_delay: Option<Duration>,
    /// In reliable mode, the dealing stops once this many jobs have failed for good.
    pub max_fails: Option<u64>,
    /// Whether the source logs the failed jobs, so that it can print each one's stderr there too.
    pub source_logs_failures: bool,
}

impl SenderSettings {
    /// The flags that only the owner of a job can act on, and whether each is given.
    pub(crate) fn owner_flags(&self) -> [(&'static str, bool); 4] {
        [
            ("--tries", self.tries.is_some()),
            ("--failed", self.failed.is_some()),
            ("--retry-delay", self.retry_delay.is_some()),
            ("--max-fails", self.max_fails.is_some()),
        ]
    }

    pub(crate) fn first_owner_flag(&self) -> Option<&'static str> {
        self.owner_flags().into_iter().find_map(|(flag, given)| given.then_some(flag))
    }
}

/// What a sink does with a new message when its queue is full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WhenFull {
    /// The message waits until there is room.
    #[default]
    Block,
    /// The message is discarded, and counted as dropped.
    Drop,
}
