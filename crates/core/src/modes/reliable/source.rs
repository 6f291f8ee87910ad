//! The source for reliable and auto mode. It receives jobs, and sends back their outcomes and new credit.

use std::task::Poll;
use std::time::Instant;

use fanpipe_net::{Attachment, Ports, Side, Wait, Watch};
use fanpipe_protocol::{Capacity, Event, Intake, Jobs, Load, Room};

use super::sockets::SessionSockets;
use super::standard_senders::StandardInput;
use crate::config::{Settings, SourceConfig};
use crate::stage::{End, Feedback, Halt, Source, SourceStatus, Stage};

pub struct ReliableSource {
    sockets: SessionSockets,
    standard: Option<StandardInput>,
    intake: Intake,
    until_done: Option<u64>,
    /// The sink's capacity in this turn, until it has been sent.
    capacity: Option<Capacity>,
}

impl ReliableSource {
    pub fn open(config: &SourceConfig, settings: &Settings) -> anyhow::Result<Self> {
        let (sockets, standard) =
            SessionSockets::open(config.mode, &config.endpoints, Side::Input, settings)?;
        Ok(Self {
            sockets,
            standard: standard
                .map(|ports| StandardInput::new(ports, config, settings))
                .transpose()?,
            intake: Intake::new(settings.hello(config.role), Instant::now()),
            until_done: config.until_done,
            capacity: None,
        })
    }

    fn receive(&mut self, now: Instant) -> Result<(), Halt> {
        self.sockets.receive(self.intake.sessions(), now)?;
        self.intake.advance(now);
        Ok(self.sockets.transmit(self.intake.sessions(), now)?)
    }

    fn standard_ports(&self) -> Option<&Ports> {
        self.standard.as_ref().map(|standard| &standard.source.ports)
    }
}

impl Stage for ReliableSource {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.standard
            .iter_mut()
            .try_for_each(|standard| standard.advance(&mut self.intake, now))?;
        self.receive(now)
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.sockets.watch(watch);
        self.standard.iter().for_each(|standard| standard.watch(watch));
        watch.deadline(self.intake.deadline());
    }

    /// Without a capacity it sends nothing, because a report hands back the jobs that have not been
    /// taken, and the tool may still want those.
    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        if let Some(capacity) = self.capacity.take() {
            self.intake.send_reports(capacity);
            self.sockets.transmit(self.intake.sessions(), now)?;
            if let Some(standard) = &mut self.standard {
                standard.settle(&mut self.intake, now)?;
                self.intake.advance(now);
            }
        }
        Ok(())
    }

    fn attachments(&self) -> Vec<Attachment> {
        self.sockets.attachments(self.standard_ports())
    }

    fn waiting(&self) -> Option<Wait> {
        self.standard
            .as_ref()
            .and_then(StandardInput::waiting)
            .or_else(|| self.sockets.waiting(self.standard_ports()))
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        if self.sockets.begin_closing(now) {
            self.intake.leave();
        }
        let saved = match &mut self.standard {
            Some(standard) => standard.close(&mut self.intake, now)?,
            None => Poll::Ready(()),
        };
        self.receive(now)?;
        Ok(if saved.is_ready() {
            self.sockets.has_left(self.intake.sessions(), now)
        } else {
            saved
        })
    }
}

impl Source for ReliableSource {
    fn take(&mut self, room: Room, _now: Instant) -> Result<Option<Jobs>, Halt> {
        let jobs = self.intake.take(room);
        if let (Some(standard), Some(jobs)) = (&mut self.standard, &jobs) {
            standard.note_taken(jobs);
        }
        Ok(jobs)
    }

    fn stop_intake(&mut self) {
        self.standard.iter_mut().for_each(StandardInput::stop_intake);
    }

    fn handle_feedback(&mut self, feedback: Feedback) {
        match feedback {
            Feedback::Outcome(outcome) => self.intake.settle(outcome),
            Feedback::Completed(run) => self.intake.confirm_completion(run),
            Feedback::Output(piece) => self.intake.send_output(piece),
            Feedback::Transfer(transfer) => self.intake.send_transfer(transfer),
            _ => {}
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
        let standard = self.standard.as_ref();
        SourceStatus {
            end: is_done.then_some(end),
            hands_back: true,
            queued: standard.map_or(Load::ZERO, StandardInput::queued),
            skipped: standard.map(StandardInput::skipped).unwrap_or_default(),
            ..SourceStatus::default()
        }
    }
}

/// This comes after the tool's closing line, and also after a second signal or an error.
impl Drop for ReliableSource {
    fn drop(&mut self) {
        if let Some(standard) = &mut self.standard {
            self.intake.leave();
            standard.abort(&mut self.intake, Instant::now());
        }
    }
}
