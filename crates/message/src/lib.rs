//! The values that every part of fanpipe passes around. There is no I/O here.
//!
//! A [`Message`] lives in a [`Batch`]. A batch travels forward as [`Jobs`], and each job comes
//! back exactly once in an [`Outcome`]. [`Room`] says how much more a receiver takes.
//!
//! This crate serves the fanpipe tools alone; its Rust interface is not stable.

mod batch;
mod jobs;
mod message;
mod outcome;
mod queue;
mod room;

pub use batch::{Batch, BatchBuilder, Layout};
pub use jobs::{History, JobId, Jobs, Span, Ticket};
pub use message::Message;
pub use outcome::{Detail, Outcome, Verdict};
pub use queue::Queue;
pub use room::{Load, Room};
