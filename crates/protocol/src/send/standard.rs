//! Lets a dispatcher deal to peers that speak standard PUSH/PULL. Each is, to the dispatcher, a
//! printer on a local link that answers `Sent`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::dispatcher::Dispatcher;
use crate::packet::STANDARD_RECEIVER;
use crate::sessions::FIRST_LOCAL_LINK;
use crate::{Capacity, Hello, Intake, Jobs, LinkId, Load, Queue, Role, Room, Sessions, Verdict};

/// If the socket takes nothing for this long, its jobs go back for the other receivers.
const STALLED_AFTER: Duration = Duration::from_millis(100);

/// The peers share one socket, which takes its own turns among them. So the links do not stand for
/// particular peers, but there are as many links as peers.
pub struct StandardReceivers {
    links: BTreeMap<LinkId, Link>,
    next_link: LinkId,
    /// The jobs that the socket has not taken yet. The lane of a job's ticket is its link.
    unsent: Queue,
    flow: Flow,
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Moving,
    /// The socket has taken nothing since then.
    Blocked(Instant),
    /// The links get no credit until the socket has room.
    Stalled,
}

struct Link {
    intake: Intake,
    unsent: Load,
}

impl Default for StandardReceivers {
    fn default() -> Self {
        Self {
            links: BTreeMap::new(),
            next_link: FIRST_LOCAL_LINK,
            unsent: Queue::default(),
            flow: Flow::Moving,
        }
    }
}

impl StandardReceivers {
    /// Opens or closes links until there is one for each peer.
    pub fn set_peers(&mut self, peers: usize, dispatcher: &mut Dispatcher, now: Instant) {
        let sessions = dispatcher.sessions();
        while self.links.len() < peers && !sessions.is_leaving() {
            let (name, max_size) = ("a standard receiver".into(), u64::MAX);
            let hello = Hello {
                role: Role::Printer,
                id: STANDARD_RECEIVER,
                name,
                max_size,
                ..sessions.me().clone()
            };
            let mut intake = Intake::new(hello, now);
            intake.sessions().dialled(self.next_link, now);
            self.links.insert(self.next_link, Link { intake, unsent: Load::ZERO });
            self.next_link += 1;
            // The first exchange brings the greeting, and the second the credit.
            self.exchange(sessions, now);
            self.exchange(sessions, now);
        }
        while self.links.len() > peers
            && let Some((lane, Link { mut intake, .. })) = self.links.pop_last()
        {
            for jobs in self.unsent.drain() {
                match jobs.ticket.lane == lane {
                    true => intake.settle(jobs.ended(Verdict::Returned)),
                    false => self.unsent.push(jobs),
                }
            }
            intake.leave();
            intake.sessions().carry_to(sessions, now);
        }
    }

    /// Passes on what the dispatcher has dealt. `send` gives the socket the first of some
    /// jobs, and returns how many that has taken.
    pub fn transmit<E>(
        &mut self,
        dispatcher: &mut Dispatcher,
        now: Instant,
        mut send: impl FnMut(&Jobs) -> Result<u64, E>,
    ) -> Result<(), E> {
        self.exchange(dispatcher.sessions(), now);
        let before = self.unsent.load();
        while let Some(jobs) = self.unsent.front() {
            let (count, is_all) = send(jobs).map(|count| (count, count == jobs.len()))?;
            self.unsent
                .take_first(count)
                .into_iter()
                .for_each(|sent| self.settle(sent, Verdict::Sent));
            if !is_all {
                break;
            }
        }
        self.flow = match self.flow {
            Flow::Stalled if self.unsent.load() == before => Flow::Stalled,
            _ if self.unsent.is_empty() => Flow::Moving,
            Flow::Blocked(since) if self.unsent.load() == before => Flow::Blocked(since),
            _ => Flow::Blocked(now),
        };
        if self.deadline(dispatcher).is_some_and(|due| now >= due) {
            self.flow = Flow::Stalled;
        }
        if self.flow == Flow::Stalled {
            self.unsent.drain().for_each(|jobs| self.settle(jobs, Verdict::Returned));
        }
        self.exchange(dispatcher.sessions(), now);
        Ok(())
    }

    /// When `transmit` next has something to do, even if the socket stays full. With no other
    /// receiver, the jobs are best left here, in their order.
    pub fn deadline(&self, dispatcher: &Dispatcher) -> Option<Instant> {
        match self.flow {
            Flow::Blocked(since) if dispatcher.workers().can_confirm() => {
                Some(since + STALLED_AFTER)
            }
            _ => None,
        }
    }

    /// Whether it waits for a call of `resume`.
    pub fn is_stalled(&self) -> bool {
        self.flow == Flow::Stalled
    }

    /// The socket has room again.
    pub fn resume(&mut self) {
        self.flow = Flow::Moving;
    }

    /// Whether it waits for the socket to have room.
    pub fn waits_for_room(&self) -> bool {
        self.flow != Flow::Moving
    }

    fn settle(&mut self, jobs: Jobs, verdict: Verdict) {
        if let Some(link) = self.links.get_mut(&jobs.ticket.lane) {
            link.unsent -= jobs.batch.load();
            link.intake.settle(jobs.ended(verdict));
        }
    }

    fn exchange(&mut self, sessions: &mut Sessions, now: Instant) {
        while let Some((id, packet)) = sessions.next_local() {
            let Some(Link { intake, unsent }) = self.links.get_mut(&id) else { continue };
            intake.sessions().receive_packet(id, Ok(packet), now);
            intake.advance(now);
            // The socket takes its own turns, so the jobs must reach it in the order of dealing.
            while let Some(jobs) = intake.take(Room::UNLIMITED) {
                *unsent += jobs.batch.load();
                self.unsent.push(jobs);
            }
        }
        for Link { intake, unsent } in self.links.values_mut() {
            intake.advance(now);
            // Nothing here depends on what happens upstream.
            while intake.poll_event().is_some() {}
            let room = if self.flow == Flow::Stalled { Room::NONE } else { Room::UNLIMITED };
            intake.send_reports(Capacity::window(room, *unsent));
            intake.sessions().carry_to(sessions, now);
        }
    }
}
