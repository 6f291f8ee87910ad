//! Runs a command for each message.

mod capture;
mod loner;
mod lookahead;
mod process;
mod runner;
mod shell;
mod slots;
mod template;
mod threads;

pub use runner::{Finished, Runner};
pub use slots::Slots;
