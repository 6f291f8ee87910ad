//! `--delay`: simulates work by holding each message for a while.

use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_core::{Feedback, Halt, Queues, Sink, SinkStatus, Slots, Stage};
use fanpipe_net::{Attachment, Wait, Watch};
use fanpipe_protocol::{Capacity, Event, Jobs, Room};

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

#[deny(clippy::missing_trait_methods)]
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

    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        self.inner.transmit(now)
    }

    fn waiting(&self) -> Option<Wait> {
        self.inner.waiting()
    }

    fn attachments(&self) -> Vec<Attachment> {
        self.inner.attachments()
    }

    fn queues(&mut self) -> Option<&mut dyn Queues> {
        self.inner.queues()
    }
}

#[deny(clippy::missing_trait_methods)]
impl Sink for Delay {
    fn room(&self) -> Room {
        self.inner.room().at_most(u64::from(!self.busy))
    }

    fn put(&mut self, job: Jobs, now: Instant) -> Result<(), Halt> {
        self.working = Some((job, now + self.delay));
        self.busy = true;
        Ok(())
    }

    fn handle_event(&mut self, event: Event) -> Result<(), Halt> {
        self.inner.handle_event(event)
    }

    fn poll_feedback(&mut self) -> Option<Feedback> {
        let mut feedback = self.inner.poll_feedback()?;
        if let Feedback::Outcome(outcome) = &mut feedback {
            outcome.detail.duration += self.delay;
            self.busy = false;
        }
        Some(feedback)
    }

    fn capacity(&self) -> Capacity {
        self.inner.capacity().at_most(u64::from(!self.busy))
    }

    fn slots(&self) -> Option<Slots> {
        self.inner.slots()
    }

    fn status(&self) -> SinkStatus {
        self.inner.status()
    }
}
