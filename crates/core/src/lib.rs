//! What the producer, the device and the consumer share.
//!
//! Every tool is a [`Source`] joined to a [`Sink`]. In each turn, a [`Pump`] moves jobs forward and
//! outcomes back, and [`run_tool`] takes turns until it is time to stop. [`modes`] has a source and
//! a sink for each way of exchanging messages over ZeroMQ. All of these are built from plain
//! configs, which [`flags`] makes from a command line.

mod config;
mod counts;
pub mod flags;
mod held;
pub mod joblog;
pub mod modes;
mod printer;
mod pump;
mod saved;
mod stage;
mod tool;

pub use config::{
    FailureConfig, OwnerKind, Settings, SinkConfig, SourceConfig, ToolConfig, WhenFull,
};
pub use counts::Counts;
pub use fanpipe_report::Slots;
pub use held::Held;
pub use printer::Printer;
pub use pump::Pump;
pub use saved::{SavedMessages, mention_earlier_files};
pub use stage::{
    End, Feedback, Halt, QueueSink, Queues, Sink, SinkStatus, Skipped, Source, SourceStatus, Stage,
};
pub use tool::{Pipeline, Rate, run_tool};
