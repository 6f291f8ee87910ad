//! The jobs that one receiver has been sent, and has not yet reported an outcome for.

use std::collections::BTreeMap;

use crate::Jobs;

/// Both ends number the jobs of a session from 0, in the order in which they were sent.
#[derive(Default)]
pub(super) struct InFlight {
    /// By the number of each batch's first job.
    batches: BTreeMap<u64, Jobs>,
    next_number: u64,
    len: u64,
    /// The weight of the blocks, each of which is a batch by itself.
    block_bytes: u64,
}

impl InFlight {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn block_bytes(&self) -> u64 {
        self.block_bytes
    }

    pub fn push(&mut self, jobs: Jobs) {
        self.block_bytes += block_bytes(&jobs);
        let first = self.next_number;
        self.next_number += jobs.len();
        self.len += jobs.len();
        self.batches.insert(first, jobs);
    }

    /// The batch that holds the job with this number, and the job's place in it.
    pub fn find(&self, number: u64) -> Option<(&Jobs, u64)> {
        let (&start, jobs) = self.batches.range(..=number).next_back()?;
        Some((jobs, number - start)).filter(|&(_, offset)| offset < jobs.len())
    }

    /// Removes up to `count` jobs of one batch, from number `first` on.
    pub fn remove(&mut self, first: u64, count: u64) -> Option<Jobs> {
        let start = first - self.find(first)?.1;
        let mut rest = self.batches.remove(&start)?;
        if let Some(before) = rest.take_first(first - start) {
            self.batches.insert(start, before);
        }
        let removed = rest.take_first(count)?;
        if !rest.is_empty() {
            self.batches.insert(first + removed.len(), rest);
        }
        self.len -= removed.len();
        self.block_bytes -= block_bytes(&removed);
        Some(removed)
    }

    pub fn batches(&self) -> impl Iterator<Item = &Jobs> {
        self.batches.values()
    }

    /// Each batch, with the number of its first job.
    pub fn into_batches(self) -> impl Iterator<Item = (u64, Jobs)> {
        self.batches.into_iter()
    }
}

fn block_bytes(jobs: &Jobs) -> u64 {
    if jobs.batch.starts_with_block() { jobs.batch.load().bytes } else { 0 }
}
