//! What the ZeroMQ and the TCP baseline share.

pub const BUFFER_SIZE: usize = 256 * 1024;

pub type MainResult = std::result::Result<(), Box<dyn std::error::Error>>;
