//! `--decode`: turns each message of a known feed into a line of JSON.

use std::task::Poll;
use std::time::Instant;

use clap::ValueEnum;
use fanpipe_core::{Attachment, End, Feedback, Halt, News, Offer, Sender, Skipped};
use fanpipe_core::{Source, Stage, Wait, Watch};
use fanpipe_message::{BatchBuilder, Jobs, Message, Queue, Room};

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

    fn decode(self, message: Message<'_>) -> String {
        match self {
            Self::Symbol => fanpipe_symbol::decode(&Vec::from_iter(message.frames())).to_string(),
        }
    }
}

pub struct Decoded {
    feed: Feed,
    inner: Box<dyn Source>,
    /// Lines are longer than their messages, so some may have to wait for room.
    lines: Queue,
}

impl Decoded {
    pub fn new(feed: Feed, inner: Box<dyn Source>) -> Self {
        Self { feed, inner, lines: Queue::default() }
    }
}

impl Stage for Decoded {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.inner.advance(now)
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.inner.watch(watch);
    }

    fn waiting(&self) -> Option<Wait> {
        self.inner.waiting()
    }

    fn attachments(&self) -> Vec<Attachment> {
        self.inner.attachments()
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.inner.close(now)
    }
}

impl Source for Decoded {
    fn take(&mut self, room: Room, now: Instant) -> Result<Option<Jobs>, Halt> {
        let room_for_more = if self.lines.is_empty() { room } else { Room::NONE };
        if let Some(jobs) = self.inner.take(room_for_more, now)? {
            let mut lines = BatchBuilder::default();
            jobs.batch.iter().for_each(|message| lines.push([self.feed.decode(message)]));
            self.lines.push(Jobs { batch: lines.finish(), ..jobs });
        }
        Ok(self.lines.take(room))
    }

    fn sender_of(&self, jobs: &Jobs) -> Option<Sender> {
        self.inner.sender_of(jobs)
    }

    fn stop_intake(&mut self) {
        self.inner.stop_intake();
    }

    fn news(&mut self) -> News {
        self.inner.news()
    }

    fn feed_back(&mut self, feedback: Feedback) {
        self.inner.feed_back(feedback);
    }

    fn offer(&mut self, offer: Offer, now: Instant) -> Result<(), Halt> {
        self.inner.offer(if self.lines.is_empty() { offer } else { offer.at_most(0) }, now)
    }

    fn ended(&self) -> Option<End> {
        self.inner.ended()
    }

    fn hands_back(&self) -> bool {
        self.inner.hands_back()
    }

    fn skipped(&self) -> Skipped {
        self.inner.skipped()
    }
}
