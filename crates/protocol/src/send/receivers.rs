//! All of a sender's receivers, and whose turn it is.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::Load;

use super::receiver::Receiver;
use crate::packet::MOST_LISTED_WORKERS;
use crate::sessions::round_robin;
use crate::{LinkId, Workers};

#[derive(Default)]
pub(super) struct Receivers {
    pub by_link: BTreeMap<LinkId, Receiver>,
    pub last_served: LinkId,
}

impl Receivers {
    pub fn all(&self) -> impl Iterator<Item = &Receiver> {
        self.by_link.values()
    }

    /// Those that may be sent a job now, starting with the one whose turn it is.
    pub fn free(&self) -> impl Iterator<Item = (LinkId, &Receiver)> {
        round_robin(&self.by_link, self.last_served).filter(|(_, receiver)| receiver.is_free())
    }

    /// Stops giving new jobs to this worker. Only one drains at a time, so that the others work on.
    pub fn drain(&mut self, link: LinkId) {
        if !self.all().any(|receiver| receiver.is_draining) {
            self.by_link.entry(link).and_modify(|receiver| receiver.is_draining = true);
        }
    }

    pub fn end_draining(&mut self) {
        self.by_link.values_mut().for_each(|receiver| receiver.is_draining = false);
    }

    pub fn total_credit(&self) -> Load {
        self.free().fold(Load::ZERO, |sum, (_, receiver)| sum + receiver.credit.available())
    }

    /// The credit of those that can tell how a job ends.
    pub fn confirmed_credit(&self) -> Load {
        let confirming = self.free().filter(|(_, receiver)| receiver.workers.can_confirm());
        confirming.fold(Load::ZERO, |sum, (_, receiver)| sum + receiver.credit.available())
    }

    /// Those that a relay can promise blocks for. A block may need an outcome, so beside a worker
    /// that confirms jobs, a standard receiver does not count.
    pub fn for_blocks(&self) -> impl Iterator<Item = &Receiver> {
        let any_confirms = self.all().any(|receiver| receiver.workers.can_confirm());
        self.all().filter(move |it| {
            it.takes_blocks() && it.has_workers() && it.workers.can_confirm() == any_confirms
        })
    }

    /// The credit for blocks, if some workers take them and others do not.
    pub fn block_credit(&self) -> Option<Load> {
        let is_mixed = self.all().any(|it| it.has_workers() && !it.takes_blocks())
            && self.for_blocks().next().is_some();
        is_mixed.then(|| {
            let free = self.for_blocks().filter(|receiver| receiver.is_free());
            free.fold(Load::ZERO, |sum, receiver| sum + receiver.credit.available())
        })
    }

    /// The workers behind all of them.
    pub fn workers(&self) -> Workers {
        let mut ids = Vec::new();
        for &id in self.all().flat_map(|receiver| &receiver.workers.ids) {
            if ids.len() < MOST_LISTED_WORKERS && !ids.contains(&id) {
                ids.push(id);
            }
        }
        Workers {
            ids,
            hands_off: self.all().any(|receiver| receiver.workers.hands_off),
            takes_runs: self.all().any(|receiver| receiver.workers.takes_runs),
        }
    }

    /// If every worker is failing, the jobs are the likely cause, so no worker backs off.
    pub fn end_backoffs(&mut self, now: Instant) {
        let any_healthy =
            self.all().any(|receiver| receiver.health.is_healthy() && receiver.has_workers());
        for Receiver { health, .. } in self.by_link.values_mut() {
            if health.backoff_until().is_some_and(|until| until <= now || !any_healthy) {
                health.end_backoff();
            }
        }
    }

    pub fn next_backoff_end(&self) -> Option<Instant> {
        self.all().filter_map(|receiver| receiver.health.backoff_until()).min()
    }
}
