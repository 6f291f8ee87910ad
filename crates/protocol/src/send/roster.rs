//! The producers that a sender tells its receivers about, for their `--until-done`.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use crate::Standing;

/// How many producers that are no longer active are remembered.
const REMEMBERED: usize = 1024;

#[derive(Default)]
pub(super) struct Roster {
    active: BTreeSet<u64>,
    past: VecDeque<Past>,
}

struct Past {
    id: u64,
    standing: Standing,
    first_told: Option<Instant>,
}

impl Roster {
    /// `told` is the time, if there are receivers to tell.
    pub fn note(&mut self, id: u64, standing: Standing, told: Option<Instant>) {
        self.past.retain(|past| past.id != id);
        if standing == Standing::Active {
            self.active.insert(id);
        } else {
            self.active.remove(&id);
            self.past.push_front(Past { id, standing, first_told: told });
            self.past.truncate(REMEMBERED);
        }
    }

    /// What to tell a receiver whose process is `age` old. It must hear of a producer that ended
    /// while it was connecting, but not of yesterday's, or it would stop before today's begins.
    pub fn for_newcomer(&mut self, age: Duration, now: Instant) -> Vec<(u64, Standing)> {
        let active = self.active.iter().map(|&id| (id, Standing::Active));
        let past = self.past.iter_mut().filter_map(|past| {
            (now - *past.first_told.get_or_insert(now) <= age).then_some((past.id, past.standing))
        });
        active.chain(past).collect()
    }
}
