//! `fanpipe-device --spool`: a queue on disk, between the device's source and its real sink.
//!
//! ```text
//! source --> Spool --> sink          the main thread, which never blocks
//!             |  ^
//!             v  |
//!        store thread --> store      a thread that commits in groups, and reads ahead
//! ```
//!
//! This crate serves the fanpipe tools alone. What a release has exported keeps its signature.

pub mod command;
mod database;
mod edit;
mod error;
mod producer_end;
mod rows;
mod sink;
mod store;
mod store_thread;

pub use sink::Spool;
pub use store::Store;
