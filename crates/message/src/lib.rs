//! The values that every part of fanpipe passes around. There is no I/O here.
//!
//! A [`Message`] is one or more frames of bytes, and a [`Batch`] holds many messages in one buffer.
//! A batch travels from a source to a sink as [`Jobs`], and each job comes back exactly once in an
//! [`Outcome`].
//!
//! Queues are measured as a [`Load`]: a number of messages and their *weight*. A message's weight
//! is its size in bytes, but at least 64. A queue's limit is its high-water mark, or *mark* for
//! short, and [`Room`] is what is left under that mark.
//!
//! This crate serves the fanpipe tools alone. What a release has exported keeps its signature.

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
