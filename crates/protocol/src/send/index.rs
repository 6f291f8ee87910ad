//! Sums and sets over all of a sender's receivers, so that a turn need not visit each of them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::receiver::{Demand, Kind, Receiver};
use crate::{LinkId, Load};

/// A receiver must be removed in the same state in which it was added.
#[derive(Default, PartialEq)]
pub(super) struct Index {
    /// There are few kinds, however many receivers there are.
    pub groups: BTreeMap<Kind, Group>,
    pub free: BTreeSet<LinkId>,
    pub draining: Option<LinkId>,
    /// By the time at which each ends.
    pub backoffs: BTreeSet<(Instant, LinkId)>,
    /// For each demand, the receivers that would have to be sent a `WANT`.
    pub misinformed: [BTreeSet<LinkId>; Demand::ALL.len()],
    /// The weight of the blocks that they hold.
    pub block_bytes: u64,
}

/// The receivers of one kind.
#[derive(Default, PartialEq)]
pub(super) struct Group {
    members: u64,
    pub free: u64,
    /// The credit of the free ones. A receiver may grant any `u64`, and a sum that had saturated
    /// could not be taken apart again.
    messages: u128,
    bytes: u128,
}

impl Group {
    pub fn credit(&self) -> Load {
        let narrow = |sum: u128| u64::try_from(sum).unwrap_or(u64::MAX);
        Load::new(narrow(self.messages), narrow(self.bytes))
    }
}

impl Index {
    pub fn add(&mut self, link: LinkId, receiver: &Receiver) {
        let group = self.groups.entry(receiver.kind()).or_default();
        group.members += 1;
        if receiver.is_free() {
            let credit = receiver.credit.available();
            group.free += 1;
            group.messages += u128::from(credit.messages);
            group.bytes += u128::from(credit.bytes);
            self.free.insert(link);
        }
        if receiver.is_draining {
            self.draining = Some(link);
        }
        if let Some(until) = receiver.health.backoff_until() {
            self.backoffs.insert((until, link));
        }
        for demand in receiver.misinformed_under() {
            self.misinformed[demand as usize].insert(link);
        }
        self.block_bytes += receiver.in_flight.block_bytes();
    }

    pub fn remove(&mut self, link: LinkId, receiver: &Receiver) {
        let kind = receiver.kind();
        let group = self.groups.entry(kind).or_default();
        group.members -= 1;
        if self.free.remove(&link) {
            let credit = receiver.credit.available();
            group.free -= 1;
            group.messages -= u128::from(credit.messages);
            group.bytes -= u128::from(credit.bytes);
        }
        if group.members == 0 {
            self.groups.remove(&kind);
        }
        if receiver.is_draining {
            self.draining = None;
        }
        if let Some(until) = receiver.health.backoff_until() {
            self.backoffs.remove(&(until, link));
        }
        for demand in receiver.misinformed_under() {
            self.misinformed[demand as usize].remove(&link);
        }
        self.block_bytes -= receiver.in_flight.block_bytes();
    }
}
