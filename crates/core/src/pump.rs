//! One turn: the steps that move jobs from a source to a sink, and their outcomes back.

use std::collections::BTreeSet;
use std::time::Instant;

use fanpipe_protocol::{Jobs, QueueName};

use crate::counts::Counts;
use crate::stage::{Halt, Queues, Sink, Source};

/// After this many batches the caller attends to signals and peers again.
const BATCHES_PER_TURN: usize = 32;

/// Moves jobs from one source to one sink, and counts them.
pub struct Pump {
    pub counts: Counts,
    /// The most jobs to take in all, not counting those that were handed back.
    pub limit: u64,
    /// When a job was last taken, or last had an outcome.
    pub(crate) last_movement: Instant,
    /// The named queues that have more to do at once.
    due: BTreeSet<QueueName>,
}

impl Pump {
    pub fn new(now: Instant) -> Self {
        Self {
            counts: Counts::default(),
            limit: u64::MAX,
            last_movement: now,
            due: BTreeSet::new(),
        }
    }

    /// Makes one turn, and shows `on_take` the jobs that pass. Returns whether another turn would
    /// make progress at once. If not, the caller should sleep on what the two stages watch.
    pub fn turn(
        &mut self,
        source: &mut dyn Source,
        sink: &mut dyn Sink,
        now: Instant,
        mut on_take: impl FnMut(&Jobs),
    ) -> Result<bool, Halt> {
        source.advance(now)?;
        sink.advance(now)?;
        self.serve_named_queues(source, sink, now, &mut on_take)?;
        Ok(self.serve_queue(source, sink, now, on_take)? || !self.due.is_empty())
    }

    fn serve_named_queues(
        &mut self,
        source: &mut dyn Source,
        sink: &mut dyn Sink,
        now: Instant,
        mut on_take: impl FnMut(&Jobs),
    ) -> Result<(), Halt> {
        with_queues(source, sink).for_each(|stage| stage.take_due(now, &mut self.due));
        if self.due.is_empty() {
            return Ok(());
        }
        let mut expired = Vec::new();
        let served = std::mem::take(&mut self.due).into_iter().try_for_each(|queue| {
            with_queues(source, sink).try_for_each(|stage| stage.select(&queue, now))?;
            let has_more = match source.queues() {
                Some(_) => self.serve_queue(source, sink, now, &mut on_take)?,
                // A spool has queues even if its input has none.
                None => sink.transmit(now).map(|()| self.move_feedback(source, sink, now))?,
            };
            let in_use = with_queues(source, sink).map(|stage| !stage.has_expired());
            match (in_use.filter(|&in_use| in_use).count(), has_more) {
                (_, true) => drop(self.due.insert(queue)),
                (0, false) => expired.push(queue),
                _ => {}
            }
            Ok(())
        });
        for stage in with_queues(source, sink) {
            stage.select(&QueueName::DEFAULT, now)?;
            expired.iter().for_each(|queue| stage.forget(queue));
        }
        served
    }

    /// The part of a turn that concerns the selected queue.
    fn serve_queue(
        &mut self,
        source: &mut dyn Source,
        sink: &mut dyn Sink,
        now: Instant,
        on_take: impl FnMut(&Jobs),
    ) -> Result<bool, Halt> {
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

fn with_queues<'a>(
    source: &'a mut dyn Source,
    sink: &'a mut dyn Sink,
) -> impl Iterator<Item = &'a mut dyn Queues> {
    [source.queues(), sink.queues()].into_iter().flatten()
}
