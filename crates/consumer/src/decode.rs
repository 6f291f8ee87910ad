//! `--decode`: turns each message of a known feed into a line of JSON.

use std::task::Poll;
use std::time::Instant;

use clap::ValueEnum;
use fanpipe_core::{Feedback, Halt, Queues, Source, SourceStatus, Stage};
use fanpipe_net::{Attachment, Wait, Watch};
use fanpipe_protocol::{Batch, BatchBuilder, Capacity, Event, Jobs, Message, Queue, Room};

#[derive(ValueEnum, Clone, Copy, Debug)]
pub enum Feed {
    Symbol,
}

impl Feed {
    /// The prefix that a topic's name stands for.
    pub fn subscription(self, name: &str) -> Result<Vec<u8>, String> {
        match self {
            Self::Symbol => fanpipe_symbol::subscription(name),
        }
    }

    /// One line of JSON for each message.
    fn decode_batch(self, batch: &Batch) -> Batch {
        let mut lines = BatchBuilder::default();
        batch.iter().for_each(|message| lines.push([self.decode(message)]));
        lines.finish()
    }

    fn decode(self, message: Message<'_>) -> String {
        match self {
            Self::Symbol => fanpipe_symbol::decode(&Vec::from_iter(message.frames())).to_string(),
        }
    }
}

/// A source whose messages are decoded.
pub struct Decoding {
    feed: Feed,
    inner: Box<dyn Source>,
    /// Decoding makes messages larger, so some may have to wait for room.
    decoded: Queue,
}

impl Decoding {
    pub fn new(feed: Feed, inner: Box<dyn Source>) -> Self {
        Self { feed, inner, decoded: Queue::default() }
    }
}

#[deny(clippy::missing_trait_methods)]
impl Stage for Decoding {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.inner.advance(now)
    }

    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        self.inner.transmit(now)
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.inner.watch(watch);
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.inner.close(now)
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
impl Source for Decoding {
    fn take(&mut self, room: Room, now: Instant) -> Result<Option<Jobs>, Halt> {
        // The source is asked even when there is no room, so that it stops watching its sockets.
        let room_for_more = if self.decoded.is_empty() { room } else { Room::NONE };
        if let Some(jobs) = self.inner.take(room_for_more, now)? {
            self.decoded.push(Jobs { batch: self.feed.decode_batch(&jobs.batch), ..jobs });
        }
        Ok(self.decoded.take(room))
    }

    fn stop_intake(&mut self) {
        self.inner.stop_intake();
    }

    fn poll_event(&mut self) -> Option<Event> {
        self.inner.poll_event()
    }

    fn handle_feedback(&mut self, feedback: Feedback) {
        self.inner.handle_feedback(feedback);
    }

    fn set_capacity(&mut self, capacity: Capacity) {
        self.inner.set_capacity(if self.decoded.is_empty() {
            capacity
        } else {
            capacity.at_most(0)
        });
    }

    fn status(&self) -> SourceStatus {
        self.inner.status()
    }
}
