//! The values that every part of fanpipe passes around.
//!
//! A [`Message`] is one or more frames of bytes, and a [`Batch`] holds many messages in one buffer.
//! A batch travels from a source to a sink as [`Jobs`], and each job comes back exactly once in an
//! [`Outcome`].
//!
//! Queues are measured as a [`Load`]: a number of messages and their *weight*. A message's weight
//! is its size in bytes, but at least 64. A queue's limit is its high-water mark, or *mark* for
//! short, and [`Room`] is what is left under that mark.

mod batch;
mod block;
mod frames;
mod jobs;

mod outcome;
mod queue;
mod room;
mod weigh;

pub use batch::{Batch, BatchBuilder, Layout};
pub use block::Block;
pub use frames::Message;
pub use jobs::{History, JobId, Jobs, Peer, Span, Stamp, Ticket};
pub use outcome::{Detail, Outcome, Verdict};
pub use queue::Queue;
pub use room::{Load, Room};
