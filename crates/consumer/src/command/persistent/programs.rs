//! What the persistent programs of one consumer have in common.

use std::collections::HashSet;
use std::sync::Mutex;

use bytes::Bytes;
use fanpipe_os::Command;
use fanpipe_protocol::worker::Slot;

use crate::config::CommandConfig;

pub struct Programs {
    slots: u64,
    pub(super) batch: Option<u64>,
    /// See [`CommandConfig::setup`].
    pub(super) setup: Option<Bytes>,
    /// The slots that should ask their programs for the requests that have not started.
    recalled: Mutex<HashSet<Slot>>,
    /// The slots whose present jobs should end now.
    cancelled: Mutex<HashSet<Slot>>,
}

impl Programs {
    pub fn new(command: &CommandConfig) -> Self {
        Self {
            slots: command.slots.unwrap_or(1),
            batch: command.batch,
            setup: command.setup.clone().map(Bytes::from),
            recalled: Mutex::default(),
            cancelled: Mutex::default(),
        }
    }

    /// Both are always set, as this consumer may itself run inside such a program.
    pub fn set_environment(&self, command: &mut Command) {
        command.env("FANPIPE_SLOTS", self.slots.to_string());
        command.env("FANPIPE_BATCH", self.batch.map(|most| most.to_string()).unwrap_or_default());
    }

    pub fn recall(&self, slot: Slot) {
        self.recalled.lock().expect("no holder panics").insert(slot);
    }

    pub fn cancel(&self, slot: Slot) {
        self.cancelled.lock().expect("no holder panics").insert(slot);
    }

    pub fn is_cancelled(&self, slot: Slot) -> bool {
        self.cancelled.lock().expect("no holder panics").contains(&slot)
    }

    /// The slot gets new jobs, which an earlier recall or cancellation does not concern.
    pub fn forget_requests(&self, slot: Slot) {
        self.take_recall(slot);
        self.cancelled.lock().expect("no holder panics").remove(&slot);
    }

    /// Whether the slot has been recalled since the last call.
    pub fn take_recall(&self, slot: Slot) -> bool {
        self.recalled.lock().expect("no holder panics").remove(&slot)
    }
}
