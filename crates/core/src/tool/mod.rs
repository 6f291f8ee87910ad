//! What the producer, the device and the consumer do around their turns: they handle signals, show
//! progress, report to `fanpipe top`, and end with a closing line and an exit code.

mod event_loop;
mod exit;
mod observer;
mod progress;
mod rate;

pub use event_loop::{Pipeline, run_tool};
pub use rate::Rate;
