//! A source and a sink for each mode, that is, for each way of exchanging messages over ZeroMQ.

mod open;
pub(crate) mod reliable;
mod stock;

pub use open::{open_sink, open_source};
pub use reliable::custody::Custody;
pub use reliable::failure_log::log_failure;
pub use reliable::ownership::Ownership;
