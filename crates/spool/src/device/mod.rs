//! The part of the spool that runs inside a device.

mod admission;
mod outputs;
mod producer_end;
mod queue;
mod reader;
mod readers;
mod sink;
mod store_thread;
mod turns;
mod writer;

pub use sink::Spool;

/// The plain values from which a device's spool is built.
#[derive(Clone)]
pub struct SpoolConfig {
    pub folder: std::path::PathBuf,
    /// `--spool-max`
    pub max_weight: u64,
    /// `--fair`
    pub fair: bool,
    /// `--keep-results`
    pub keep_results: bool,
}
