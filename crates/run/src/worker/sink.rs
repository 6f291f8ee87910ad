//! A consumer's own sink, which ends the consumer when its run has gone or has given it up.

use std::time::Instant;

use fanpipe_core::{Feedback, Halt, Held, Sink, Stage};
use fanpipe_net::Watch;
use fanpipe_protocol::{Capacity, Jobs, News, Room};

use super::link::OpenLink;

pub struct WorkerSink {
    inner: Box<dyn Sink>,
    link: OpenLink,
}

impl WorkerSink {
    pub fn new(inner: Box<dyn Sink>, link: OpenLink) -> Self {
        Self { inner, link }
    }
}

impl Stage for WorkerSink {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        if self.link.has_run_gone() { Err(Halt::ReaderGone) } else { self.inner.advance(now) }
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.inner.watch(watch);
    }

    fn inner_sink(&self) -> Option<&dyn Sink> {
        Some(&*self.inner)
    }

    fn inner_sink_mut(&mut self) -> Option<&mut dyn Sink> {
        Some(&mut *self.inner)
    }
}

impl Sink for WorkerSink {
    fn room(&self) -> Room {
        self.inner.room()
    }

    fn put(&mut self, jobs: Jobs, now: Instant) -> Result<(), Halt> {
        self.inner.put(jobs, now)
    }

    /// Nobody would read the output of the running jobs, so they are killed as this tool exits.
    fn hear(&mut self, news: News, now: Instant) -> Result<(), Halt> {
        if news.closed.is_empty() { self.inner.hear(news, now) } else { Err(Halt::ReaderGone) }
    }

    fn feedback(&mut self) -> Option<Feedback> {
        self.inner.feedback()
    }

    fn offer(&self) -> Capacity {
        self.inner.offer()
    }

    fn held(&self) -> Held {
        self.inner.held()
    }
}
