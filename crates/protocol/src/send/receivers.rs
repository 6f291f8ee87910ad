//! All of a sender's receivers, and whose turn it is.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Instant;

use super::index::{Group, Index};
use super::receiver::{Demand, Kind, Receiver};
use crate::packet::MOST_LISTED_WORKERS;
use crate::{Jobs, LinkId, Load, Workers};

/// A receiver changes only through `update`, which keeps the index true.
#[derive(Default)]
pub(super) struct Receivers {
    by_link: BTreeMap<LinkId, Receiver>,
    index: Index,
    pub last_served: LinkId,
}

impl Receivers {
    pub fn insert(&mut self, link: LinkId, receiver: Receiver) {
        self.remove(link);
        self.index.add(link, &receiver);
        self.by_link.insert(link, receiver);
    }

    pub fn remove(&mut self, link: LinkId) -> Option<Receiver> {
        self.by_link.remove(&link).inspect(|receiver| self.index.remove(link, receiver))
    }

    /// Returns `None` if there is no receiver on this link.
    pub fn update<T>(
        &mut self,
        link: LinkId,
        change: impl FnOnce(&mut Receiver) -> T,
    ) -> Option<T> {
        let receiver = self.by_link.get_mut(&link)?;
        self.index.remove(link, receiver);
        let result = change(receiver);
        self.index.add(link, receiver);
        Some(result)
    }

    pub fn index_matches_recount(&self) -> bool {
        let mut recount = Index::default();
        self.all().for_each(|(link, receiver)| recount.add(link, receiver));
        recount == self.index
    }

    pub fn get(&self, link: LinkId) -> Option<&Receiver> {
        self.by_link.get(&link)
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = (LinkId, &Receiver)> {
        self.by_link.iter().map(|(&link, receiver)| (link, receiver))
    }

    /// Those that may be sent a job now, starting with the one whose turn it is.
    pub fn free(&self) -> impl Iterator<Item = (LinkId, &Receiver)> {
        let later = self.index.free.range((Bound::Excluded(self.last_served), Bound::Unbounded));
        let in_turn = later.chain(self.index.free.range(..=self.last_served));
        in_turn.map(|link| (*link, &self.by_link[link]))
    }

    pub fn are_all_free(&self) -> bool {
        self.index.free.len() == self.by_link.len()
    }

    /// How many free receivers have a worker for these jobs.
    pub fn count_free_for(&self, jobs: &Jobs) -> u64 {
        self.groups(|kind| kind.has_worker_for(jobs)).map(|group| group.free).sum()
    }

    /// Whether there is a receiver of such a kind.
    pub fn any(&self, is_wanted: impl Fn(Kind) -> bool) -> bool {
        self.groups(is_wanted).next().is_some()
    }

    /// The credit of the free receivers of such kinds.
    pub fn credit(&self, is_wanted: impl Fn(Kind) -> bool) -> Load {
        self.groups(is_wanted).fold(Load::ZERO, |sum, group| sum + group.credit())
    }

    fn groups(&self, is_wanted: impl Fn(Kind) -> bool) -> impl Iterator<Item = &Group> {
        self.index.groups.iter().filter(move |&(&kind, _)| is_wanted(kind)).map(|(_, group)| group)
    }

    /// Whether a relay can promise to take blocks.
    pub fn take_blocks(&self) -> bool {
        self.any(self.for_blocks())
    }

    /// The credit for blocks, if some workers take them and others do not.
    pub fn block_credit(&self) -> Option<Load> {
        let is_mixed =
            self.any(|kind| kind.has_workers() && !kind.takes_blocks) && self.take_blocks();
        is_mixed.then(|| self.credit(self.for_blocks()))
    }

    /// A block may need an outcome, so beside a worker that confirms jobs, a standard receiver does
    /// not count.
    fn for_blocks(&self) -> impl Fn(Kind) -> bool {
        let any_confirms = self.any(|kind| kind.can_confirm);
        move |kind| kind.takes_blocks && kind.has_workers() && kind.can_confirm == any_confirms
    }

    /// The weight of the blocks that they hold.
    pub fn block_bytes(&self) -> u64 {
        self.index.block_bytes
    }

    /// The workers behind all of them.
    pub fn workers(&self) -> Workers {
        let mut all = self.by_link.values().flat_map(|receiver| &receiver.workers.ids);
        let mut ids = Vec::new();
        while ids.len() < MOST_LISTED_WORKERS
            && let Some(&id) = all.find(|id| !ids.contains(*id))
        {
            ids.push(id);
        }
        Workers {
            ids,
            hands_off: self.any(|kind| kind.hands_off),
            takes_runs: self.any(|kind| kind.takes_runs),
        }
    }

    /// The next receiver that must be sent a `WANT`, and what that says. It then counts as told.
    pub fn next_want(&mut self, demand: Demand) -> Option<(LinkId, bool)> {
        let link = *self.index.misinformed[demand as usize].first()?;
        self.update(link, |receiver| {
            let want = receiver.is_wanted(demand);
            receiver.expects_backlog = Some(want);
            (link, want)
        })
    }

    /// Stops giving new jobs to this worker. Only one drains at a time, so that the others work on.
    pub fn drain(&mut self, link: LinkId) {
        if self.index.draining.is_none() {
            self.update(link, |receiver| receiver.is_draining = true);
        }
    }

    pub fn end_draining(&mut self) {
        if let Some(link) = self.index.draining {
            self.update(link, |receiver| receiver.is_draining = false);
        }
    }

    /// If every worker is failing, the jobs are the likely cause, so no worker backs off.
    pub fn end_backoffs(&mut self, now: Instant) {
        let any_healthy = self.any(|kind| kind.is_healthy && kind.has_workers());
        while let Some(&(until, link)) = self.index.backoffs.first()
            && (until <= now || !any_healthy)
        {
            self.update(link, |receiver| receiver.health.end_backoff());
        }
    }

    pub fn next_backoff_end(&self) -> Option<Instant> {
        self.index.backoffs.first().map(|&(until, _)| until)
    }
}
