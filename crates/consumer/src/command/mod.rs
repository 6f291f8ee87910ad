//! Runs a command for each message.

mod capture;
mod process;
mod runner;
mod shell;
mod slots;
mod template;
mod threads;

pub use fanpipe_protocol::worker::Finished;
pub use runner::Runner;
pub use slots::Slots;
