//! The reliable sink of a tool that owns nothing. It takes only what a receiver has credit for.

use std::task::Poll;
use std::time::Instant;

use fanpipe_message::{Jobs, Room};
use fanpipe_protocol::{Dispatcher, News, Offer};

use super::outlet::Outlet;
use crate::{Attachment, Feedback, Halt, Held, Sink, Stage, Wait, Watch};

pub struct Relay {
    pub outlet: Outlet,
    pub dispatcher: Dispatcher,
}

impl Stage for Relay {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.outlet.board.receive(self.dispatcher.sessions(), now)?;
        self.dispatcher.advance(now);
        Ok(())
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.outlet.board.watch(watch);
        watch.deadline(self.dispatcher.deadline());
    }

    fn attachments(&self) -> Vec<Attachment> {
        self.outlet.board.attachments()
    }

    fn waiting(&self) -> Option<Wait> {
        self.outlet.waiting(&self.dispatcher, false)
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.outlet.close(&mut self.dispatcher, now)
    }
}

impl Sink for Relay {
    fn room(&self) -> Room {
        self.dispatcher.room()
    }

    fn put(&mut self, jobs: Jobs, _now: Instant) -> Result<(), Halt> {
        self.dispatcher.relay(jobs);
        Ok(())
    }

    fn hear(&mut self, news: News, now: Instant) -> Result<(), Halt> {
        let news = self.outlet.reword(news, &self.dispatcher);
        self.dispatcher.hear(news);
        Ok(self.outlet.board.transmit(self.dispatcher.sessions(), now)?)
    }

    fn feedback(&mut self) -> Option<Feedback> {
        self.dispatcher.next_outcome().map(Feedback::Outcome)
    }

    fn offer(&self) -> Offer {
        self.dispatcher.offer()
    }

    fn held(&self) -> Held {
        let (queued, mark) = (self.dispatcher.held(), self.dispatcher.mark());
        Held { queued, mark, dealt: queued.messages, ..Held::default() }
    }
}
