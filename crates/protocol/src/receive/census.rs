//! Which producers there are upstream, for `--until-done`. One may be heard of by several ways.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use crate::{Fault, LinkId, Standing};

const MOST_ACTIVE: usize = 100_000;

/// How many producers that are no longer active are remembered, so as not to count them twice.
const REMEMBERED: usize = 1024;

#[derive(Default)]
pub struct Census {
    active: BTreeMap<u64, Ways>,
    past: VecDeque<(u64, Standing)>,
    seen: u64,
    lost: u64,
    changes: Vec<(u64, Standing)>,
}

#[derive(Default)]
struct Ways {
    links: Vec<LinkId>,
    /// With no link left, it counts as lost from this time on.
    give_up_at: Option<Instant>,
}

impl Census {
    /// Whether at least this many producers have been seen, and none is active.
    pub fn is_complete(&self, producers: u64) -> bool {
        self.seen >= producers && self.active.is_empty()
    }

    pub fn lost(&self) -> u64 {
        self.lost
    }

    pub(super) fn take_changes(&mut self) -> Vec<(u64, Standing)> {
        std::mem::take(&mut self.changes)
    }

    pub(super) fn hear(&mut self, link: LinkId, id: u64, standing: Standing) -> Result<(), Fault> {
        let past = self.past.iter().find(|(past, _)| *past == id).map(|&(_, standing)| standing);
        let is_full = self.active.len() >= MOST_ACTIVE;
        match (standing, self.active.get_mut(&id)) {
            _ if past == Some(Standing::Ended) || past == Some(standing) => {}
            (Standing::Active, Some(ways)) => {
                ways.links.retain(|&known| known != link);
                ways.links.push(link);
                ways.give_up_at = None;
            }
            (Standing::Active, None) if is_full => {
                return Err(Fault::Bad("word of more than 100,000 producers"));
            }
            (Standing::Active, None) => {
                self.change(id, standing);
                self.active.insert(id, Ways { links: vec![link], give_up_at: None });
            }
            (Standing::Lost, Some(ways)) if ways.links.iter().any(|&other| other != link) => {
                ways.links.retain(|&known| known != link);
            }
            _ => self.change(id, standing),
        }
        Ok(())
    }

    /// A producer that was known only through `link` has its `grace` to be heard of again.
    pub(super) fn lose_link(
        &mut self,
        link: LinkId,
        grace: impl Fn(u64) -> Duration,
        now: Instant,
    ) {
        for (&id, ways) in &mut self.active {
            ways.links.retain(|&known| known != link);
            if ways.links.is_empty() {
                ways.give_up_at.get_or_insert(now + grace(id));
            }
        }
    }

    pub(super) fn advance(&mut self, now: Instant) {
        let overdue = |ways: &Ways| ways.give_up_at.is_some_and(|due| due <= now);
        let lost = self.active.iter().filter(|(_, ways)| overdue(ways)).map(|(&id, _)| id);
        for id in lost.collect::<Vec<_>>() {
            self.change(id, Standing::Lost);
        }
    }

    fn change(&mut self, id: u64, standing: Standing) {
        let was_active = self.active.remove(&id).is_some();
        // Of the past ones, only a lost producer can change.
        let was_lost = self.past.iter().position(|(past, _)| *past == id);
        let was_lost = was_lost.and_then(|index| self.past.remove(index)).is_some();
        self.seen += u64::from(!was_active && !was_lost);
        self.lost = self.lost + u64::from(standing == Standing::Lost) - u64::from(was_lost);
        if standing != Standing::Active {
            self.past.push_front((id, standing));
            self.past.truncate(REMEMBERED);
        }
        self.changes.push((id, standing));
    }
}
