//! Outcomes: what a sink reports back to the source about each job.

use std::time::Duration;

use bytes::Bytes;

use crate::Jobs;

/// Jobs on their way back to their source, with what became of them. A sink must give up the `Jobs`
/// value that it received to make one, so a job cannot end twice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The jobs that have ended.
    pub jobs: Jobs,
    /// What became of each of them.
    pub verdict: Verdict,
    /// The worker, duration and output, as far as they are known.
    pub detail: Detail,
}

impl Jobs {
    /// Turns the jobs into an outcome with this verdict and no detail.
    pub fn ended(self, verdict: Verdict) -> Outcome {
        Outcome { jobs: self, verdict, detail: Detail::default() }
    }
}

impl Outcome {
    /// Removes and returns the outcome of up to `count` leading jobs, or `None` if that is none.
    pub fn take_first(&mut self, count: u64) -> Option<Self> {
        let jobs = self.jobs.take_first(count)?;
        Some(Self { jobs, verdict: self.verdict.clone(), detail: self.detail.clone() })
    }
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
    /// There was no room for it, or it was cancelled.
    Dropped,
    /// It is handed back untouched.
    Returned,
    /// It may have run, but its outcome never arrived, for a reason that is not held against the
    /// job.
    Interrupted,
    /// The worker that held it vanished.
    WorkerLost,
}

impl Verdict {
    /// Whether the job is done, sent or stored.
    pub fn is_success(&self) -> bool {
        matches!(self, Self::Done | Self::Sent | Self::Stored)
    }
}

/// Which worker ran a job, for how long, and with what output.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Detail {
    /// The worker's id. It is 0 until the outcome leaves the tool that ran the job.
    pub worker: u64,
    /// The worker's name, for logs.
    pub worker_name: String,
    /// How long the command ran.
    pub duration: Duration,
    /// The command's stdout, if the job asked for it with [`Jobs::wants_output`].
    pub stdout: Bytes,
    /// The command's stderr, on the same condition.
    pub stderr: Bytes,
    /// How much credit this attempt has spent on pieces of output. If any, the two fields above hold
    /// only the rest of its output.
    pub in_pieces: u64,
}

impl Detail {
    /// The size of stdout and stderr together, in bytes.
    pub fn output_size(&self) -> u64 {
        (self.stdout.len() + self.stderr.len()) as u64
    }

    pub fn has_pieces(&self) -> bool {
        self.in_pieces > 0
    }

    pub fn has_output(&self) -> bool {
        self.has_pieces() || self.output_size() > 0
    }

    /// Stdout and stderr as a pair.
    pub fn output_mut(&mut self) -> [&mut Bytes; 2] {
        [&mut self.stdout, &mut self.stderr]
    }

    /// Empties stdout and stderr.
    pub(crate) fn discard_output(&mut self) {
        (self.stdout, self.stderr) = Default::default();
    }
}
