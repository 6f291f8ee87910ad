//! Plain and pubsub modes: ZeroMQ's own patterns, with nothing added on the wire.

mod publish;
mod push;
mod receive;
mod send;

pub(super) use publish::Publish;
pub(super) use push::Push;
pub(super) use receive::Receiver;
pub(super) use send::Sender;
