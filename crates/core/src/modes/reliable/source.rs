//! The source for reliable mode. It receives jobs, and sends back their outcomes and new credit.

use std::task::Poll;
use std::time::Instant;

use fanpipe_net::{Attachment, Side, Wait, Watch};
use fanpipe_protocol::{Capacity, Event, Intake, Jobs, Room};

use super::sockets::SessionSockets;
use crate::config::{Settings, SourceConfig};
use crate::stage::{End, Feedback, Halt, Source, SourceStatus, Stage};

pub struct ReliableSource {
    sockets: SessionSockets,
    intake: Intake,
    until_done: Option<u64>,
    /// The sink's capacity in this turn, until it has been sent.
    capacity: Option<Capacity>,
}

impl ReliableSource {
    pub fn open(config: &SourceConfig, settings: &Settings) -> anyhow::Result<Self> {
        Ok(Self {
            sockets: SessionSockets::open(&config.endpoints, Side::Input, settings)?,
            intake: Intake::new(settings.hello(config.role), Instant::now()),
            until_done: config.until_done,
            capacity: None,
        })
    }
}

impl Stage for ReliableSource {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.sockets.receive(self.intake.sessions(), now)?;
        self.intake.advance(now);
        Ok(self.sockets.transmit(self.intake.sessions(), now)?)
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.sockets.watch(watch);
        watch.deadline(self.intake.deadline());
    }

    /// Without a capacity it sends nothing, because a report hands back the jobs that have not been
    /// taken, and the tool may still want those.
    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        if let Some(capacity) = self.capacity.take() {
            self.intake.send_reports(capacity);
            self.sockets.transmit(self.intake.sessions(), now)?;
        }
        Ok(())
    }

    fn attachments(&self) -> Vec<Attachment> {
        self.sockets.attachments()
    }

    fn waiting(&self) -> Option<Wait> {
        self.sockets.waiting()
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        if self.sockets.begin_closing(now) {
            self.intake.leave();
        }
        self.advance(now)?;
        Ok(self.sockets.has_left(self.intake.sessions(), now))
    }
}

impl Source for ReliableSource {
    fn take(&mut self, room: Room, _now: Instant) -> Result<Option<Jobs>, Halt> {
        Ok(self.intake.take(room))
    }

    fn handle_feedback(&mut self, feedback: Feedback) {
        if let Feedback::Outcome(outcome) = feedback {
            self.intake.settle(outcome);
        }
    }

    fn poll_event(&mut self) -> Option<Event> {
        self.intake.poll_event()
    }

    fn set_capacity(&mut self, capacity: Capacity) {
        self.capacity = Some(capacity);
    }

    fn status(&self) -> SourceStatus {
        let producers = self.intake.producers();
        let is_done = self.until_done.is_some_and(|count| producers.is_complete(count));
        let end = if producers.lost() == 0 { End::Complete } else { End::ProducerLost };
        SourceStatus { end: is_done.then_some(end), hands_back: true, ..SourceStatus::default() }
    }
}
