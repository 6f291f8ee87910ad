//! Which producers there are upstream, for `--until-done`.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use crate::{LinkId, ProducerState, ProtocolError};

const MOST_ACTIVE: usize = 100_000;

/// How many producers that are no longer active are remembered, so as not to count them twice.
const MOST_REMEMBERED: usize = 1024;

/// A count of the producers upstream. One producer may be announced on several links, for instance
/// by two devices.
#[derive(Default)]
pub struct Producers {
    active: BTreeMap<u64, Routes>,
    past: VecDeque<(u64, ProducerState)>,
    seen: u64,
    lost: u64,
    changes: VecDeque<(u64, ProducerState)>,
}

/// The links on which an active producer has been announced.
struct Routes {
    links: Vec<LinkId>,
    /// With no link left, it counts as lost from this time on.
    give_up_at: Option<Instant>,
}

impl Producers {
    /// Whether at least this many producers have been seen, and none is active.
    pub fn is_complete(&self, producers: u64) -> bool {
        self.seen >= producers && self.active.is_empty()
    }

    /// How many producers have been seen, how many of them are active, and how many were lost.
    pub fn counts(&self) -> [u64; 3] {
        [self.seen, self.active.len() as u64, self.lost]
    }

    /// How many producers vanished, or stopped before their work was done.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    pub(super) fn next_change(&mut self) -> Option<(u64, ProducerState)> {
        self.changes.pop_front()
    }

    pub(super) fn handle_announcement(
        &mut self,
        link: LinkId,
        id: u64,
        state: ProducerState,
    ) -> Result<(), ProtocolError> {
        let past = self.past.iter().find(|(past, _)| *past == id).map(|&(_, state)| state);
        let is_full = self.active.len() >= MOST_ACTIVE;
        match (state, self.active.get_mut(&id)) {
            _ if past == Some(ProducerState::Ended) || past == Some(state) => {}
            (ProducerState::Active, Some(routes)) => {
                routes.links.retain(|&known| known != link);
                routes.links.push(link);
                routes.give_up_at = None;
            }
            (ProducerState::Active, None) if is_full => {
                return Err(ProtocolError::Bad("announcements of more than 100,000 producers"));
            }
            (ProducerState::Active, None) => {
                self.change(id, state);
                self.active.insert(id, Routes { links: vec![link], give_up_at: None });
            }
            (ProducerState::Lost, Some(routes))
                if routes.links.iter().any(|&other| other != link) =>
            {
                routes.links.retain(|&known| known != link);
            }
            _ => self.change(id, state),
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
            self.change(id, ProducerState::Lost);
        }
    }

    fn change(&mut self, id: u64, state: ProducerState) {
        let was_active = self.active.remove(&id).is_some();
        // A producer that has ended never changes, so one that is found here had been lost.
        let was_lost = self.past.iter().position(|(past, _)| *past == id);
        let was_lost = was_lost.and_then(|index| self.past.remove(index)).is_some();
        self.seen += u64::from(!was_active && !was_lost);
        self.lost = self.lost + u64::from(state == ProducerState::Lost) - u64::from(was_lost);
        if state != ProducerState::Active {
            self.past.push_front((id, state));
            self.past.truncate(MOST_REMEMBERED);
        }
        self.changes.push_back((id, state));
    }
}
