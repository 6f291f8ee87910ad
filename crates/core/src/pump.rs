//! One turn: the steps that move jobs from a source to a sink, and their outcomes back.

use std::time::Instant;

use fanpipe_protocol::Jobs;

use crate::counts::Counts;
use crate::stage::{Halt, Sink, Source};

/// After this many batches the caller attends to signals and peers again.
const BATCHES_PER_TURN: usize = 32;

/// Moves jobs from one source to one sink, and counts them.
pub struct Pump {
    pub counts: Counts,
    /// The most jobs to take in all, not counting those that were handed back.
    pub limit: u64,
    /// When a job was last taken, or last had an outcome.
    pub(crate) last_movement: Instant,
}

impl Pump {
    pub fn new(now: Instant) -> Self {
        Self { counts: Counts::default(), limit: u64::MAX, last_movement: now }
    }

    /// Makes one turn, and shows `on_take` the jobs that pass. Returns whether another turn would
    /// make progress at once. If not, the caller should sleep on what the two stages watch.
    pub fn turn(
        &mut self,
        source: &mut dyn Source,
        sink: &mut dyn Sink,
        now: Instant,
        on_take: impl FnMut(&Jobs),
    ) -> Result<bool, Halt> {
        source.advance(now)?;
        sink.advance(now)?;

        let took_all = self.move_jobs(source, sink, now, on_take)?;
        // Events follow the jobs, so that a producer's end never overtakes its last ones.
        while let Some(event) = source.poll_event() {
            sink.handle_event(event)?;
        }
        sink.transmit(now)?;

        let made_room = self.move_feedback(source, sink, now);
        if took_all {
            source.set_capacity(sink.capacity().at_most(self.still_wanted(sink)));
        }
        source.transmit(now)?;
        Ok(!took_all || made_room)
    }

    /// Whether no more jobs will be taken in.
    pub(crate) fn intake_is_over(&self, source: &dyn Source, sink: &dyn Sink) -> bool {
        self.still_wanted(sink) == 0 || source.status().end.is_some()
    }

    fn still_wanted(&self, sink: &dyn Sink) -> u64 {
        match sink.status().has_stopped {
            true => 0,
            false => self.limit.saturating_sub(self.counts.taken - self.counts.returned),
        }
    }

    /// Returns whether it has moved all that it can.
    fn move_jobs(
        &mut self,
        source: &mut dyn Source,
        sink: &mut dyn Sink,
        now: Instant,
        mut on_take: impl FnMut(&Jobs),
    ) -> Result<bool, Halt> {
        for _ in 0..BATCHES_PER_TURN {
            self.move_feedback(source, sink, now);
            let wanted = self.still_wanted(sink);
            if wanted == 0 {
                source.stop_intake();
                return Ok(true);
            }
            let Some(jobs) = source.take(sink.room().at_most(wanted), now)? else {
                return Ok(true);
            };
            on_take(&jobs);
            self.counts.taken += jobs.len();
            self.last_movement = now;
            sink.put(jobs, now)?;
        }
        Ok(false)
    }

    /// Gives the sink's feedback to the source, and returns whether there was any.
    pub(crate) fn move_feedback(
        &mut self,
        source: &mut dyn Source,
        sink: &mut dyn Sink,
        now: Instant,
    ) -> bool {
        let mut any = false;
        while let Some(feedback) = sink.poll_feedback() {
            if self.counts.record(&feedback) {
                self.last_movement = now;
            }
            source.handle_feedback(feedback);
            any = true;
        }
        any
    }
}
