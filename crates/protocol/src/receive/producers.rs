//! Which producers there are upstream, for `--until-done`.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use crate::{Fault, LinkId, Standing};

const MOST_ACTIVE: usize = 100_000;

/// How many producers that are no longer active are remembered, so as not to count them twice.
const MOST_REMEMBERED: usize = 1024;

/// A count of the producers upstream. One producer may be announced on several links, for instance
/// by two devices.
#[derive(Default)]
pub struct Census {
    active: BTreeMap<u64, Routes>,
    past: VecDeque<(u64, Standing)>,
    seen: u64,
    lost: u64,
    changes: Vec<(u64, Standing)>,
}

/// The links on which an active producer has been announced.
struct Routes {
    links: Vec<LinkId>,
    /// With no link left, it counts as lost from this time on.
    give_up_at: Option<Instant>,
}

impl Census {
    /// Whether at least this many producers have been seen, and none is active.
    pub fn is_complete(&self, producers: u64) -> bool {
        self.seen >= producers && self.active.is_empty()
    }

    /// How many producers vanished, or stopped before their work was done.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    pub(super) fn take_changes(&mut self) -> Vec<(u64, Standing)> {
        std::mem::take(&mut self.changes)
    }

    pub(super) fn handle_announcement(
        &mut self,
        link: LinkId,
        id: u64,
        standing: Standing,
    ) -> Result<(), Fault> {
        let past = self.past.iter().find(|(past, _)| *past == id).map(|&(_, standing)| standing);
        let is_full = self.active.len() >= MOST_ACTIVE;
        match (standing, self.active.get_mut(&id)) {
            _ if past == Some(Standing::Ended) || past == Some(standing) => {}
            (Standing::Active, Some(routes)) => {
                routes.links.retain(|&known| known != link);
                routes.links.push(link);
                routes.give_up_at = None;
            }
            (Standing::Active, None) if is_full => {
                return Err(Fault::Bad("announcements of more than 100,000 producers"));
            }
            (Standing::Active, None) => {
                self.change(id, standing);
                self.active.insert(id, Routes { links: vec![link], give_up_at: None });
            }
            (Standing::Lost, Some(routes)) if routes.links.iter().any(|&other| other != link) => {
                routes.links.retain(|&known| known != link);
            }
            _ => self.change(id, standing),
        }
        Ok(())
    }

    /// A producer that was known only through `link` counts as lost, unless it is announced again
    /// within its `grace`.
    pub(super) fn lose_link(
        &mut self,
        link: LinkId,
        grace: impl Fn(u64) -> Duration,
        now: Instant,
    ) {
        for (&id, routes) in &mut self.active {
            routes.links.retain(|&known| known != link);
            if routes.links.is_empty() {
                routes.give_up_at.get_or_insert(now + grace(id));
            }
        }
    }

    pub(super) fn advance(&mut self, now: Instant) {
        let overdue = |routes: &Routes| routes.give_up_at.is_some_and(|due| due <= now);
        let lost = self.active.iter().filter(|(_, routes)| overdue(routes)).map(|(&id, _)| id);
        for id in lost.collect::<Vec<_>>() {
            self.change(id, Standing::Lost);
        }
    }

    fn change(&mut self, id: u64, standing: Standing) {
        let was_active = self.active.remove(&id).is_some();
        // A producer that has ended never changes, so one that is found here had been lost.
        let was_lost = self.past.iter().position(|(past, _)| *past == id);
        let was_lost = was_lost.and_then(|index| self.past.remove(index)).is_some();
        self.seen += u64::from(!was_active && !was_lost);
        self.lost = self.lost + u64::from(standing == Standing::Lost) - u64::from(was_lost);
        if standing != Standing::Active {
            self.past.push_front((id, standing));
            self.past.truncate(MOST_REMEMBERED);
        }
        self.changes.push((id, standing));
    }
}
