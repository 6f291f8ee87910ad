//! `--delay`: simulates work by holding each message for a while.

use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_core::{Feedback, Halt, Held, Sink, Stage};
use fanpipe_net::Watch;
use fanpipe_protocol::{Capacity, Jobs, Room};

/// Holds one message at a time, then passes it to the real sink.
pub struct Delay {
    delay: Duration,
    inner: Box<dyn Sink>,
    working: Option<(Jobs, Instant)>,
    /// True from taking a message until the real sink has returned its outcome.
    busy: bool,
}

impl Delay {
    pub fn new(delay: Duration, inner: Box<dyn Sink>) -> Self {
        Self { delay, inner, working: None, busy: false }
    }
}

impl Stage for Delay {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.inner.advance(now)?;
        match self.working.take_if(|(_, due)| now >= *due) {
            Some((job, _)) => self.inner.put(job, now),
            None => Ok(()),
        }
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.inner.watch(watch);
        if let Some((_, due)) = self.working {
            watch.deadline(due);
        }
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.working = None;
        self.inner.close(now)
    }

    fn inner_sink(&self) -> Option<&dyn Sink> {
        Some(&*self.inner)
    }

    fn inner_sink_mut(&mut self) -> Option<&mut dyn Sink> {
        Some(&mut *self.inner)
    }
}

impl Sink for Delay {
    fn room(&self) -> Room {
        self.inner.room().at_most(u64::from(!self.busy))
    }

    fn put(&mut self, job: Jobs, now: Instant) -> Result<(), Halt> {
        self.working = Some((job, now + self.delay));
        self.busy = true;
        Ok(())
    }

    fn feedback(&mut self) -> Option<Feedback> {
        let mut feedback = self.inner.feedback()?;
        if let Feedback::Outcome(outcome) = &mut feedback {
            outcome.detail.duration += self.delay;
            self.busy = false;
        }
        Some(feedback)
    }

    fn offer(&self) -> Capacity {
        self.inner.offer().at_most(u64::from(!self.busy))
    }

    fn held(&self) -> Held {
        self.inner.held()
    }
}
