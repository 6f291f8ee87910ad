//! What the fanpipe tools share.

pub mod flags;
pub mod modes;
mod pipeline;
mod printer;
mod settings;
mod stage;

pub use flags::tool::{run_tool, run_tool_with_transform};
pub use pipeline::parts::Pipeline;
pub use pipeline::transform::Transform;
pub use printer::Printer;
pub use settings::{SenderSettings, Settings};
pub use stage::{End, Feedback, Halt, Held, Sink, Skipped, Source, Stage};
