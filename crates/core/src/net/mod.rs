//! ZeroMQ sockets, with the library's traps dealt with.

mod address;
mod advice;
mod flush;
mod ipc;
mod monitor;
mod options;
mod port;
mod ports;
pub(crate) mod raw;

pub use address::{Address, Endpoint};
pub(crate) use flush::Flush;
pub(crate) use options::{Pattern, SocketOptions};
pub(crate) use ports::Ports;
pub use ports::Side;
