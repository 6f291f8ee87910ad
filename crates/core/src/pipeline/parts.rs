//! What the event loop is given to run.

use std::time::Duration;

use crate::net::address::Address;
use crate::report::schema::Kind;
use crate::settings::Settings;
use crate::stage::{Sink, Source, Stage};

/// What a tool is made of.
pub struct Pipeline {
    pub source: Box<dyn Source>,
    pub sink: Box<dyn Sink>,
    /// The closing line's word for a success, such as `sent` or `done`.
    pub success: &'static str,
    pub idle_timeout: Option<Duration>,
    /// Whether this tool leaves the terminal free for a progress line.
    pub show_progress: bool,
}

impl Pipeline {
    pub(super) fn stages(&self) -> [&dyn Stage; 2] {
        [&*self.source, &*self.sink]
    }
}

/// The settings of the event loop.
pub struct LoopSettings {
    pub kind: Kind,
    /// The loop stops after this many messages.
    pub count: Option<u64>,
    /// Where reports are sent, besides the local folder.
    pub report_to: Vec<Address>,
    /// The settings that the loop shares with its source and sink.
    pub shared: Settings,
}
