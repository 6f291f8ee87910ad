//! What the event loop is given to run.

use std::time::Duration;

use crate::settings::Settings;
use crate::stage::{Sink, Source};
use fanpipe_net::Address;
use fanpipe_report::Kind;

/// A tool's source and sink, and how the event loop should run them.
pub struct Pipeline {
    /// Where jobs come from.
    pub source: Box<dyn Source>,
    /// Where jobs go.
    pub sink: Box<dyn Sink>,
    /// The closing line's word for a success, such as `sent` or `done`.
    pub success: &'static str,
    /// The tool stops once it has had no work for this long.
    pub idle_timeout: Option<Duration>,
    /// Whether this tool leaves the terminal free for a progress line.
    pub show_progress: bool,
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
