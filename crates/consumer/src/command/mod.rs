//! Runs a command for each message.

mod capture;
mod columns;
mod fault;
mod line;
mod persistent;
mod preview;
mod program;
mod runner;
mod running;
mod shell;
mod slots;
mod template;
mod threads;

pub use fanpipe_protocol::worker::Finished;
pub use preview::Preview;
pub use runner::Runner;
pub use slots::Slots;
