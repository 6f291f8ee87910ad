//! Runs a command for each message.

mod capture;
mod columns;
mod fault;
mod groups;
mod line;
mod persistent;
mod preview;
mod process;
mod program;
mod runner;
mod script;
mod shell;
mod slots;
mod status;
mod suspension;
mod template;
mod threads;
mod watchdog;

pub use fanpipe_protocol::worker::Finished;
pub use preview::Preview;
pub use runner::Runner;
pub use slots::Slots;
