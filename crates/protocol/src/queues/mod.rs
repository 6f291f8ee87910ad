//! Named queues. Each is a pipeline of its own, with its own [`Intake`](crate::Intake) and
//! [`Dispatcher`](crate::Dispatcher), and only the connections are shared.

mod name;
mod schedule;
mod shelf;
mod switchboard;

pub use name::{Place, QueueName};
pub use shelf::Shelf;
pub use switchboard::Switchboard;

/// A device holds this many queues beside `default`, and a worker can serve as many.
pub const MOST_QUEUES: usize = 1000;
