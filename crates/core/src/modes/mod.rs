//! A source and a sink for each mode, that is, for each way of exchanging messages over ZeroMQ.

mod open;
pub(crate) mod reliable;
mod stock;

pub use fanpipe_protocol::Role;
pub use reliable::custody::Custody;
#[doc(hidden)]
pub use reliable::failure_log::log_failure;
pub use reliable::ownership::Ownership;

pub use crate::settings::Mode;
