//! The producers that a sender tells its receivers about, for their `--until-done`.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use crate::{LinkId, Packet, ProducerState, Sessions};

/// How many producers that are no longer active are remembered.
const MOST_REMEMBERED: usize = 1024;

#[derive(Default)]
pub(super) struct AnnouncedProducers {
    active: BTreeSet<u64>,
    gone: VecDeque<GoneProducer>,
}

/// A producer that has ended or was lost.
struct GoneProducer {
    id: u64,
    state: ProducerState,
    /// When a receiver was first told that it had gone.
    announced_at: Option<Instant>,
}

impl AnnouncedProducers {
    pub fn has_active(&self) -> bool {
        !self.active.is_empty()
    }

    /// Tells the receivers on `links` of a change, and keeps it for those that join later.
    pub fn announce(
        &mut self,
        (id, state): (u64, ProducerState),
        links: impl ExactSizeIterator<Item = LinkId>,
        sessions: &mut Sessions,
    ) {
        self.gone.retain(|gone| gone.id != id);
        if state == ProducerState::Active {
            self.active.insert(id);
        } else {
            self.active.remove(&id);
            let announced_at = (links.len() > 0).then_some(sessions.now());
            self.gone.push_front(GoneProducer { id, state, announced_at });
            self.gone.truncate(MOST_REMEMBERED);
        }
        links.for_each(|link| sessions.send(link, &Packet::Producer(id, state)));
    }

    /// Brings a new receiver, whose process is `age` old, up to date. It must learn of a producer
    /// that ended while it was connecting. It must not learn of one that had ended before it
    /// started, or it would stop before the next producer begins.
    pub fn announce_to_new(&mut self, link: LinkId, age: Duration, sessions: &mut Sessions) {
        let now = sessions.now();
        for &id in &self.active {
            sessions.send(link, &Packet::Producer(id, ProducerState::Active));
        }
        for gone in &mut self.gone {
            if now - *gone.announced_at.get_or_insert(now) <= age {
                sessions.send(link, &Packet::Producer(gone.id, gone.state));
            }
        }
    }
}
