//! What the fanpipe tools share.
//!
//! Every tool is a [`Source`] joined to a [`Sink`] by a [`Pipeline`]: jobs go forward and outcomes
//! come back. [`modes`] has a source and a sink for each way of exchanging messages over ZeroMQ.
//!
//! # Layers
//!
//! Each module may use only those that come before it in this table. `tests/layers.rs` reads the
//! table and checks that.
//!
//! | module | job |
//! |---|---|
//! | `platform` | the calls that differ between Linux and macOS |
//! | `thread` | starting a thread, with an error in place of a panic |
//! | `process` | logging, signals, limits, the terminal and the main thread's sleep |
//! | `format` | how messages are written in a file or a pipe |
//! | `settings` | the plain values that configure the layers above |
//! | `waiting` | the reasons why a tool waits |
//! | `net` | ZeroMQ sockets, addresses, passwords and keys |
//! | `stage` | the `Source` and `Sink` traits |
//! | `printer` | the sink that writes to stdout |
//! | `modes` | the sources and sinks that use sockets |
//! | `report` | what a tool tells `fanpipe top` |
//! | `pipeline` | the event loop |
//! | `flags` | the command line, and the only use of clap |
//!
//! The re-exports below are for other crates. Code in this crate imports each item from the file
//! that defines it, so that the layers can be seen in the imports.
//!
//! This crate serves the fanpipe tools alone. What a release has exported keeps its signature.

pub mod flags;
pub mod format;
pub mod modes;
mod net;
mod pipeline;
mod platform;
mod printer;
mod process;
pub mod report;
mod settings;
mod stage;
mod thread;
mod waiting;

/// Passwords and keys, which decide who may connect.
pub mod security {
    pub use crate::flags::security::SecurityFlags;
    pub use crate::net::security::files::{generate_keys, read_secret};
}

pub use fanpipe_protocol::{Crew, News, Offer, Standing};
pub use flags::tool::{run_tool, run_tool_with_transform};
#[doc(hidden)]
pub use net::address::make_private;
pub use net::address::{Address, Endpoint, resolve};
pub use net::raw::keep_descriptors_private;
pub use net::wiring::{Attachment, Sender};
pub use pipeline::parts::Pipeline;
pub use pipeline::transform::Transform;
pub use platform::{anonymous_file, dependent_command, spawn};
pub use printer::{Printer, stdout_reader_is_gone, unbuffered_stdout};
pub use process::identity::{process_id, random_id};
pub use process::limits::allow_open_files;
pub use process::logging::LogHold;
#[doc(hidden)]
pub use process::logging::flush as flush_log;
pub use process::signals;
pub use process::startup::run_main;
pub use process::suspend::on_suspend;
pub use process::terminal::{above_progress, stdout_may_reach_terminal};
#[doc(hidden)]
pub use process::terminal::{in_foreground, leave_terminal_to, show_output};
pub use process::watch::{Watch, wake};
pub use settings::{SenderSettings, Settings};
pub use stage::{End, Feedback, Halt, Held, Sink, Skipped, Source, Stage};
#[doc(hidden)]
pub use thread::start_thread;
pub use waiting::{Explainer, Wait, WaitKind};
