//! How much a sender may still send to one receiver.

use std::collections::VecDeque;

use crate::Load;

use crate::ProtocolError;

/// A receiver grants credit for what may follow the jobs that it has seen. Jobs that were still on
/// their way at that moment therefore count against the grant.
#[derive(Default)]
pub(super) struct Credit {
    available: Load,
    seen: u64,
    /// The loads of the batches that were sent after the first `seen` jobs.
    unseen: VecDeque<Load>,
}

impl Credit {
    pub fn available(&self) -> Load {
        self.available
    }

    /// How many jobs the receiver is known to have received.
    pub fn seen(&self) -> u64 {
        self.seen
    }

    pub fn spend(&mut self, batch: Load) {
        self.available -= batch;
        self.unseen.push_back(batch);
    }

    /// Replaces all earlier credit with a grant that was made after `seen` jobs had arrived.
    pub fn replace(&mut self, seen: u64, granted: Load) -> Result<(), ProtocolError> {
        while self.seen < seen
            && let Some(batch) = self.unseen.pop_front()
        {
            self.seen += batch.messages;
        }
        if self.seen != seen {
            return Err(ProtocolError::Bad("a wrong count of the jobs that it has seen"));
        }
        self.available = self.unseen.iter().fold(granted, |left, &batch| left - batch);
        Ok(())
    }
}
