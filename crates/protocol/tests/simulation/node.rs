//! One process of a simulated pipeline.

use std::time::Instant;

use fanpipe_protocol::Sessions;

use crate::device::Device;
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
            NodePlan::Device { mark } => Self::Device(Device::new(mark, id, now).into()),
            NodePlan::MixedDevice { sender, receivers } => {
                Self::Device(Device::mixed(sender, receivers, id, now).into())
            }
            NodePlan::Worker(plan) => Self::Worker(Worker::new(plan, id, now).into()),
        }
    }

    /// The sessions on its sending or its receiving side, if it has that side.
    pub fn sessions(&mut self, sending: bool) -> Option<&mut Sessions> {
        match (self, sending) {
            (Self::Producer(producer), true) => Some(producer.owner.dispatcher_mut().sessions()),
            (Self::Device(device), true) => Some(device.dispatcher.sessions()),
            (Self::Device(device), false) => Some(device.intake.sessions()),
            (Self::Worker(worker), false) => Some(worker.intake.sessions()),
            _ => None,
        }
    }

    /// Closes its sessions in an orderly way, as a tool does on Ctrl-C.
    pub fn leave(&mut self) {
        match self {
            Self::Producer(producer) => producer.owner.dispatcher_mut().leave(),
            Self::Device(device) => {
                device.intake.leave();
                device.dispatcher.leave();
            }
            Self::Worker(worker) => worker.intake.leave(),
        }
    }

    /// Returns when it wants its next turn.
    pub fn take_turn(&mut self, turn: &mut Turn) -> Instant {
        match self {
            Self::Producer(producer) => producer.take_turn(turn),
            Self::Device(device) => device.take_turn(turn),
            Self::Worker(worker) => worker.take_turn(turn),
        }
    }
}
