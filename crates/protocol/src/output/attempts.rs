//! The owner's end: tells one attempt's pieces from another's, and grants credit for more.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::{FIRST_OUTPUT_CREDIT, OutputCredit, OutputPiece};
use crate::{Event, Jobs, Outcome, Ticket};

/// The running jobs share this much credit, unless that leaves each less than it began with.
const TOTAL_CREDIT: u64 = 16 << 20;

/// With this much credit, a job can go as fast as its output can be stored.
pub const WIDE_WINDOW: u64 = 2 << 20;

/// For each job that has sent pieces, a `T` in which the caller keeps those of its latest attempt.
pub struct Attempts<T> {
    attempts: BTreeMap<Ticket, Attempt<T>>,
    /// The most credit that one job gets.
    window: u64,
    grants: VecDeque<Event>,
}

struct Attempt<T> {
    job: Arc<Jobs>,
    credit: OutputCredit,
    kept: T,
}

impl<T: Default> Attempts<T> {
    pub fn new(window: u64) -> Self {
        Self { attempts: BTreeMap::new(), window, grants: VecDeque::new() }
    }

    /// Returns the place to keep this piece. It is empty if the piece begins an attempt.
    pub fn receive(&mut self, piece: &OutputPiece) -> &mut T {
        let ticket = piece.job.ticket;
        if piece.is_first {
            self.attempts.remove(&ticket);
        }
        let share = TOTAL_CREDIT / (self.attempts.len() as u64).max(1);
        let window = share.min(self.window).max(FIRST_OUTPUT_CREDIT);
        let attempt = self.attempts.entry(ticket).or_insert_with(|| Attempt {
            job: Arc::clone(&piece.job),
            credit: OutputCredit::FIRST,
            kept: T::default(),
        });
        attempt.credit.spend(&piece.bytes);
        // A small grant is not worth a packet.
        if attempt.credit.available() <= window / 2 {
            let more = attempt.credit.0.abs_diff(window as i64);
            attempt.credit.add(more);
            self.grants.push_back(Event::OutputCredit(ticket, more));
        }
        &mut attempt.kept
    }

    /// The next credit to give to the sink. A caller that cannot keep up stops asking for these.
    pub fn next_grant(&mut self) -> Option<Event> {
        self.grants.pop_front()
    }

    /// The job with this ticket and what has been kept of it, if it has sent pieces.
    pub fn get_mut(&mut self, job: Ticket) -> Option<(&Jobs, &mut T)> {
        self.attempts.get_mut(&job).map(|attempt| (&*attempt.job, &mut attempt.kept))
    }

    /// Forgets these jobs, and returns what was kept of the attempt that has this outcome.
    pub fn finish(&mut self, outcome: &Outcome) -> Option<T> {
        let mut last = None;
        while let Some((&ticket, _)) = self.attempts.range(outcome.jobs.tickets()).next() {
            last = self.attempts.remove(&ticket);
        }
        last.filter(|_| outcome.detail.has_pieces()).map(|attempt| attempt.kept)
    }

    /// Removes the jobs that have no outcome yet.
    pub fn drain(&mut self) -> impl Iterator<Item = (Arc<Jobs>, T)> + use<T> {
        std::mem::take(&mut self.attempts).into_values().map(|attempt| (attempt.job, attempt.kept))
    }
}
