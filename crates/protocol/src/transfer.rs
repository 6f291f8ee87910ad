//! The files of a job, on their way between `fanpipe run` and one of its own workers.
//!
//! A *transfer* is one conversation about a job that the worker holds. The worker opens it, and a
//! job has one at a time. This crate only carries its parts; the `run` crate makes and reads them.

use std::collections::{BTreeSet, VecDeque};

use bytes::Bytes;

use crate::{Jobs, Ticket};

/// One message of a transfer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    /// Opens a transfer: the worker wants what the `--copy` with this number names for the job.
    Ask(u32),
    /// Opens a transfer: the worker sends all that `--fetch` names for the job.
    Offer,
    /// The next bytes of the files.
    Piece(Bytes),
    /// One more piece has been read. From now on, this many may be unread.
    Read(u32),
    /// This side has done its share.
    Done,
    /// Ends the transfer, for this reason.
    Abort(String),
}

/// A part that a sink has to tell.
#[derive(Debug)]
pub struct Transfer {
    /// The link, and the job's number in that link's session. So it stands for one attempt.
    pub attempt: Ticket,
    pub part: Part,
    /// In the run, the job itself, if this part opens a transfer.
    pub job: Option<Box<Jobs>>,
}

/// A run's record of the attempts that have opened a transfer.
#[derive(Default)]
pub(crate) struct Transfers {
    open: BTreeSet<Ticket>,
    pub arrived: VecDeque<Transfer>,
}

impl Transfers {
    /// `job` is the batch that holds the job and its place there, if the worker has that job.
    /// Returns the answer to a worker that has no right to the transfer.
    pub fn receive(
        &mut self,
        attempt: Ticket,
        part: Part,
        job: Option<(&Jobs, u64)>,
    ) -> Option<Part> {
        let job = match (&part, job) {
            (Part::Ask(_) | Part::Offer, None) => {
                return Some(Part::Abort("this worker does not hold that job".into()));
            }
            (Part::Ask(_) | Part::Offer, Some((batch, offset))) => {
                self.open.insert(attempt);
                let mut rest = batch.clone();
                rest.take_first(offset);
                Some(Box::new(rest.first()))
            }
            _ => None,
        };
        if self.is_open(attempt) {
            self.arrived.push_back(Transfer { attempt, part, job });
        }
        None
    }

    pub fn is_open(&self, attempt: Ticket) -> bool {
        self.open.contains(&attempt)
    }

    /// Aborts what is left of the transfers of attempts that have ended.
    pub fn end_unless(&mut self, is_running: impl Fn(Ticket) -> bool) {
        self.open.retain(|&attempt| {
            is_running(attempt) || {
                let part = Part::Abort("the job has ended".into());
                self.arrived.push_back(Transfer { attempt, part, job: None });
                false
            }
        });
    }
}
