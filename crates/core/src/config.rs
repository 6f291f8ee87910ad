//! The plain values that configure a tool, its source and its sink. They do not depend on a command line.

use std::path::PathBuf;
use std::time::Duration;

use fanpipe_format::Format;
use fanpipe_net::{Address, CredentialFiles, DEFAULT_HWM, Endpoint, Mode, SocketLimits};
use fanpipe_protocol::{Hello, Load, QueueName, RetryPolicy, Role};
use log::LevelFilter;
use serde::{Deserialize, Serialize};

/// The limits and timeouts that all sources and sinks of one program share.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    /// How large each message is, if that is known. libzmq's own queues count only messages.
    pub usual_size: Option<u64>,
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
            usual_size: None,
            max_size: 64 << 20,
            socket_buffer: None,
            linger: Duration::from_secs(5),
        }
    }
}

impl Settings {
    /// How this process introduces itself to a reliable peer.
    pub(crate) fn hello(&self, role: Role) -> Hello {
        Hello {
            role,
            id: fanpipe_os::process_id(),
            name: self.name.clone().unwrap_or_else(fanpipe_os::host_and_pid),
            max_size: self.max_size,
            timeout: self.peer_timeout,
            age: Duration::ZERO,
            is_extensible: true,
        }
    }

    pub(crate) fn socket_limits(&self) -> SocketLimits {
        let fitting = self.usual_size.map_or(u64::MAX, |size| (self.hwm_bytes / 4).div_ceil(size));
        SocketLimits {
            hwm: self.hwm.unwrap_or(DEFAULT_HWM).min(fitting.max(1)),
            max_size: self.max_size,
            kernel_buffer: self.socket_buffer,
            has_short_queue: self.hwm_bytes < Self::default().hwm_bytes,
        }
    }

    /// The high-water mark, or size limit, of a queue that sends in `mode`.
    pub fn mark(&self, mode: Mode) -> Load {
        let default = if mode.is_reliable() { u64::MAX } else { DEFAULT_HWM };
        Load::new(self.hwm.unwrap_or(default), self.hwm_bytes)
    }
}

/// What the producer, the device and the consumer alike are configured with.
#[derive(Clone, Default)]
pub struct ToolConfig {
    pub settings: Settings,
    /// What its log lines start with if it has no name, in place of its kind.
    pub label: Option<&'static str>,
    /// The tool stops after this many messages.
    pub count: Option<u64>,
    /// Where reports are sent, besides the local folder.
    pub report_to: Vec<Address>,
    /// The number of `-v` flags, less the number of `-q` flags.
    pub verbosity: i16,
    pub credentials: CredentialFiles,
}

impl ToolConfig {
    pub(crate) fn log_level(&self) -> LevelFilter {
        match self.verbosity {
            ..=-2 => LevelFilter::Error,
            -1 => LevelFilter::Warn,
            0 => LevelFilter::Info,
            1.. => LevelFilter::Debug,
        }
    }
}

/// Describes a source that receives on sockets.
#[derive(Clone)]
pub struct SourceConfig {
    pub mode: Mode,
    pub endpoints: Vec<Endpoint>,
    /// What a reliable source tells its senders that it does with jobs.
    pub role: Role,
    /// The queues that it serves, with the most urgent first. A device lists none, and serves all.
    pub queues: Vec<QueueName>,
    /// The prefixes that a subscriber asks for. With none, it subscribes to whatever the subscribers
    /// of its own sink do.
    pub topics: Vec<Vec<u8>>,
    /// A reliable source ends once this many producers have been seen, and all have ended.
    pub until_done: Option<u64>,
    /// In auto mode the source owns the jobs of standard senders, and these three apply to those.
    pub failures: FailureConfig,
    pub interval: Option<Duration>,
    pub when_full: WhenFull,
}

impl SourceConfig {
    /// A source that takes every message, and never ends.
    pub fn new(mode: Mode, endpoints: Vec<Endpoint>, role: Role) -> Self {
        Self {
            mode,
            endpoints,
            role,
            queues: vec![QueueName::DEFAULT],
            topics: vec![Vec::new()],
            until_done: None,
            interval: None,
            failures: FailureConfig::default(),
            when_full: WhenFull::Block,
        }
    }
}

/// Describes a sink that sends on sockets.
#[derive(Clone)]
pub struct SinkConfig {
    pub mode: Mode,
    pub endpoints: Vec<Endpoint>,
    pub owner: OwnerKind,
    /// The queue of all its jobs. At a device it is `None`, and each job stays in its own.
    pub queue: Option<QueueName>,
    /// Whether it announces itself as a producer. If not, it passes on what the producers upstream
    /// announce.
    pub is_producer: bool,
    /// How many receivers, or subscriptions, there must be before the first message is sent.
    pub wait_for: Option<u64>,
    pub when_full: WhenFull,
    pub failures: FailureConfig,
    /// The time that an owner leaves between the starts of its jobs.
    pub interval: Option<Duration>,
    /// Whether it then queues the jobs that must wait for their start. If not, they stay in the source.
    pub reads_ahead: bool,
    /// The name of a given flag, such as `--results`, that needs each job's final outcome. The sink
    /// refuses to work with a device that reports success before that is known.
    pub needs_outcomes: Option<&'static str>,
}

impl SinkConfig {
    /// The sink of a producer with no flags.
    pub fn new(mode: Mode, endpoints: Vec<Endpoint>) -> Self {
        Self {
            mode,
            endpoints,
            owner: OwnerKind::Memory,
            queue: Some(QueueName::DEFAULT),
            is_producer: true,
            wait_for: None,
            when_full: WhenFull::Block,
            failures: FailureConfig::default(),
            interval: None,
            reads_ahead: true,
            needs_outcomes: None,
        }
    }
}

/// Who keeps the jobs of a reliable sink until their final outcomes, and retries them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnerKind {
    /// A tool upstream does, and this one only relays them.
    Upstream,
    /// This tool does, in memory. After a signal it goes on sending, as nobody else has them.
    Memory,
    /// `fanpipe run` does. After a signal it waits for the running jobs, and starts no other.
    Run,
    /// A spool does. After a signal it starts no new job, as those are safe on disk.
    Spool,
}

/// What the owner of a job does when it fails.
#[derive(Clone)]
pub struct FailureConfig {
    /// How many times a failing job is run in all. `None` means once.
    pub tries: Option<u32>,
    /// How long a job waits after its first failure. It doubles with each try.
    pub retry_delay: Option<Duration>,
    /// The dealing stops once this many jobs have failed for good.
    pub max_fails: Option<u64>,
    /// The file to which failed jobs are written.
    pub file: Option<PathBuf>,
    /// The job log of a device. A producer writes its own, after each job's output.
    pub joblog: Option<PathBuf>,
    /// How failed jobs are written to their file.
    pub format: Format,
    /// Whether `--topic` has added a first frame to each job, which the file must leave out.
    pub has_topic: bool,
    /// Whether the jobs come through a pipe, and so may come from what an earlier run left in the file.
    pub may_be_input: bool,
    /// Whether the sink logs them. A source that prints each job's stderr does that itself.
    pub are_logged: bool,
}

impl Default for FailureConfig {
    fn default() -> Self {
        Self {
            tries: None,
            retry_delay: None,
            max_fails: None,
            file: None,
            joblog: None,
            format: Format::Frames,
            has_topic: false,
            may_be_input: false,
            are_logged: true,
        }
    }
}

impl FailureConfig {
    /// The first of the given flags, all of which only the owner of a job can act on.
    pub(crate) fn first_flag(&self) -> Option<&'static str> {
        let flags = [
            ("--tries", self.tries.is_some()),
            ("--failed", self.file.is_some()),
            ("--retry-delay", self.retry_delay.is_some()),
            ("--max-fails", self.max_fails.is_some()),
        ];
        flags.into_iter().find_map(|(flag, given)| given.then_some(flag))
    }

    /// The same, including a flag that can do without each job's final outcome.
    pub(crate) fn first_owner_flag(&self) -> Option<&'static str> {
        self.first_flag().or(self.joblog.as_ref().map(|_| "--joblog"))
    }

    pub(crate) fn policy(&self) -> RetryPolicy {
        RetryPolicy {
            tries: self.tries.unwrap_or(1),
            delay: self.retry_delay.unwrap_or_default(),
            max_failures: self.max_fails,
        }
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
