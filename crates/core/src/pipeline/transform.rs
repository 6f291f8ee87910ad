//! Rewrites messages on their way from the source to the sink.

use std::time::Instant;

use fanpipe_protocol::{Batch, Jobs, Queue, Room};

use crate::stage::{Halt, Source};

/// Rewrites a batch. It must return one message for each that it is given, in the same order,
/// because outcomes are matched to jobs by their position.
pub type Transform = Box<dyn Fn(&Batch) -> Batch>;

/// Applies a transform to what a source yields.
pub struct Transformer {
    transform: Transform,
    /// A transform may make messages larger, so some of its output may have to wait for room.
    output: Queue,
}

impl Transformer {
    pub fn new(transform: Transform) -> Self {
        Self { transform, output: Queue::default() }
    }

    /// Whether transformed jobs are waiting for room in the sink.
    pub fn has_output(&self) -> bool {
        !self.output.is_empty()
    }

    /// Returns the next transformed jobs, but no more than fit in `room`.
    pub fn take(
        &mut self,
        source: &mut dyn Source,
        room: Room,
        now: Instant,
    ) -> Result<Option<Jobs>, Halt> {
        // The source is asked even when there is no room, so that it stops watching its sockets.
        let room_for_more = if self.has_output() { Room::NONE } else { room };
        if let Some(jobs) = source.take(room_for_more, now)? {
            self.output.push(Jobs { batch: (self.transform)(&jobs.batch), ..jobs });
        }
        Ok(self.output.take(room))
    }
}
