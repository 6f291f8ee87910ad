//! Buffers that come back for reuse when the last batch in them is dropped.

use std::sync::mpsc::{self, Receiver, SyncSender};

use bytes::Bytes;

use crate::kind::BLOCK;

/// Any more are freed, so that a queue which has emptied does not keep its memory.
const MOST_KEPT: usize = 8;

/// A reader can be given only initialised memory, and filling a new buffer with zeros takes almost as
/// long as reading into it.
pub struct Pool {
    give_back: SyncSender<Vec<u8>>,
    returned: Receiver<Vec<u8>>,
}

impl Pool {
    pub fn new() -> Self {
        let (give_back, returned) = mpsc::sync_channel(MOST_KEPT);
        Self { give_back, returned }
    }

    /// An empty buffer, or a used one of the usual size.
    pub fn take(&self) -> Vec<u8> {
        self.returned.try_recv().unwrap_or_default()
    }

    /// Shares the start of `buffer`.
    pub fn lend(&self, buffer: Vec<u8>, length: usize) -> Bytes {
        Bytes::from_owner(Lent(buffer, self.give_back.clone())).slice(..length)
    }
}

struct Lent(Vec<u8>, SyncSender<Vec<u8>>);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if self.0.len() == BLOCK {
            let _ = self.1.try_send(std::mem::take(&mut self.0));
        }
    }
}
