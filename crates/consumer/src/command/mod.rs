//! Runs a command for each message.

mod activity;
mod capture;
mod fault;
mod files;
mod line;
mod outbox;
mod persistent;
mod preview;
mod program;
mod prompts;
mod runner;
mod running;
mod shell;
mod sink;

mod threads;

pub use fault::Fault;
pub use files::JobFiles;
pub use outbox::Outbox;
pub use persistent::records;
pub use preview::Preview;
use runner::Runner;
pub use sink::CommandSink;
