//! ZeroMQ sockets, with the library's traps dealt with.

mod accept;
mod address;
mod advice;
mod flush;
mod ipc;
mod monitor;
mod options;
mod port;
mod ports;
pub(crate) mod raw;
mod wiring;

use std::sync::LazyLock;

pub use address::{Address, Endpoint, resolve};
pub(crate) use flush::Flush;
pub(crate) use ipc::remove_if_dead;
pub(crate) use options::{Pattern, SocketOptions};
pub(crate) use port::Port;
pub(crate) use ports::Ports;
pub use ports::Side;
pub use wiring::{Attachment, Sender};

/// Never terminated: that would block, and `Flush` can tell when a socket is done without it.
pub(crate) static CONTEXT: LazyLock<zmq::Context> = LazyLock::new(zmq::Context::new);
