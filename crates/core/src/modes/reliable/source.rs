//! The source for reliable mode. It receives jobs, and sends back their outcomes and new credit.

use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_net::{Attachment, Endpoint, Side, Wait, Watch};
use fanpipe_protocol::{Capacity, Intake, Jobs, News, Role, Room};

use super::fallback::TransmitFallback;
use super::hello::hello;
use super::sockets::SessionSockets;
use crate::settings::Settings;
use crate::stage::{End, Feedback, Halt, Source, Stage};

pub struct ReliableSource {
    sockets: SessionSockets,
    intake: Intake,
    until_done: Option<u64>,
    /// The sink's offer in this turn, until it has been sent.
    offer: Option<Capacity>,
    fallback: TransmitFallback,
}

impl ReliableSource {
    pub fn open(
        endpoints: &[Endpoint],
        settings: &Settings,
        until_done: Option<u64>,
        role: Role,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            sockets: SessionSockets::open(endpoints, Side::Input, settings)?,
            intake: Intake::new(hello(role, settings), Instant::now()),
            until_done,
            offer: None,
            fallback: TransmitFallback::default(),
        })
    }

    /// Without an offer it sends nothing, because a report hands back the jobs that have not been
    /// taken, and the tool may still want those.
    fn send_reports(&mut self, now: Instant) -> Result<(), Halt> {
        if let Some(offer) = self.offer.take() {
            self.intake.send_reports(offer);
            self.sockets.transmit(self.intake.sessions(), now)?;
        }
        Ok(())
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

    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        self.fallback.disable();
        self.send_reports(now)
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

    fn feed_back(&mut self, feedback: Feedback) {
        if let Feedback::Outcome(outcome) = feedback {
            self.intake.settle(outcome);
        }
    }

    fn round_trip(&self) -> Duration {
        self.intake.round_trip()
    }

    fn news(&mut self) -> News {
        self.intake.news()
    }

    fn offer(&mut self, offer: Capacity, now: Instant) -> Result<(), Halt> {
        self.offer = Some(offer);
        if self.fallback.is_needed() { self.send_reports(now) } else { Ok(()) }
    }

    fn ended(&self) -> Option<End> {
        let producers = self.intake.producers();
        producers.is_complete(self.until_done?).then(|| match producers.lost() {
            0 => End::Complete,
            _ => End::ProducerLost,
        })
    }

    fn hands_back(&self) -> bool {
        true
    }
}
