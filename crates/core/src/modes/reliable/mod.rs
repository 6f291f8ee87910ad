//! Reliable mode: connects the state machines of `fanpipe_protocol` to sockets and a clock.

pub mod custody;
mod downstream;
mod failed;
pub mod failure_log;
mod fallback;
mod hello;
pub mod ownership;
mod owning_sink;
mod relay_sink;
mod sockets;
pub mod source;
