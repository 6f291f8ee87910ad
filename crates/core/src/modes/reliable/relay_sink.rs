//! The reliable sink of a tool that passes on jobs which another tool owns. It has no queue, and
//! accepts only what a receiver has given credit for.

use std::task::Poll;
use std::time::Instant;

use fanpipe_net::{Attachment, Wait, Watch};
use fanpipe_protocol::{Capacity, Dispatcher, Jobs, News, Room};

use super::downstream::Downstream;
use super::fallback::TransmitFallback;
use crate::stage::{Feedback, Halt, Held, Sink, Stage};

pub struct RelaySink {
    downstream: Downstream,
    dispatcher: Dispatcher,
    fallback: TransmitFallback,
}

impl RelaySink {
    pub fn new(downstream: Downstream, dispatcher: Dispatcher) -> Self {
        Self { downstream, dispatcher, fallback: TransmitFallback::default() }
    }

    fn send_jobs(&mut self, now: Instant) -> Result<(), Halt> {
        self.dispatcher.request_credit();
        Ok(self.downstream.sockets.transmit(self.dispatcher.sessions(), now)?)
    }
}

impl Stage for RelaySink {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.downstream.sockets.receive(self.dispatcher.sessions(), now)?;
        self.dispatcher.advance(now);
        Ok(())
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.downstream.sockets.watch(watch);
        watch.deadline(self.dispatcher.deadline());
    }

    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        self.fallback.disable();
        self.send_jobs(now)
    }

    fn attachments(&self) -> Vec<Attachment> {
        self.downstream.sockets.attachments()
    }

    fn waiting(&self) -> Option<Wait> {
        self.downstream.waiting(&self.dispatcher, false)
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.downstream.close(&mut self.dispatcher, now)
    }
}

impl Sink for RelaySink {
    fn room(&self) -> Room {
        self.dispatcher.room()
    }

    fn put(&mut self, jobs: Jobs, _now: Instant) -> Result<(), Halt> {
        self.dispatcher.relay(jobs);
        Ok(())
    }

    fn hear(&mut self, news: News, now: Instant) -> Result<(), Halt> {
        let news = self.downstream.outgoing_news(news, &self.dispatcher);
        self.dispatcher.handle_news(news);
        if self.fallback.is_needed() { self.send_jobs(now) } else { Ok(()) }
    }

    fn feedback(&mut self) -> Option<Feedback> {
        self.dispatcher.next_outcome().map(Feedback::Outcome)
    }

    fn offer(&self) -> Capacity {
        self.dispatcher.offer()
    }

    fn held(&self) -> Held {
        let (queued, mark) = (self.dispatcher.held(), self.dispatcher.mark());
        Held { queued, mark, dealt: queued.messages, ..Held::default() }
    }
}
