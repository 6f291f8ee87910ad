//! Notices when an owner's jobs leave about as fast as they can be read.
//!
//! A long queue gains nothing then. Its memory is slow to touch for the first time, and each job has
//! left the processor's cache before its turn comes.

use std::time::{Duration, Instant};

/// Jobs are streaming for as long as this many bytes are dealt in each `PERIOD`.
const LEAST_BYTES: u64 = 1 << 20;
const PERIOD: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct StreamMeter {
    /// How much has been dealt since a time that is less than a period ago.
    dealt: Option<(u64, Instant)>,
    /// It is set while the jobs are streaming.
    pub until: Option<Instant>,
}

impl StreamMeter {
    pub fn record_dealt(&mut self, bytes: u64, now: Instant) {
        let (earlier, since) =
            self.dealt.take().filter(|&(_, since)| now - since < PERIOD).unwrap_or((0, now));
        match earlier + bytes {
            LEAST_BYTES.. => self.until = Some(now + PERIOD),
            dealt => self.dealt = Some((dealt, since)),
        }
    }

    pub fn advance(&mut self, now: Instant) {
        self.until.take_if(|until| now >= *until);
    }
}
