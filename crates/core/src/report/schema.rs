//! The contents of a report.

use serde::{Deserialize, Serialize};

use crate::net::wiring::Attachment;
use crate::waiting::WaitKind;

/// Later versions may add fields. A reader ignores a report of any other version.
pub const VERSION: u32 = 1;

/// Where `fanpipe top --bind` listens, unless told otherwise.
pub const PORT: u16 = 9997;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Producer,
    Device,
    Consumer,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Producer => "producer",
            Self::Device => "device",
            Self::Consumer => "consumer",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub version: u32,
    pub id: String,
    pub kind: Kind,
    pub name: Option<String>,
    pub host: String,
    pub pid: u32,
    /// In microseconds.
    pub uptime: u64,
    pub inputs: Vec<Attachment>,
    pub outputs: Vec<Attachment>,
    pub figures: Figures,
    /// The last few times that it took something in, the oldest first.
    pub arrivals: Vec<Arrival>,
    /// Set in a tool's last report.
    pub exit_code: Option<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Figures {
    /// Messages that succeeded or failed in a second, lately.
    pub rate: f64,
    pub taken: u64,
    pub done: u64,
    pub sent: u64,
    pub stored: u64,
    pub failed: u64,
    pub dropped: u64,
    pub queue: u64,
    pub queue_bytes: u64,
    pub hwm: Option<u64>,
    pub hwm_bytes: Option<u64>,
    pub busy: bool,
    pub waiting: Option<WaitKind>,
    pub advice: Option<String>,
}

impl Figures {
    pub fn succeeded(&self) -> u64 {
        self.done.saturating_add(self.sent).saturating_add(self.stored)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Arrival {
    /// The tool's uptime then.
    pub at: u64,
    pub count: u64,
    /// The sender's id, or one of the `aliases` of its outputs.
    pub from: Option<String>,
}
