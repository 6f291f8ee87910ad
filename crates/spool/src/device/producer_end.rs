//! Keeps workers with `--until-done` from leaving while jobs are waiting in the spool.
//!
//! Such workers leave once every producer has ended, but a producer ends as soon as its jobs are
//! stored. The spool therefore does not announce the latest producer's end until it is empty.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use fanpipe_os::random_id;
use fanpipe_protocol::ProducerState;

/// How long a producer that was active before a restart has to connect again.
const GRACE: Duration = Duration::from_secs(10);

/// A producer's id, and whether it is active, has ended or is lost.
type Announcement = (u64, ProducerState);

pub struct DeferredProducerEnd {
    active: BTreeSet<u64>,
    /// The latest end of a producer, if it has not been announced yet.
    held_back: Option<Announcement>,
    /// What `to_remember` returned when the device last ran.
    inherited: Option<Announcement>,
    /// The inherited producer, if it was active and has not connected again, and the time at which
    /// it counts as lost.
    awaited: Option<(u64, Instant)>,
}

impl DeferredProducerEnd {
    pub fn new(inherited: Option<Announcement>) -> Self {
        Self { active: BTreeSet::new(), held_back: None, inherited, awaited: None }
    }

    /// The producer to save in the spool, because the workers would still have to be told of its
    /// end after a restart. An active one comes first, so that they wait for it to connect again.
    pub fn to_remember(&self) -> Option<Announcement> {
        let active = self.active.first().map(|&id| (id, ProducerState::Active));
        self.inherited.or(active).or(self.held_back)
    }

    /// Takes the changes of producers that were `received` from upstream, and returns those to pass
    /// on to the workers now.
    pub fn announce(
        &mut self,
        received: Vec<Announcement>,
        has_backlog: bool,
        now: Instant,
    ) -> Vec<Announcement> {
        // Waiting jobs may have no known producer, for example after `fanpipe spool retry`. A
        // made-up producer then gives the workers an end to wait for.
        let placeholder = has_backlog && self.to_remember().is_none();
        let placeholder = placeholder.then(|| (random_id(), ProducerState::Ended));
        let inherited = self.inherited.take();
        if let Some((id, ProducerState::Active)) = inherited {
            self.awaited = Some((id, now + GRACE));
        }
        self.awaited.take_if(|(awaited, _)| received.iter().any(|(id, _)| id == awaited));
        let overdue =
            self.awaited.take_if(|(_, due)| now >= *due).map(|(id, _)| (id, ProducerState::Lost));

        let mut announced = Vec::new();
        for (id, state) in [placeholder, inherited, overdue].into_iter().flatten().chain(received) {
            self.held_back.take_if(|(held, _)| *held == id);
            // Workers wait only for producers that they know, so each is first announced as active.
            announced.extend(self.active.insert(id).then_some((id, ProducerState::Active)));
            if state != ProducerState::Active {
                self.active.remove(&id);
                announced.extend(self.held_back.replace((id, state)));
            }
        }
        announced.extend(self.held_back.take_if(|_| !has_backlog));
        announced
    }
}

#[cfg(test)]
mod tests {
    use ProducerState::{Active, Ended, Lost};

    use super::*;

    #[test]
    fn only_the_latest_end_waits_for_the_backlog() {
        let (mut end, now) = (DeferredProducerEnd::new(Some((1, Ended))), Instant::now());
        assert_eq!(end.announce(vec![(2, Active)], true, now), [(1, Active), (2, Active)]);
        assert_eq!(end.announce(vec![(2, Lost)], true, now), [(1, Ended)]);
        assert_eq!(end.to_remember(), Some((2, Lost)));
        assert_eq!(end.announce(vec![], false, now), [(2, Lost)]);
        assert_eq!(end.to_remember(), None);
    }

    #[test]
    fn an_active_producer_is_remembered_even_if_its_first_jobs_come_with_its_announcement() {
        let mut end = DeferredProducerEnd::new(None);
        end.announce(vec![(1, Active)], true, Instant::now());
        assert_eq!(end.to_remember(), Some((1, Active)));
    }

    #[test]
    fn a_producer_that_was_active_comes_back_or_is_lost() {
        for (received, later) in [(vec![(1, Active)], vec![]), (vec![], vec![(1, Lost)])] {
            let (mut end, now) = (DeferredProducerEnd::new(Some((1, Active))), Instant::now());
            assert_eq!(end.announce(vec![], true, now), [(1, Active)]);
            assert_eq!(end.announce(received, false, now), []);
            assert_eq!(end.announce(vec![], false, now + GRACE), later);
        }
    }
}
