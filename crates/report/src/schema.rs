//! The contents of a report.

use serde::{Deserialize, Serialize};

use fanpipe_net::Attachment;
use fanpipe_net::WaitKind;

/// The version of the report format. Fields may be added without changing it. A reader ignores a
/// report of any other version.
pub const VERSION: u32 = 1;

/// Where `fanpipe top --bind` listens, unless told otherwise.
pub const PORT: u16 = 9997;

/// Which of the three tools is reporting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Producer,
    Device,
    Consumer,
}

impl Kind {
    /// The name in lower case, as logs and reports write it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Producer => "producer",
            Self::Device => "device",
            Self::Consumer => "consumer",
        }
    }
}

/// The state of one tool at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolReport {
    /// The format's [`VERSION`].
    pub version: u32,
    /// The tool's random process id, in hex.
    pub id: String,
    pub kind: Kind,
    /// The value of `--name`.
    pub name: Option<String>,
    pub host: String,
    pub pid: u32,
    /// How long the tool has run, in microseconds.
    pub uptime: u64,
    /// The endpoints on which it receives.
    pub inputs: Vec<Attachment>,
    /// The endpoints on which it sends.
    pub outputs: Vec<Attachment>,
    pub figures: Figures,
    /// The last few times that it took something in, the oldest first.
    pub arrivals: Vec<Arrival>,
    /// Set in a tool's last report.
    pub exit_code: Option<u8>,
    /// Set by a device that has a spool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spool: Option<SpoolCounts>,
    /// Set by a consumer that runs commands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slots: Option<Slots>,
    /// Whether a run has passed it on for one of its remote workers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_relayed: bool,
}

impl ToolReport {
    /// The jobs that its slots run, the longest first.
    pub fn running_jobs(&self) -> &[RunningJob] {
        self.slots.as_ref().map_or(&[], |slots| &slots.jobs)
    }

    pub fn running_jobs_mut(&mut self) -> &mut [RunningJob] {
        self.slots.as_mut().map_or(&mut [], |slots| &mut slots.jobs)
    }
}

/// What a worker's slots are doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Slots {
    /// The value of `-j`.
    pub total: u64,
    pub busy: u64,
    /// The jobs that have run longest, in that order.
    pub jobs: Vec<RunningJob>,
}

impl Slots {
    /// The most jobs that a report names. With [`RunningJob::MAX_TEXT`], this keeps a report within
    /// the 64 KiB that a remote worker can forward.
    pub const MAX_JOBS: usize = 128;
}

/// The job, or the first job of the batch, that one slot is working on.
///
/// For a persistent program it is the first job that has no answer, once the program has been
/// silent for a moment. Its time counts from the last answer, as `--timeout` does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunningJob {
    pub slot: u64,
    /// The tool's uptime when the job started, in microseconds.
    pub started: u64,
    pub attempt: u32,
    /// Jobs have no id in plain and pubsub mode.
    pub id: Option<String>,
    /// How many more jobs are in its batch.
    pub more: u64,
    /// The start of the job, with its control codes escaped.
    pub text: Option<String>,
}

impl RunningJob {
    /// How many bytes of its text are kept.
    pub const MAX_TEXT: usize = 120;
}

/// How many jobs a device's spool holds now, whichever run of the device stored them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SpoolCounts {
    /// Those that are not finished, including any that are running.
    pub waiting: u64,
    pub failed: u64,
}

/// A tool's counts of messages since it started, and the state of its queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Figures {
    /// How many messages have recently succeeded or failed per second.
    pub rate: f64,
    /// Taken from the source, and not handed back.
    /// In plain mode, more messages may wait unseen in the tool's socket.
    pub taken: u64,
    /// Printed, or processed with success.
    pub done: u64,
    /// Sent in a mode that reports no outcome.
    pub sent: u64,
    /// Written to a spool.
    pub stored: u64,
    /// Processed without success.
    pub failed: u64,
    /// Discarded, because they were too large or the queue was full.
    pub dropped: u64,
    /// How many messages are in the queue now.
    pub queue: u64,
    pub queue_bytes: u64,
    /// The most messages that the queue may hold, if there is a limit.
    pub hwm: Option<u64>,
    pub hwm_bytes: Option<u64>,
    /// Whether jobs have moved lately or are in progress.
    pub busy: bool,
    /// Why the tool waits, if it does.
    pub waiting: Option<WaitKind>,
    /// The same reason in words, with what would help.
    pub advice: Option<String>,
}

impl Figures {
    /// How many messages are done, sent or stored.
    pub fn succeeded(&self) -> u64 {
        self.done.saturating_add(self.sent).saturating_add(self.stored)
    }
}

/// One batch of messages that a tool has taken in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Arrival {
    /// The tool's uptime at that moment, in microseconds.
    pub at: u64,
    pub count: u64,
    /// The sender's id, or one of the `aliases` of its outputs.
    pub from: Option<String>,
}
