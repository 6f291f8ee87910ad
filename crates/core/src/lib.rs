//! What the fanpipe tools share.
//!
//! Every tool is a [`Source`] joined to a [`Sink`] by a [`Pipeline`]: jobs go forward and outcomes
//! come back. [`modes`] has a source and a sink for each way of speaking ZeroMQ.
//!
//! This crate serves the fanpipe tools alone; its Rust interface is not stable.

pub mod flags;
pub mod format;
mod identity;
mod limits;
mod logging;
mod memory;
pub mod modes;
mod net;
mod pipeline;
mod printer;
pub mod report;
pub mod security;
pub mod signals;
mod stage;
mod waiting;
mod watch;

pub use fanpipe_protocol::{Crew, News, Offer, Standing};
pub use identity::{process_id, random_id};
pub use limits::allow_open_files;
pub use logging::LogHold;
pub(crate) use net::Side;
pub use net::raw::keep_descriptors_private;
pub use net::{Address, Attachment, Endpoint, Sender, resolve};
pub use pipeline::progress::{above_progress, stdout_may_reach_terminal};
pub use pipeline::{Pipeline, run_main, run_tool};
pub use printer::{Printer, stdout_reader_is_gone, unbuffered_stdout};
pub use stage::{End, Feedback, Halt, Held, Sink, Skipped, Source, Stage};
pub use waiting::{Explainer, Wait, WaitKind};
pub use watch::{Watch, wake};
