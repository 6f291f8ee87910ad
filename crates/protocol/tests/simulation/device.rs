//! A device that relays: the real `Intake`, joined to the real `Dispatcher`.

use std::time::Instant;

use fanpipe_protocol::{Dispatcher, Event, Intake, Load, ProducerState, Role, Verdict};

use crate::checker::is_within;
use crate::plan::{Bug, ProducerPlan};
use crate::producer::Producer;
use crate::standard::StandardPeers;
use crate::turn::{Turn, hello};

pub struct Device {
    pub intake: Intake,
    pub dispatcher: Dispatcher,
    /// The producer that stands for its standard senders.
    pub standard_sender: Option<Producer>,
    pub standard_receivers: StandardPeers,
}

impl Device {
    pub fn new(mark: Load, id: u64, now: Instant) -> Self {
        Self {
            intake: Intake::new(hello(Role::Device, id), now),
            dispatcher: Dispatcher::new(hello(Role::Sender, id), mark, 0, now),
            standard_sender: None,
            standard_receivers: StandardPeers::default(),
        }
    }

    pub fn mixed(sender: Option<ProducerPlan>, receivers: usize, id: u64, now: Instant) -> Self {
        let mut device = Self::new(Load::UNLIMITED, id, now);
        device.standard_receivers.count = receivers;
        if let Some(plan) = sender {
            let producer = device.standard_sender.insert(Producer::new(plan, !id, now));
            device.intake.sessions().join(producer.owner.dispatcher_mut().sessions(), now);
        }
        device
    }

    pub fn take_turn(&mut self, turn: &mut Turn) -> Instant {
        let Self { intake, dispatcher, standard_sender, standard_receivers } = self;
        if let Some(producer) = standard_sender {
            producer.take_turn(turn);
            intake.sessions().exchange(producer.owner.dispatcher_mut().sessions(), turn.now);
        }
        standard_receivers.advance(dispatcher, turn.now);
        intake.advance(turn.now);
        dispatcher.advance(turn.now);
        while let Some(jobs) = intake.take(dispatcher.room()) {
            dispatcher.relay(jobs);
        }
        while let Some(piece) = dispatcher.next_piece() {
            if turn.bug != Some(Bug::DeviceDropsOutput) {
                intake.send_output(piece);
            }
        }
        while let Some(mut event) = intake.poll_event() {
            if let (Event::Producer(_, state), Some(Bug::DeviceEndsProducersEarly)) =
                (&mut event, turn.bug)
            {
                *state = ProducerState::Ended;
            }
            dispatcher.handle_event(event);
        }
        dispatcher.request_credit();
        let has_room_at = standard_receivers.transmit(dispatcher, turn);
        let hides_losses = turn.bug == Some(Bug::DeviceHidesLostWorkers);
        while let Some(outcome) = dispatcher.next_outcome() {
            if !(hides_losses && outcome.verdict == Verdict::WorkerLost) {
                intake.settle(outcome);
            }
        }
        intake.send_reports(dispatcher.capacity());
        let within_mark = is_within(dispatcher.mark(), dispatcher.held());
        turn.checker.check(within_mark, || "a device is over its mark".into());
        let sender_deadline = standard_sender.as_mut().map(|producer| {
            intake.sessions().exchange(producer.owner.dispatcher_mut().sessions(), turn.now);
            if producer.has_unread() { turn.now } else { producer.owner.deadline() }
        });
        let deadlines = [has_room_at, sender_deadline, Some(dispatcher.deadline())];
        deadlines.into_iter().flatten().fold(intake.deadline(), Instant::min)
    }
}
