//! Single jobs that suit none of the free receivers. They wait aside, so that others can pass.

use crate::Jobs;

use super::receivers::Receivers;

/// No other job is dealt while this many are parked.
const CAPACITY: usize = 256;

#[derive(Default)]
pub(super) struct Parking {
    /// In the order in which they are dealt.
    jobs: Vec<Jobs>,
}

impl Parking {
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.jobs.len() >= CAPACITY
    }

    pub fn park(&mut self, job: Jobs) {
        self.jobs.push(job);
    }

    pub fn has_job_that_needs_outcome(&self) -> bool {
        self.jobs.iter().any(|job| job.needs_outcome)
    }

    pub fn has_suspects(&self) -> bool {
        self.jobs.iter().any(|job| job.history.is_suspect())
    }

    /// Those that must run alone come first, so that no other takes the worker that they wait for.
    pub fn take_all(&mut self) -> Vec<Jobs> {
        self.jobs.sort_by_key(|job| !job.history.runs_alone());
        std::mem::take(&mut self.jobs)
    }

    /// Removes the jobs that came from this lane.
    pub fn take_from(&mut self, lane: u64) -> Vec<Jobs> {
        self.jobs.extract_if(.., |job| job.ticket.lane == lane).collect()
    }

    pub fn take_cancelled(&mut self, run: u64, before: u64) -> Vec<Jobs> {
        let cancelled = self.jobs.iter_mut().filter_map(|job| job.take_cancelled(run, before));
        let cancelled = cancelled.collect();
        self.jobs.retain(|job| !job.is_empty());
        cancelled
    }

    /// A full list would hold up every new job. So its oldest retry may then go back to a worker on
    /// which it has failed, provided that other jobs succeed there.
    pub fn relax_first_if_full(&mut self, receivers: &Receivers) {
        if self.is_full()
            && let Some(job) = self.jobs.iter_mut().find(|job| !job.history.avoid.is_empty())
        {
            let working = receivers.free().filter(|(_, free)| free.health.has_succeeded_lately());
            let working: Vec<_> = working.flat_map(|(_, free)| &free.workers.ids).collect();
            job.history.avoid.retain(|worker| !working.contains(&worker));
        }
    }
}
