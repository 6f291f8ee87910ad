//! The source for reliable and auto mode. It receives jobs, and sends back their outcomes and new credit.

use std::collections::BTreeSet;
use std::task::Poll;
use std::time::Instant;

use fanpipe_net::{Attachment, Ports, Side, Wait, Watch};
use fanpipe_protocol::{
    Capacity, Event, Hello, Intake, Jobs, Load, QueueName, Room, Shelf, Switchboard,
};

use super::sockets::SessionSockets;
use super::standard_senders::StandardInput;
use crate::config::{Settings, SourceConfig};
use crate::stage::{End, Feedback, Halt, Queues, Source, SourceStatus, Stage};

pub struct ReliableSource {
    sockets: SessionSockets,
    standard: Option<StandardInput>,
    switchboard: Switchboard,
    me: Hello,
    /// That of the selected queue.
    intake: Intake,
    shelf: Shelf<Intake>,
    /// The counts of the producers in all other queues, including those that are forgotten.
    other_producers: [u64; 3],
    until_done: Option<u64>,
    /// The sink's capacity in this turn, until it has been sent.
    capacity: Option<Capacity>,
}

impl ReliableSource {
    pub fn open(config: &SourceConfig, settings: &Settings) -> anyhow::Result<Self> {
        let (sockets, standard) = SessionSockets::open(
            config.mode,
            &config.queues,
            &config.endpoints,
            Side::Input,
            settings,
        )?;
        let (me, now) = (settings.hello(config.role), Instant::now());
        Ok(Self {
            sockets,
            standard: standard
                .map(|ports| StandardInput::new(ports, config, settings))
                .transpose()?,
            switchboard: Switchboard::new(me.clone(), config.queues.clone(), now),
            intake: Intake::new(me.clone(), now),
            me,
            shelf: Shelf::default(),
            other_producers: [0; 3],
            until_done: config.until_done,
            capacity: None,
        })
    }

    fn receive(&mut self, now: Instant) -> Result<(), Halt> {
        self.sockets.receive(self.switchboard.sessions(), now)?;
        self.switchboard.advance(now);
        self.advance_intake(now);
        self.send(now)
    }

    fn advance_intake(&mut self, now: Instant) {
        self.switchboard.deliver(self.shelf.selected(), self.intake.sessions());
        self.intake.advance(now);
    }

    fn send(&mut self, now: Instant) -> Result<(), Halt> {
        self.switchboard.collect(self.intake.sessions());
        Ok(self.sockets.transmit(self.switchboard.sessions(), now)?)
    }

    /// The intake that these jobs came from, which then needs a turn to report on them.
    fn intake_of(&mut self, jobs: &Jobs) -> Option<&mut Intake> {
        let queue = &jobs.place.queue;
        if !self.switchboard.queues().is_empty() || queue == self.shelf.selected() {
            return Some(&mut self.intake);
        }
        let intake = self.shelf.others.get_mut(queue)?;
        self.switchboard.wake(queue, Instant::now());
        Some(intake)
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
        watch.deadline(self.intake.deadline().min(self.switchboard.deadline()));
    }

    /// Without a capacity it sends nothing, because a report hands back the jobs that have not been
    /// taken, and the tool may still want those.
    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        if let Some(capacity) = self.capacity.take() {
            self.intake.send_reports(capacity);
            self.send(now)?;
            if let Some(standard) = &mut self.standard
                && self.shelf.selected().is_default()
            {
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
            for intake in self.shelf.others.values_mut().chain([&mut self.intake]) {
                intake.leave();
                self.switchboard.collect(intake.sessions());
            }
            self.switchboard.leave();
        }
        let saved = match &mut self.standard {
            Some(standard) => standard.close(&mut self.intake, now)?,
            None => Poll::Ready(()),
        };
        self.receive(now)?;
        // The named queues get no more turns, and must not keep waking the loop.
        self.switchboard.take_due(now, &mut BTreeSet::new());
        Ok(if saved.is_ready() {
            self.sockets.has_left(self.switchboard.sessions(), now)
        } else {
            saved
        })
    }

    fn queues(&mut self) -> Option<&mut dyn Queues> {
        if self.switchboard.queues().is_empty() { Some(self) } else { None }
    }
}

impl Queues for ReliableSource {
    fn take_due(&mut self, now: Instant, due: &mut BTreeSet<QueueName>) {
        self.switchboard.take_due(now, due);
    }

    fn select(&mut self, queue: &QueueName, now: Instant) -> Result<(), Halt> {
        self.switchboard.wake(self.shelf.selected(), self.intake.deadline());
        let before = self.intake.producers().counts();
        self.shelf.select(queue, &mut self.intake, || Intake::new(self.me.clone(), now));
        let (others, after) = (self.other_producers, self.intake.producers().counts());
        self.other_producers = std::array::from_fn(|at| others[at] + before[at] - after[at]);
        self.advance_intake(now);
        Ok(())
    }

    fn has_expired(&mut self) -> bool {
        self.switchboard.has_expired(self.shelf.selected(), self.intake.producers().is_complete(0))
    }

    fn forget(&mut self, queue: &QueueName) {
        self.switchboard.forget(queue);
        self.shelf.others.remove(queue);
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
            Feedback::Outcome(outcome) => {
                // A spool may store jobs after their queue has had its turn.
                if let Some(intake) = self.intake_of(&outcome.jobs) {
                    intake.settle(outcome);
                }
            }
            Feedback::Completed(run) => {
                // A spool does not say which queue has asked.
                for intake in self.shelf.others.values_mut().chain([&mut self.intake]) {
                    intake.confirm_completion(run);
                    self.switchboard.collect(intake.sessions());
                }
            }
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
        let own = self.intake.producers().counts();
        let [seen, active, lost] = std::array::from_fn(|at| own[at] + self.other_producers[at]);
        let is_done = self.until_done.is_some_and(|count| seen >= count && active == 0);
        let end = if lost == 0 { End::Complete } else { End::ProducerLost };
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
