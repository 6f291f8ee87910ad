//! A device that relays: the real `Intake`, joined to the real `Dispatcher`.

use std::time::Instant;

use fanpipe_protocol::{Dispatcher, Event, Intake, Load, ProducerState, Role, Room, Verdict};

use crate::plan::Bug;
use crate::turn::{Turn, hello};

pub struct Device {
    pub intake: Intake,
    pub dispatcher: Dispatcher,
}

impl Device {
    pub fn new(mark: Load, id: u64, now: Instant) -> Self {
        Self {
            intake: Intake::new(hello(Role::Device, id), now),
            dispatcher: Dispatcher::new(hello(Role::Sender, id), mark, 0, now),
        }
    }

    pub fn take_turn(&mut self, turn: &mut Turn) -> Instant {
        let Self { intake, dispatcher } = self;
        intake.advance(turn.now);
        dispatcher.advance(turn.now);
        while let Some(jobs) = intake.take(dispatcher.room()) {
            dispatcher.relay(jobs);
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
        let hides_losses = turn.bug == Some(Bug::DeviceHidesLostWorkers);
        while let Some(outcome) = dispatcher.next_outcome() {
            if !(hides_losses && outcome.verdict == Verdict::WorkerLost) {
                intake.settle(outcome);
            }
        }
        intake.send_reports(dispatcher.capacity());
        let within_mark = Room::under(dispatcher.mark(), Load::ZERO).admits(dispatcher.held());
        turn.checker.check(within_mark, || "a device is over its mark".into());
        intake.deadline().min(dispatcher.deadline())
    }
}
