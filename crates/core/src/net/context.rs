//! The one ZeroMQ context of the process.

use std::sync::LazyLock;

/// It is never terminated, because that would block. `Flush` finds out in another way when a socket
/// has sent everything.
pub static CONTEXT: LazyLock<zmq::Context> = LazyLock::new(zmq::Context::new);
