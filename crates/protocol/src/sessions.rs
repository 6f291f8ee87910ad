//! Who is there: greetings, heartbeats and farewells.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use crate::{Fault, Frames, Hello, Packet, Role};

/// A shorter timeout would mistake a busy machine for a dead one, and flood it with heartbeats.
pub const LEAST_TIMEOUT: Duration = Duration::from_millis(100);

const LONGEST_HEARTBEAT: Duration = Duration::from_secs(1);

/// A refused peer dials again and again, so this many complaints are not repeated.
const COMPLAINTS_REMEMBERED: usize = 32;

/// Names one connection. The caller never uses a number twice.
pub type LinkId = u64;

/// What the caller must do on the network.
#[derive(Debug)]
pub enum Action {
    Send(LinkId, Frames),
    /// Forget the link, and if it was dialled, dial afresh.
    HangUp {
        link: LinkId,
        greeted: bool,
    },
}

pub(crate) enum Event {
    Joined(Hello),
    Said(Packet),
    Left(Parting),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Parting {
    /// It had reported all that it had received.
    SaidBye,
    /// It gave up on us, without a last report.
    BrokeOff,
    Vanished,
}

struct Session {
    /// `None` until the peer has answered our greeting.
    peer: Option<Hello>,
    last_heard: Instant,
    last_sent: Instant,
}

pub struct Sessions {
    me: Hello,
    started: Instant,
    now: Instant,
    next_check: Instant,
    open: BTreeMap<LinkId, Session>,
    events: VecDeque<(LinkId, Event)>,
    actions: VecDeque<Action>,
    complaints: VecDeque<String>,
    leaving: bool,
}

impl Sessions {
    pub(crate) fn new(me: Hello, now: Instant) -> Self {
        Self {
            me,
            started: now,
            now,
            next_check: now,
            open: BTreeMap::new(),
            events: VecDeque::new(),
            actions: VecDeque::new(),
            complaints: VecDeque::new(),
            leaving: false,
        }
    }

    /// A connection that we dialled is up. The side that dials speaks first.
    pub fn dialled(&mut self, link: LinkId, now: Instant) {
        self.set_time(now);
        if !self.leaving {
            self.greet(link);
        }
    }

    pub fn received(&mut self, link: LinkId, frames: Result<Frames, Fault>, now: Instant) {
        self.set_time(now);
        if let Err(fault) =
            frames.and_then(Packet::decode).and_then(|packet| self.hear(link, packet))
        {
            self.expel(link, &fault);
        }
    }

    /// The connection has gone.
    pub fn closed(&mut self, link: LinkId) {
        self.end(link, Parting::Vanished);
    }

    /// Sends a heartbeat out of turn, which shows whether the connection is still there.
    pub fn probe(&mut self, link: LinkId) {
        self.actions.push_back(Action::Send(link, Packet::Ping.encode()));
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When time alone will next give it something to do.
    pub fn deadline(&self) -> Instant {
        self.next_check
    }

    pub fn is_greeted(&self, link: LinkId) -> bool {
        self.open.get(&link).is_some_and(|session| session.peer.is_some())
    }

    /// Whether every peer has answered our farewell.
    pub fn has_left(&self) -> bool {
        self.leaving && self.open.is_empty()
    }

    pub(crate) fn me(&self) -> &Hello {
        &self.me
    }

    pub(crate) fn next_event(&mut self) -> Option<(LinkId, Event)> {
        self.events.pop_front()
    }

    pub(crate) fn send(&mut self, link: LinkId, packet: &Packet) {
        if let Some(session) = self.open.get_mut(&link).filter(|_| !self.leaving) {
            session.last_sent = self.now;
            self.actions.push_back(Action::Send(link, packet.encode()));
        }
    }

    /// Says goodbye to everyone. Their answers prove that all we said has arrived.
    pub(crate) fn leave(&mut self) {
        for link in self.open.keys().copied().collect::<Vec<_>>() {
            self.send(link, &Packet::Bye(String::new()));
        }
        self.leaving = true;
    }

    /// Sends the heartbeats that are due, and gives up on silent peers.
    pub(crate) fn advance(&mut self, now: Instant) {
        self.set_time(now);
        if now < self.next_check {
            return;
        }
        self.next_check = now + LONGEST_HEARTBEAT.min(self.me.timeout / 4);
        for link in self.open.keys().copied().collect::<Vec<_>>() {
            let Session { peer, last_heard, last_sent } = &self.open[&link];
            let interval = self.heartbeat_for(peer.as_ref());
            if now - *last_heard >= self.me.timeout {
                let name = peer.as_ref().map_or("a peer", |peer| &peer.name);
                let silence = self.me.timeout;
                self.complain(format!("{name} was silent for {silence:?} (--peer-timeout)"));
                self.dismiss(link, format!("it was silent for {silence:?}"), Parting::Vanished);
                continue;
            }
            if peer.is_some() && now - *last_sent >= interval / 2 {
                self.send(link, &Packet::Ping);
            }
            self.next_check = self.next_check.min(now + interval / 2);
        }
    }

    /// Ends the session of a peer that broke the protocol. Nobody else is affected.
    pub(crate) fn expel(&mut self, link: LinkId, fault: &Fault) {
        let peer = self.open.get(&link).and_then(|session| session.peer.as_ref());
        let name = peer.map_or("a peer", |peer| &peer.name);
        self.complain(format!("dropped {name}: {fault}"));
        self.events.retain(|(from, event)| *from != link || !matches!(event, Event::Said(_)));
        self.dismiss(link, fault.to_string(), Parting::Vanished);
    }

    fn hear(&mut self, link: LinkId, packet: Packet) -> Result<(), Fault> {
        if let Some(session) = self.open.get_mut(&link) {
            session.last_heard = self.now;
        }
        match packet {
            Packet::Bye(reason) => self.hear_bye(link, &reason),
            Packet::Hello(_) if self.is_greeted(link) => return Err(Fault::Bad("a second HELLO")),
            Packet::Hello(peer) if !self.leaving => self.welcome(link, peer)?,
            Packet::Ping if self.is_greeted(link) => {}
            packet if self.is_greeted(link) => self.events.push_back((link, Event::Said(packet))),
            // It believes in a session that has ended.
            _ => self.dismiss(link, String::new(), Parting::Vanished),
        }
        Ok(())
    }

    fn hear_bye(&mut self, link: LinkId, reason: &str) {
        let parting = if reason.is_empty() { Parting::SaidBye } else { Parting::BrokeOff };
        if parting == Parting::BrokeOff {
            self.complain(format!("a peer dropped this tool, saying: {reason}"));
        }
        // Answering an answer would never end.
        if self.is_greeted(link) && !self.leaving {
            self.dismiss(link, String::new(), parting);
        } else {
            self.end(link, parting);
        }
    }

    fn welcome(&mut self, link: LinkId, peer: Hello) -> Result<(), Fault> {
        match (self.me.role == Role::Sender, peer.role == Role::Sender) {
            (true, true) => return Err(Fault::SameSide("senders")),
            (false, false) => return Err(Fault::SameSide("receivers")),
            _ => {}
        }
        if !self.open.contains_key(&link) {
            self.greet(link);
        }
        log::debug!("{} is here", peer.name);
        self.next_check = self.next_check.min(self.now + self.heartbeat_for(Some(&peer)) / 2);
        self.open.entry(link).and_modify(|session| session.peer = Some(peer.clone()));
        self.events.push_back((link, Event::Joined(peer)));
        Ok(())
    }

    fn greet(&mut self, link: LinkId) {
        self.open.insert(link, Session { peer: None, last_heard: self.now, last_sent: self.now });
        let age = self.me.age + (self.now - self.started);
        self.send(link, &Packet::Hello(Hello { age, ..self.me.clone() }));
    }

    fn dismiss(&mut self, link: LinkId, reason: String, parting: Parting) {
        self.actions.push_back(Action::Send(link, Packet::Bye(reason).encode()));
        self.end(link, parting);
    }

    fn end(&mut self, link: LinkId, parting: Parting) {
        let peer = self.open.remove(&link).and_then(|session| session.peer);
        self.actions.push_back(Action::HangUp { link, greeted: peer.is_some() });
        if let Some(peer) = peer {
            log::debug!("{} has gone", peer.name);
            self.events.push_back((link, Event::Left(parting)));
        }
    }

    fn heartbeat_for(&self, peer: Option<&Hello>) -> Duration {
        let timeout = peer.map_or(self.me.timeout, |peer| peer.timeout.max(LEAST_TIMEOUT));
        LONGEST_HEARTBEAT.min(timeout / 4)
    }

    /// Time in which this process was itself suspended is not held against its peers.
    fn set_time(&mut self, now: Instant) {
        let overslept = now.saturating_duration_since(self.next_check.max(self.now));
        if overslept > self.me.timeout / 4 {
            for session in self.open.values_mut() {
                session.last_heard = now.min(session.last_heard + overslept);
            }
        }
        self.now = now;
    }

    fn complain(&mut self, complaint: String) {
        if !self.complaints.contains(&complaint) {
            log::warn!("{complaint}");
            self.complaints.push_front(complaint);
            self.complaints.truncate(COMPLAINTS_REMEMBERED);
        }
    }
}
