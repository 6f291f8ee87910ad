//! `fanpipe-device --spool`: a queue on disk, between the device's source and its real sink.
//!
//! ```text
//! source --> Spool --> sink          the main thread, which never blocks
//!             |  ^
//!             v  |
//!            clerk --> store         a thread that commits in groups, and reads ahead
//! ```
//!
//! This crate serves the fanpipe tools alone; its Rust interface is not stable.

mod clerk;
pub mod command;
mod database;
mod edit;
mod last_word;
mod rows;
mod sink;
mod store;

pub use sink::Spool;
pub use store::Store;
