//! Named queues. Each is a pipeline of its own, with its own [`Intake`](crate::Intake) and
//! [`Dispatcher`](crate::Dispatcher), and only the connections are shared.
//!
//! No rule of dealing knows of queues. A [`Switchboard`] sits between the sockets and each intake
//! or dispatcher, and shows it a channel as if that were a connection.
//!
//! - A producer has one owner, which sees only the channels of its queue.
//! - A consumer has one intake for all its queues. Their order gives each channel and job a *rank*,
//!   by which credit is shared and early jobs are started.
//! - A device has an intake and a dispatcher for each queue, and with a spool also an owner and a
//!   reader. Its stages work on one queue at a time, and keep the others on a [`Shelf`]. Each turn
//!   serves the named queues that have a packet or a timer, and then `default`.

mod name;
mod schedule;
mod shelf;
mod switchboard;

pub use name::{Place, QueueName};
pub use shelf::Shelf;
pub use switchboard::Switchboard;

/// A device holds this many queues beside `default`, and a worker can serve as many.
pub const MOST_QUEUES: usize = 1000;
