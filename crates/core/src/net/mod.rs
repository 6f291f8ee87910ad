//! ZeroMQ sockets, with workarounds for the library's pitfalls.

pub mod address;
mod advice;
mod context;
pub mod flush;
pub mod frames;
mod handshake;
pub mod ipc;
mod lend;
mod lookup;
mod monitor;
pub mod monitored;
pub mod options;
pub mod port;
pub mod ports;
pub mod raw;
pub mod security;
mod target;
pub mod wiring;
