//! A device that relays: the real `Intake`, joined to the real `Dispatcher`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use fanpipe_protocol::{
    Dispatcher, Event, Intake, Load, ProducerState, QueueName, Role, Switchboard, Verdict,
};

use crate::checker::is_within;
use crate::plan::{Bug, ProducerPlan};
use crate::producer::Producer;
use crate::standard::StandardPeers;
use crate::turn::{Turn, hello};

pub struct Device {
    pub input: Switchboard,
    pub output: Switchboard,
    pub default: Relay,
    pub named: BTreeMap<QueueName, Relay>,
    /// How many turns the named queues have had.
    pub named_turns: u64,
    id: u64,
}

impl Device {
    pub fn new(default: Relay, id: u64, now: Instant) -> Self {
        let [input, output] = [Role::Device, Role::Sender]
            .map(|role| Switchboard::new(hello(role, id), Vec::new(), now));
        Self { input, output, default, named: BTreeMap::new(), named_turns: 0, id }
    }

    pub fn leave(&mut self) {
        for relay in self.named.values_mut().chain([&mut self.default]) {
            relay.intake.leave();
            self.input.collect(relay.intake.sessions());
        }
        self.input.leave();
        self.output.leave();
    }

    pub fn take_turn(&mut self, turn: &mut Turn) -> Instant {
        let Self { input, output, default, named, named_turns, id } = self;
        let mut due = BTreeSet::new();
        for side in [&mut *input, &mut *output] {
            side.advance(turn.now);
            side.take_due(turn.now, &mut due);
        }
        for queue in due {
            *named_turns += 1;
            let new = || Relay::new(default.dispatcher.mark(), *id, turn.now);
            let relay = named.entry(queue.clone()).or_insert_with(new);
            let next = relay.serve(&queue, [input, output], turn);
            output.wake(&queue, next);
            if input.has_expired(&queue, relay.intake.producers().is_complete(0))
                & output.has_expired(&queue, relay.dispatcher.is_idle())
            {
                input.forget(&queue);
                output.forget(&queue);
                named.remove(&queue);
            }
        }
        let next = default.serve(&QueueName::DEFAULT, [input, output], turn);
        next.min(input.deadline()).min(output.deadline())
    }
}

/// One queue of a device.
pub struct Relay {
    pub intake: Intake,
    pub dispatcher: Dispatcher,
    /// The producer that stands for its standard senders.
    pub standard_sender: Option<Producer>,
    pub standard_receivers: StandardPeers,
}

impl Relay {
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

    fn serve(
        &mut self,
        queue: &QueueName,
        [input, output]: [&mut Switchboard; 2],
        turn: &mut Turn,
    ) -> Instant {
        input.deliver(queue, self.intake.sessions());
        output.deliver(queue, self.dispatcher.sessions());
        let next = self.take_turn(turn);
        input.collect(self.intake.sessions());
        output.collect(self.dispatcher.sessions());
        next
    }

    fn take_turn(&mut self, turn: &mut Turn) -> Instant {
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
        turn.checker.check(dispatcher.is_consistent(), || "a device's index is wrong".into());
        let sender_deadline = standard_sender.as_mut().map(|producer| {
            intake.sessions().exchange(producer.owner.dispatcher_mut().sessions(), turn.now);
            if producer.has_unread() { turn.now } else { producer.owner.deadline() }
        });
        let deadlines = [has_room_at, sender_deadline, Some(dispatcher.deadline())];
        deadlines.into_iter().flatten().fold(intake.deadline(), Instant::min)
    }
}
