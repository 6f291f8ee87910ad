//! What is set up once for the whole process: logging, signals, limits and the main thread's sleep.

pub mod identity;
pub mod limits;
pub mod logging;
pub mod memory;
pub mod panics;
pub mod signals;
pub mod startup;
pub mod suspend;
pub mod terminal;
pub mod watch;
