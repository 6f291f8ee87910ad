//! One process of a simulated pipeline.

use std::time::Instant;

use fanpipe_protocol::{QueueName, Sessions};

use crate::device::{Device, Relay};
use crate::plan::NodePlan;
use crate::producer::Producer;
use crate::turn::Turn;
use crate::worker::Worker;

pub enum Node {
    Producer(Box<Producer>),
    Device(Box<Device>),
    Worker(Box<Worker>),
}

impl Node {
    pub fn start(plan: &NodePlan, id: u64, now: Instant) -> Self {
        match plan.clone() {
            NodePlan::Producer(plan) => Self::Producer(Producer::new(plan, id, now).into()),
            NodePlan::Device { mark } => {
                Self::Device(Device::new(Relay::new(mark, id, now), id, now).into())
            }
            NodePlan::MixedDevice { sender, receivers } => {
                Self::Device(Device::new(Relay::mixed(sender, receivers, id, now), id, now).into())
            }
            NodePlan::Worker(plan) => Self::Worker(Worker::new(plan, id, now).into()),
        }
    }

    /// The sessions on its sending or its receiving side, if it has that side.
    pub fn sessions(&mut self, sending: bool) -> Option<&mut Sessions> {
        match (self, sending) {
            (Self::Producer(producer), true) => Some(producer.switchboard.sessions()),
            (Self::Device(device), true) => Some(device.output.sessions()),
            (Self::Device(device), false) => Some(device.input.sessions()),
            (Self::Worker(worker), false) => Some(worker.switchboard.sessions()),
            _ => None,
        }
    }

    /// Closes its sessions in an orderly way, as a tool does on Ctrl-C.
    pub fn leave(&mut self) {
        match self {
            Self::Producer(producer) => producer.switchboard.leave(),
            Self::Device(device) => device.leave(),
            Self::Worker(worker) => {
                worker.intake.leave();
                worker.switchboard.collect(worker.intake.sessions());
                worker.switchboard.leave();
            }
        }
    }

    /// Returns when it wants its next turn.
    pub fn take_turn(&mut self, turn: &mut Turn) -> Instant {
        match self {
            Self::Producer(it) => {
                it.switchboard.advance(turn.now);
                it.switchboard.deliver(&QueueName::DEFAULT, it.owner.dispatcher_mut().sessions());
                let next = it.take_turn(turn);
                it.switchboard.collect(it.owner.dispatcher_mut().sessions());
                next.min(it.switchboard.deadline())
            }
            Self::Device(device) => device.take_turn(turn),
            Self::Worker(it) => {
                it.switchboard.advance(turn.now);
                it.switchboard.deliver(&QueueName::DEFAULT, it.intake.sessions());
                turn.has_input |= it.intake.deadline() <= turn.now;
                let next = it.take_turn(turn);
                it.switchboard.collect(it.intake.sessions());
                next.min(it.switchboard.deadline())
            }
        }
    }
}
