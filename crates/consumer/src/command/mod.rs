//! Runs a command for each message.

mod capture;
mod columns;
mod fault;
mod line;
mod persistent;
mod preview;
mod program;
mod prompts;
mod runner;
mod running;
mod shell;
mod sink;

mod template;
mod threads;

pub use preview::Preview;
use runner::Runner;
pub use sink::CommandSink;
