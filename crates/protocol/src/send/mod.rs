//! The sending side of reliable mode.

mod cancelled;
mod completion;
mod credit;
mod dispatcher;
mod health;
mod in_flight;
mod index;
mod owner;
mod pacer;
mod parking;
mod placement;
mod producers;
mod receiver;
mod receivers;
mod retry_delay;
mod standard;
mod stream;

pub use dispatcher::Dispatcher;
pub use owner::{Owner, RetryPolicy};
pub use standard::StandardReceivers;
