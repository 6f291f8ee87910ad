//! The steps before and after a job that needs files, or makes some.

use fanpipe_core::Halt;
use fanpipe_protocol::worker::Finished;
use fanpipe_protocol::{Jobs, Outcome};

use super::{Fault, Runner};

/// Looks after the files of a worker's jobs. The slots' threads call it, so it may block, and the
/// slot stays busy meanwhile.
pub trait JobFiles: Send + Sync {
    /// Makes ready what a single job needs.
    fn prepare(&self, job: &Jobs) -> Result<(), Fault>;

    /// Delivers what successful jobs have made, and clears up after any jobs. The time that their
    /// files have taken is added to the outcome, and a success may become a failure.
    fn finish(&self, outcome: &mut Outcome);
}

impl Runner {
    /// Returns the runs of consecutive jobs that can start, and the jobs that cannot.
    pub(super) fn prepare_files(&self, mut jobs: Jobs) -> Result<(Vec<Jobs>, Vec<Finished>), Halt> {
        let (mut ready, mut failed) = (Vec::new(), Vec::new());
        if let Some(files) = &self.files {
            let (mut unprepared, mut count) = (jobs.clone(), 0);
            while let Some(job) = unprepared.take_first(1) {
                match files.prepare(&job) {
                    Ok(()) => {
                        self.faults.forget_unstored_jobs();
                        count += 1;
                    }
                    Err(fault) => {
                        ready.extend(jobs.take_first(std::mem::take(&mut count)));
                        let verdict = self.faults.verdict(fault, job.history.attempt)?;
                        failed.extend(jobs.take_first(1).map(|job| job.ended(verdict).into()));
                    }
                }
            }
        }
        ready.extend((!jobs.is_empty()).then_some(jobs));
        Ok((ready, failed))
    }

    pub(super) fn finish_files(&self, finished: &mut Finished) {
        self.files.iter().for_each(|files| files.finish(&mut finished.outcome));
    }
}
