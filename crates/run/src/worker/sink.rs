//! A consumer's own sink, which ends the consumer when its run has gone or has given it up.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use fanpipe_core::{Feedback, Halt, Queues, Sink, SinkStatus, Slots, Stage};
use fanpipe_net::{Attachment, Wait, Watch};
use fanpipe_protocol::{Capacity, Event, Jobs, Room};

use super::link::OpenLink;
use crate::files::Channels;

pub struct WorkerSink {
    inner: Box<dyn Sink>,
    link: OpenLink,
    channels: Arc<Channels>,
    /// Set when it is dropped, if a program has ended badly.
    has_bad_end: Rc<Cell<bool>>,
}

impl WorkerSink {
    pub fn new(
        inner: Box<dyn Sink>,
        link: OpenLink,
        channels: Arc<Channels>,
        has_bad_end: Rc<Cell<bool>>,
    ) -> Self {
        Self { inner, link, channels, has_bad_end }
    }
}

impl Drop for WorkerSink {
    fn drop(&mut self) {
        self.has_bad_end.set(self.inner.status().bad_ends > 0);
    }
}

#[deny(clippy::missing_trait_methods)]
impl Stage for WorkerSink {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        if self.link.is_over() { Err(Halt::ReaderGone) } else { self.inner.advance(now) }
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.inner.watch(watch);
    }

    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        self.inner.transmit(now)
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.channels.close();
        if self.link.has_run_gone() { Ok(Poll::Ready(())) } else { self.inner.close(now) }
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
impl Sink for WorkerSink {
    fn room(&self) -> Room {
        self.inner.room()
    }

    fn put(&mut self, jobs: Jobs, now: Instant) -> Result<(), Halt> {
        self.inner.put(jobs, now)
    }

    /// Nobody would read the output of the running jobs, so running commands are killed as this tool
    /// exits. Persistent programs still get their end.
    fn handle_event(&mut self, event: Event) -> Result<(), Halt> {
        match event {
            Event::Transfer(attempt, part) => {
                self.channels.receive(attempt, part);
                return Ok(());
            }
            Event::SenderLeft(_) => self.link.set_over(),
            _ => {}
        }
        self.inner.handle_event(event)
    }

    fn poll_feedback(&mut self) -> Option<Feedback> {
        self.channels.next_to_send().map(Feedback::Transfer).or_else(|| self.inner.poll_feedback())
    }

    fn capacity(&self) -> Capacity {
        self.inner.capacity()
    }

    fn slots(&self) -> Option<Slots> {
        self.inner.slots()
    }

    fn status(&self) -> SinkStatus {
        self.inner.status()
    }
}
