//! The jobs that were cancelled while a receiver had them.

use std::collections::BTreeSet;

use crate::{Jobs, Outcome};

/// Each job is forgotten when its outcome arrives. So this never holds more than is in flight, and
/// a job that is put again later is not affected.
#[derive(Default)]
pub(super) struct Cancelled {
    /// The run and the ticket index of each job.
    jobs: BTreeSet<(u64, u64)>,
}

impl Cancelled {
    pub fn add(&mut self, jobs: &Jobs) {
        self.jobs.extend(keys(jobs));
    }

    /// Removes the cancelled jobs from `outcome`, and returns their part of it. They can only be at
    /// its front, because a cancellation covers every index up to a limit.
    pub fn take_from(&mut self, outcome: &mut Outcome) -> Option<Outcome> {
        let count = keys(&outcome.jobs).take_while(|key| self.jobs.remove(key)).count();
        (count > 0).then(|| outcome.take_first(count as u64))?
    }
}

fn keys(jobs: &Jobs) -> impl Iterator<Item = (u64, u64)> + use<> {
    let (run, first) = (jobs.id.run, jobs.ticket.index);
    (first..first + jobs.len()).map(move |index| (run, index))
}
