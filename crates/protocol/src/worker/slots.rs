//! Which slots are in use, and what has become of their jobs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use super::{Finished, Slot};
use crate::Jobs;

struct Busy {
    /// The connection that the job came from.
    lane: u64,
    run: u64,
    was_killed: bool,
    /// When to ask for the unstarted jobs of its stream.
    recall_at: Option<Instant>,
    was_recalled: bool,
}

#[derive(Default)]
pub(super) struct Slots {
    /// A slot stays here until its job's outcome has been collected.
    busy: BTreeMap<Slot, Busy>,
    /// Slots that have been used before and are free.
    idle: BTreeSet<Slot>,
    /// Slots whose programs are not ready for a job.
    loading: BTreeSet<Slot>,
    /// The slots after this one have never been used.
    highest: Slot,
    /// Jobs that have ended since `collect`, each with its slot unless that has moved on.
    uncollected: Vec<(Option<Slot>, Finished)>,
    /// Jobs that have ended, and that count as running until the given time.
    held: VecDeque<(Instant, Slot, Finished)>,
}

impl Slots {
    pub fn in_use(&self) -> u64 {
        self.busy.len() as u64
    }

    /// How many of `total` slots could start a job.
    pub fn free(&self, total: u64) -> u64 {
        self.idle.len() as u64 + (total - self.highest)
    }

    /// How many of `total` slots run a job or could start one.
    pub fn ready(&self, total: u64) -> u64 {
        total - self.loading.len() as u64
    }

    pub fn take_free(&mut self) -> Slot {
        self.idle.pop_first().unwrap_or_else(|| {
            self.highest += 1;
            self.highest
        })
    }

    pub fn set_loading(&mut self, slot: Slot, is_loading: bool) {
        self.idle.extend(self.highest + 1..=slot);
        self.highest = self.highest.max(slot);
        if is_loading {
            self.loading.insert(slot);
            self.idle.remove(&slot);
        } else if self.loading.remove(&slot) && !self.busy.contains_key(&slot) {
            self.idle.insert(slot);
        }
    }

    pub fn is_loading(&self, slot: Slot) -> bool {
        self.loading.contains(&slot)
    }

    pub fn occupy(&mut self, slot: Slot, jobs: &Jobs, recall_at: Option<Instant>) {
        let (lane, run) = (jobs.ticket.lane, jobs.id.run);
        self.busy
            .insert(slot, Busy { lane, run, was_killed: false, recall_at, was_recalled: false });
    }

    pub fn next_recall(&self) -> Option<Instant> {
        self.busy.values().filter_map(|busy| busy.recall_at).min()
    }

    /// Marks the slots whose time for that has come as recalled, and returns them.
    pub fn recall(&mut self, now: Instant) -> impl Iterator<Item = Slot> {
        self.busy.iter_mut().filter_map(move |(&slot, busy)| {
            busy.recall_at.take_if(|due| now >= *due)?;
            busy.was_recalled = true;
            Some(slot)
        })
    }

    pub fn was_recalled(&self, slot: Slot) -> bool {
        self.busy.get(&slot).is_some_and(|busy| busy.was_recalled)
    }

    /// Marks the slots that are chosen by their jobs' lane and run as killed, and returns them.
    pub fn kill(&mut self, is_chosen: impl Fn(u64, u64) -> bool) -> Vec<Slot> {
        let chosen = self.busy.iter_mut().filter(|(_, busy)| is_chosen(busy.lane, busy.run));
        let mark = |(&slot, busy): (&Slot, &mut Busy)| {
            busy.was_killed = true;
            slot
        };
        chosen.map(mark).collect()
    }

    pub fn was_killed(&self, slot: Slot) -> bool {
        self.busy.get(&slot).is_some_and(|busy| busy.was_killed)
    }

    /// `slot` is `None` if it has another job already.
    pub fn finish(&mut self, slot: Option<Slot>, finished: Finished) {
        self.uncollected.push((slot, finished));
    }

    pub fn hold(&mut self, slot: Slot, finished: Finished, until: Instant) {
        self.held.push_back((until, slot, finished));
    }

    /// When the first held job is due.
    pub fn deadline(&self) -> Option<Instant> {
        self.held.front().map(|&(until, ..)| until)
    }

    pub fn take_held(&mut self) -> Option<(Slot, Finished)> {
        self.held.pop_front().map(|(_, slot, finished)| (slot, finished))
    }

    /// Frees the slots whose jobs have ended, and returns those jobs.
    pub fn collect(&mut self) -> impl Iterator<Item = Finished> {
        self.uncollected.drain(..).map(|(slot, finished)| {
            if let Some(slot) = slot {
                self.busy.remove(&slot);
                self.idle.extend(Some(slot).filter(|slot| !self.loading.contains(slot)));
            }
            finished
        })
    }
}
