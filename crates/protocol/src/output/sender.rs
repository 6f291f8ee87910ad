//! The worker's end: makes pieces, as far as each job has credit.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;

use super::{OutputCredit, OutputPiece, Stream};
use crate::{Jobs, Ticket};

#[derive(Default)]
pub struct OutputSender {
    /// The jobs that have sent a piece, and have not ended.
    sending: BTreeMap<Ticket, (Arc<Jobs>, OutputCredit)>,
    unsent: VecDeque<OutputPiece>,
}

impl OutputSender {
    /// The job may send a piece if this is above 0.
    pub fn credit(&self, job: Ticket) -> u64 {
        self.sending.get(&job).map_or(OutputCredit::FIRST, |(_, credit)| *credit).available()
    }

    /// Queues a piece for the first of `jobs`.
    pub fn send(&mut self, jobs: &Jobs, stream: Stream, bytes: Bytes) {
        let is_first = !self.sending.contains_key(&jobs.ticket);
        let begin = || (Arc::new(jobs.first()), OutputCredit::FIRST);
        let (job, credit) = self.sending.entry(jobs.ticket).or_insert_with(begin);
        credit.spend(&bytes);
        self.unsent.push_back(OutputPiece { job: Arc::clone(job), is_first, stream, bytes });
    }

    /// A job's pieces must all be passed on before its outcome is.
    pub fn next_piece(&mut self) -> Option<OutputPiece> {
        self.unsent.pop_front()
    }

    pub fn add_credit(&mut self, job: Ticket, more: u64) {
        self.sending.entry(job).and_modify(|(_, credit)| credit.add(more));
    }

    /// Forgets a job that has ended.
    pub fn finish(&mut self, job: Ticket) {
        self.sending.remove(&job);
    }
}
