//! The stock modes, plain and pubsub. They use ZeroMQ's own patterns and add nothing on the wire.

pub mod drain;
pub mod publish;
pub mod push;
pub mod sink;
pub mod source;
mod subscribe;
mod subscribers;
