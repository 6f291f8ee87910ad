//! Takes jobs from senders, shares credit among them, and reports outcomes.
//!
//! It has no queue: what the tool has not taken by the end of a turn goes back.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fanpipe_message::{Jobs, Load, Outcome, Queue, Room, Ticket, Verdict};

use super::link::Link;
use crate::sessions::Event;
use crate::{Census, Fault, Hello, LinkId, News, Offer, Packet, Sessions, in_turn};

/// How long a producer whose own connection closed has to make a new one.
const REDIAL_GRACE: Duration = Duration::from_secs(1);

pub struct Intake {
    sessions: Sessions,
    links: BTreeMap<LinkId, Link>,
    last_served: LinkId,
    arrived: Queue,
    last_credit: Load,
    census: Census,
    closed: Vec<LinkId>,
}

impl Intake {
    pub fn new(me: Hello, now: Instant) -> Self {
        Self {
            sessions: Sessions::new(me, now),
            links: BTreeMap::new(),
            last_served: 0,
            arrived: Queue::default(),
            last_credit: Load::ZERO,
            census: Census::default(),
            closed: Vec::new(),
        }
    }

    pub fn sessions(&mut self) -> &mut Sessions {
        &mut self.sessions
    }

    pub fn census(&self) -> &Census {
        &self.census
    }

    /// When `advance` next has something to do.
    pub fn deadline(&self) -> Instant {
        self.sessions.deadline()
    }

    /// Acts on what the sessions have heard, and on the time.
    pub fn advance(&mut self, now: Instant) {
        self.sessions.advance(now);
        while let Some((id, event)) = self.sessions.next_event() {
            if let Err(fault) = self.handle(id, event, now) {
                self.sessions.expel(id, &fault);
            }
        }
        self.census.advance(now);
    }

    pub fn take(&mut self, room: Room) -> Option<Jobs> {
        self.arrived.take(room)
    }

    pub fn sender_of(&self, jobs: &Jobs) -> Option<u64> {
        self.links.get(&jobs.ticket.lane).map(|link| link.peer.id)
    }

    /// Notes an outcome for the next report. If the sender has gone, it will deal the job again.
    pub fn settle(&mut self, mut outcome: Outcome) {
        // Whatever did not fit may fit now.
        self.last_credit = Load::ZERO;
        if outcome.detail.worker == 0 {
            outcome.detail.worker = self.sessions.me().id;
            outcome.detail.worker_name = self.sessions.me().name.clone();
        }
        if let Some(link) = self.links.get_mut(&outcome.jobs.ticket.lane) {
            link.note(outcome);
        }
    }

    pub fn news(&mut self) -> News {
        News {
            backlog: self.links.values().any(|link| link.wants),
            producers: self.census.take_changes(),
            closed: std::mem::take(&mut self.closed),
            ..News::default()
        }
    }

    /// Ends a turn: returns what was not taken, and reports outcomes and new credit.
    pub fn offer(&mut self, Offer { credit, crew }: Offer) {
        if std::mem::replace(&mut self.last_credit, credit) != credit {
            self.links.values_mut().for_each(|link| link.refused = false);
        }
        for jobs in self.arrived.drain() {
            if let Some(link) = self.links.get_mut(&jobs.ticket.lane) {
                link.refused = true;
                link.note(jobs.ended(Verdict::Returned));
            }
        }
        let mut shares = self.share_out(credit);
        for (&id, link) in &mut self.links {
            if let Some(crew) = crew.as_ref().filter(|&crew| link.told_crew.as_ref() != Some(crew))
            {
                self.sessions.send(id, &Packet::Crew(crew.clone()));
                link.told_crew = Some(crew.clone());
            }
            // Credit that has shrunk is not worth a packet: its use would be returned anyway.
            let (grant, has_grown) = match shares.remove(&id) {
                _ if link.refused || credit.is_spent() => (Load::ZERO, false),
                Some(share) => (link.granted.min(credit) + share, true),
                None if link.wants => (link.granted.min(credit), false),
                None => (credit, is_less_than_half(link.granted, credit)),
            };
            if has_grown || link.has_outcomes() {
                link.report(grant, |packet| self.sessions.send(id, &packet));
            }
        }
    }

    /// Tells each sender exactly what has arrived and what became of it, and says goodbye.
    pub fn leave(&mut self) {
        self.offer(Offer { credit: Load::ZERO, crew: None });
        for (&id, link) in &mut self.links {
            link.report(Load::ZERO, |packet| self.sessions.send(id, &packet));
        }
        self.sessions.leave();
    }

    /// Senders with a backlog get the free credit in turn, so that none is stuck behind another.
    /// The others may each use all of it, since they seldom do.
    fn share_out(&mut self, credit: Load) -> BTreeMap<LinkId, Load> {
        let hungry = in_turn(&self.links, self.last_served);
        let hungry: Vec<_> = hungry.filter(|(_, link)| link.wants && !link.refused).collect();
        let mut free = hungry.iter().fold(credit, |free, (_, link)| free - link.granted);
        let mut shares = BTreeMap::new();
        for (served, &(&id, _)) in hungry.iter().enumerate() {
            let unserved = (hungry.len() - served) as u64;
            let share = Load::new(free.messages.div_ceil(unserved), free.bytes.div_ceil(unserved));
            if share.is_spent() {
                break;
            }
            free -= share;
            shares.insert(id, share);
            self.last_served = id;
        }
        shares
    }

    fn handle(&mut self, id: LinkId, event: Event, now: Instant) -> Result<(), Fault> {
        match (event, self.links.get_mut(&id)) {
            (Event::Said(Packet::Jobs(jobs)), Some(link)) => {
                if jobs.batch.count_within(self.sessions.me().max_size) < jobs.len() {
                    return Err(Fault::Bad("a job that is over --max-size"));
                }
                let index = link.count_arrival(jobs.batch.load());
                self.arrived.push(Jobs { ticket: Ticket { lane: id, index }, ..jobs });
            }
            (Event::Said(Packet::Want(wants)), Some(link)) => link.wants = wants,
            (Event::Said(Packet::Producer(producer, standing)), _) => {
                self.census.hear(id, producer, standing)?;
            }
            (Event::Said(_), _) => return Err(Fault::Bad("a message that only receivers send")),
            (Event::Joined(peer), _) => drop(self.links.insert(id, Link::new(peer))),
            (Event::Left(_), _) => self.part_from(id, now),
        }
        Ok(())
    }

    fn part_from(&mut self, id: LinkId, now: Instant) {
        let sender = self.links.remove(&id).map(|link| link.peer.id);
        // Behind a device, a producer is out of sight until that device has been restarted.
        let timeout = self.sessions.me().timeout;
        let grace = |producer| if Some(producer) == sender { REDIAL_GRACE } else { timeout };
        self.census.lose_link(id, grace, now);
        for jobs in self.arrived.drain().filter(|jobs| jobs.ticket.lane != id) {
            self.arrived.push(jobs);
        }
        self.closed.push(id);
    }
}

fn is_less_than_half(part: Load, whole: Load) -> bool {
    part.messages < whole.messages.div_ceil(2) || part.bytes < whole.bytes.div_ceil(2)
}
