//! The producer's own sink, together with the workers that it deals to.

use std::task::Poll;
use std::time::Instant;

use fanpipe_consumer::Preview;
use fanpipe_core::{Feedback, Halt, Held, Sink, Stage};
use fanpipe_net::Watch;
use fanpipe_protocol::{Jobs, Room};

use crate::pool::Pool;

pub struct RunSink {
    inner: Box<dyn Sink>,
    workers: Pool,
    /// Every row of a table has the same columns, so the first job shows whether the command fits.
    column_check: Option<Preview>,
}

impl RunSink {
    pub fn new(inner: Box<dyn Sink>, workers: Pool, column_check: Option<Preview>) -> Self {
        Self { inner, workers, column_check }
    }
}

impl Stage for RunSink {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.inner.advance(now)?;
        self.workers.check(now)
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.inner.watch(watch);
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.workers.expect_end();
        Ok(if self.inner.close(now)?.is_ready() { self.workers.close(now) } else { Poll::Pending })
    }

    fn inner_sink(&self) -> Option<&dyn Sink> {
        Some(&*self.inner)
    }

    fn inner_sink_mut(&mut self) -> Option<&mut dyn Sink> {
        Some(&mut *self.inner)
    }
}

impl Sink for RunSink {
    fn room(&self) -> Room {
        self.inner.room()
    }

    fn put(&mut self, jobs: Jobs, now: Instant) -> Result<(), Halt> {
        if let Some(preview) = self.column_check.take() {
            preview.check_columns(jobs.batch.first()).map_err(Halt::Refused)?;
        }
        self.inner.put(jobs, now)
    }

    fn feedback(&mut self) -> Option<Feedback> {
        self.inner.feedback()
    }

    /// The jobs at the workers count as this tool's commands, which a first Ctrl-C waits for.
    fn held(&self) -> Held {
        let held = self.inner.held();
        Held { commands: held.dealt, ..held }
    }

    fn begin_shutdown(&mut self) {
        self.inner.stop_dealing();
    }
}
