//! Runs a command for each message.

mod capture;
mod lookahead;
mod process;
mod runner;
mod shell;
mod slots;
mod template;
mod threads;

pub use process::keep_descriptors_private;
pub use runner::{Finished, Runner};
pub use slots::Slots;
