//! What comes back through a tool.

use std::time::Duration;

use bytes::Bytes;

use crate::Jobs;

/// Jobs on their way back. The sink gives up the very value that it was given, so a job cannot
/// end twice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub jobs: Jobs,
    pub verdict: Verdict,
    pub detail: Detail,
}

/// What became of a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Its command exited 0, or its line was written.
    Done,
    /// It was given to ZeroMQ, which confirms nothing.
    Sent,
    /// A spool has it on disk.
    Stored,
    /// It failed, for this reason.
    Failed(String),
    /// There was no room for it.
    Dropped,
    /// It is handed back untouched.
    Returned,
    /// It may have run, but word of that was cut off through no fault of its own.
    Interrupted,
    /// The worker that held it vanished.
    WorkerLost,
}

impl Verdict {
    pub fn is_success(&self) -> bool {
        matches!(self, Self::Done | Self::Sent | Self::Stored)
    }
}

/// Who ran a job, and what came of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Detail {
    /// 0 until the outcome leaves the tool that ran the job.
    pub worker: u64,
    pub worker_name: String,
    pub duration: Duration,
    pub stdout: Bytes,
    pub stderr: Bytes,
}

impl Detail {
    pub fn output_size(&self) -> u64 {
        (self.stdout.len() + self.stderr.len()) as u64
    }

    pub fn discard_output(&mut self) {
        (self.stdout, self.stderr) = Default::default();
    }
}
