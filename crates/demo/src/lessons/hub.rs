//! The device at the centre of a lesson's pipeline.

use crate::process::ToolSpec;
use crate::runner::{ProcessId, Runner};

/// A running device, and the flags with which producers and workers connect to it.
pub struct Hub {
    pub device: ProcessId,
    pub producers: String,
    pub workers: String,
}

impl Hub {
    /// `mode` is empty, or a flag with a space after it.
    pub fn start(runner: &mut Runner, name: &str, mode: &str, flags: &str) -> anyhow::Result<Self> {
        let (input, output) = (runner.port()?, runner.port()?);
        let wiring = format!("{mode}--in {input} --out {output}");
        Ok(Self {
            device: runner.start(ToolSpec::device(name, &wiring, flags))?,
            producers: format!("{mode}-c {input}"),
            workers: format!("{mode}-c {output}"),
        })
    }

    pub fn add_workers(
        &self,
        runner: &mut Runner,
        numbers: impl IntoIterator<Item = usize>,
        flags: &str,
    ) -> anyhow::Result<Vec<ProcessId>> {
        numbers
            .into_iter()
            .map(|n| runner.start(ToolSpec::worker(n, &self.workers, flags)))
            .collect()
    }
}
