//! Runs a command for each message.

mod capture;
mod process;
mod runner;
mod shell;
mod slots;
mod template;

pub use process::keep_descriptors_private;
pub use runner::{Finished, Runner};
pub use slots::Slots;
