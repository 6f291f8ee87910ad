//! Reliable and auto mode: connects the state machines of `fanpipe_protocol` to sockets and a clock.

mod downstream;
mod failed;
mod failure_log;
mod owned;
pub mod owning_sink;
pub mod relay_sink;
mod rewritten;
mod sockets;
pub mod source;
mod standard_receivers;
mod standard_senders;

pub use failure_log::{is_same_failure, log_failure};
