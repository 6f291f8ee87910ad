//! The producer's own sink, together with the workers that it deals to.

use std::task::Poll;
use std::time::Instant;

use fanpipe_consumer::Preview;
use fanpipe_core::{Feedback, Halt, Queues, Sink, SinkStatus, Slots, Stage};
use fanpipe_net::{Attachment, Wait, Watch};
use fanpipe_protocol::{Capacity, Event, Jobs, Room};

use crate::files::Server;
use crate::pool::Pool;

pub struct RunSink {
    inner: Box<dyn Sink>,
    pool: Pool,
    files: Option<Server>,
    /// Every row of a table has the same columns, so the first job shows whether the command fits.
    column_check: Option<Preview>,
}

impl RunSink {
    pub fn new(
        inner: Box<dyn Sink>,
        pool: Pool,
        files: Option<Server>,
        column_check: Option<Preview>,
    ) -> Self {
        Self { inner, pool, files, column_check }
    }
}

#[deny(clippy::missing_trait_methods)]
impl Stage for RunSink {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.inner.advance(now)?;
        self.pool.check(now)
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.inner.watch(watch);
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.pool.expect_end();
        Ok(if self.inner.close(now)?.is_ready() { self.pool.close(now) } else { Poll::Pending })
    }

    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        while let Some(part) = self.files.as_ref().and_then(Server::next_to_send) {
            self.inner.handle_event(part)?;
        }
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
impl Sink for RunSink {
    fn room(&self) -> Room {
        self.inner.room()
    }

    fn put(&mut self, jobs: Jobs, now: Instant) -> Result<(), Halt> {
        if let Some(preview) = self.column_check.take() {
            preview.check_columns(&jobs).map_err(Halt::Refused)?;
        }
        self.inner.put(jobs, now)
    }

    fn poll_feedback(&mut self) -> Option<Feedback> {
        loop {
            match (self.inner.poll_feedback()?, &mut self.files) {
                (Feedback::Transfer(transfer), Some(files)) => files.receive(transfer),
                (Feedback::Outcome(outcome), Some(files)) => {
                    files.settle(&outcome.jobs);
                    return Some(Feedback::Outcome(outcome));
                }
                (feedback, _) => return Some(feedback),
            }
        }
    }

    fn handle_event(&mut self, event: Event) -> Result<(), Halt> {
        self.inner.handle_event(event)
    }

    fn capacity(&self) -> Capacity {
        self.inner.capacity()
    }

    fn slots(&self) -> Option<Slots> {
        self.inner.slots()
    }

    fn status(&self) -> SinkStatus {
        let status = self.inner.status();
        SinkStatus {
            commands: status.commands + self.pool.finishing(),
            bad_ends: self.pool.bad_ends(),
            ..status
        }
    }
}
