//! What the spool's sink keeps for each queue.

use fanpipe_protocol::{Event, ProducerState};

use super::producer_end::DeferredProducerEnd;
use super::turns::Turns;

pub struct QueueState {
    /// The jobs that have been read from disk but not yet given to the output.
    pub loaded: Turns,
    /// How many of its jobs are on their way to the disk.
    pub unstored: u64,
    /// Whether it has waiting jobs on disk.
    pub has_waiting: bool,
    /// Whether the store thread has been told that it has a worker.
    pub is_served: bool,
    pub producer_end: DeferredProducerEnd,
    /// What the source has said of producers in this turn.
    pub announcements: Vec<(u64, ProducerState)>,
    /// Credit for the output of its running jobs, which waits for its turn.
    pub grants: Vec<Event>,
}

impl QueueState {
    /// `producer` is the one that an earlier device has left unannounced.
    pub fn new(producer: Option<(u64, ProducerState)>) -> Self {
        Self {
            loaded: Turns::default(),
            unstored: 0,
            has_waiting: false,
            is_served: false,
            producer_end: DeferredProducerEnd::new(producer),
            announcements: Vec::new(),
            grants: Vec::new(),
        }
    }
}
