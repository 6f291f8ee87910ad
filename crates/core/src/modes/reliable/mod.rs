//! Reliable mode: connects the state machines of `fanpipe_protocol` to sockets and a clock.

mod downstream;
mod failed;
pub mod owning_sink;
pub mod relay_sink;
mod sockets;
pub mod source;

pub use failed::log_failure;
