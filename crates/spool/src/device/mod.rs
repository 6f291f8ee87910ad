//! The part of the spool that runs inside a device.

mod admission;
mod producer_end;
mod reader;
mod sink;
mod store_thread;
mod turns;
mod writer;

pub use sink::Spool;

/// The device's flags that change how it delivers from its spool.
#[derive(Clone, Copy, Default)]
pub struct Options {
    /// `--fair`
    pub fair: bool,
    /// `--keep-results`
    pub keep_results: bool,
}
