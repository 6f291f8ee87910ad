//! The reliable sink of a tool that passes on jobs which another tool owns. It has no queue, and
//! accepts only what a receiver has given credit for.

use std::collections::BTreeSet;
use std::task::Poll;
use std::time::Instant;

use fanpipe_net::{Attachment, Wait, Watch};
use fanpipe_protocol::{Capacity, Dispatcher, Event, Jobs, Load, QueueName, Room};

use super::downstream::Downstream;
use crate::config::{Settings, SinkConfig};
use crate::stage::{Feedback, Halt, Queues, Sink, SinkStatus, Stage};

pub struct RelaySink {
    downstream: Downstream<Dispatcher>,
    /// That of the selected queue.
    dispatcher: Dispatcher,
    /// What those of the other queues hold.
    held_elsewhere: Load,
}

impl RelaySink {
    pub fn open(config: &SinkConfig, settings: &Settings) -> anyhow::Result<Self> {
        let (downstream, dispatcher) = Downstream::open(config, settings)?;
        Ok(Self { downstream, dispatcher, held_elsewhere: Load::ZERO })
    }
}

impl Stage for RelaySink {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.downstream.receive(&mut self.dispatcher, now)?;
        self.dispatcher.advance(now);
        Ok(())
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.downstream.watch(watch);
        watch.deadline(self.dispatcher.deadline());
    }

    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        self.dispatcher.request_credit();
        self.downstream.transmit(&mut self.dispatcher, now)
    }

    fn attachments(&self) -> Vec<Attachment> {
        self.downstream.attachments()
    }

    fn waiting(&self) -> Option<Wait> {
        self.downstream.waiting(&self.dispatcher, false)
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        self.downstream.close(&mut self.dispatcher, now)
    }

    fn queues(&mut self) -> Option<&mut dyn Queues> {
        if self.downstream.has_queues() { Some(self) } else { None }
    }
}

impl Queues for RelaySink {
    fn take_due(&mut self, now: Instant, due: &mut BTreeSet<QueueName>) {
        self.downstream.take_due(now, due);
    }

    fn select(&mut self, queue: &QueueName, now: Instant) -> Result<(), Halt> {
        self.held_elsewhere += self.dispatcher.held();
        let deadline = self.dispatcher.deadline();
        self.downstream.select(queue, (&mut self.dispatcher, deadline), |new| new, now);
        self.held_elsewhere -= self.dispatcher.held();
        self.downstream.deliver(&mut self.dispatcher);
        self.dispatcher.advance(now);
        Ok(())
    }

    fn has_expired(&mut self) -> bool {
        self.downstream.has_expired(self.dispatcher.is_idle())
    }

    fn forget(&mut self, queue: &QueueName) {
        self.downstream.forget(queue);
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

    fn handle_event(&mut self, event: Event) -> Result<(), Halt> {
        self.downstream.translate(event).for_each(|event| self.dispatcher.handle_event(event));
        Ok(())
    }

    fn poll_feedback(&mut self) -> Option<Feedback> {
        let piece = self.dispatcher.next_piece().map(Feedback::Output);
        piece
            .or_else(|| self.dispatcher.next_outcome().map(Feedback::Outcome))
            .or_else(|| self.dispatcher.next_completed().map(Feedback::Completed))
    }

    fn capacity(&self) -> Capacity {
        self.dispatcher.capacity()
    }

    fn status(&self) -> SinkStatus {
        let (queued, mark) = (self.dispatcher.held() + self.held_elsewhere, self.dispatcher.mark());
        SinkStatus { queued, mark, dealt: queued.messages, ..SinkStatus::default() }
    }
}
