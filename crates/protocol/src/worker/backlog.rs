//! The jobs that wait for a slot.

use crate::{BatchBuilder, Jobs, Load, Queue};

/// A job that has been tried before goes first. If it waited behind others, the loss of this worker
/// could be held against it again without its having started. So does a paced job, which must not be
/// late. Each of these starts by itself. But a job of an earlier `--queue` passes them all.
#[derive(Default)]
pub(super) struct Backlog {
    urgent: Queue,
    fresh: Queue,
}

impl Backlog {
    pub fn push(&mut self, jobs: Jobs) {
        let is_urgent = jobs.history.attempt > 1 || jobs.paced().is_some();
        if is_urgent { self.urgent.push_by_rank(jobs) } else { self.fresh.push_by_rank(jobs) }
    }

    /// Puts back jobs that could not start. Each then starts by itself.
    pub fn put_back(&mut self, jobs: Jobs) {
        self.urgent.push(jobs);
    }

    /// Takes up to `most` consecutive jobs, and of those as many as `fitting` allows.
    pub fn pop(&mut self, most: u64, fitting: impl FnOnce(&Jobs) -> u64) -> Option<Jobs> {
        let rank = |queue: &Queue| queue.front().map_or(u16::MAX, |jobs| jobs.place.rank);
        if rank(&self.urgent) <= rank(&self.fresh) {
            return self.urgent.take_first(1);
        }
        let mut jobs = self.take_consecutive(most)?;
        let count =
            if jobs.len() > 1 { fitting(&jobs).min(jobs.batch.count_together()) } else { 1 };
        let taken = jobs.take_first(count.max(1));
        self.fresh.push_front(jobs);
        taken
    }

    pub fn has_urgent_jobs(&self) -> bool {
        !self.urgent.is_empty()
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Jobs> + use<> {
        self.urgent.drain().chain(self.fresh.drain())
    }

    pub fn load(&self) -> Load {
        self.urgent.load() + self.fresh.load()
    }

    /// Joins jobs that arrived in separate packets. A batch has one output, which could not be put
    /// in its place among the results if other jobs lay in between.
    fn take_consecutive(&mut self, most: u64) -> Option<Jobs> {
        let mut first = self.fresh.take_first(most)?;
        let (mut count, mut later) = (first.len(), Vec::new());
        while self.fresh.front().is_some_and(|next| follows(next, &first, count))
            && let Some(next) = self.fresh.take_first(most - count)
        {
            count += next.len();
            later.push(next.batch);
        }
        if !later.is_empty() {
            let mut joined = BatchBuilder::default();
            let messages = first.batch.iter().chain(later.iter().flat_map(|batch| batch.iter()));
            messages.for_each(|message| joined.push(message.frames()));
            first.batch = joined.finish();
        }
        Some(first)
    }
}

/// Whether `next` goes on where `count` jobs from the start of `first` end.
fn follows(next: &Jobs, first: &Jobs, count: u64) -> bool {
    next.id == first.id.after(count)
        && !next.batch.starts_with_block()
        && (next.ticket.lane, next.ticket.index) == (first.ticket.lane, first.ticket.index + count)
        && (&next.history, next.wants_output) == (&first.history, first.wants_output)
}
