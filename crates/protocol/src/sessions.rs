//! Opens and closes sessions with peers, and notices a silent peer by its missing heartbeats.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound;
use std::time::{Duration, Instant};

use crate::{Extensions, Frames, Hello, Packet, Place, ProtocolError, QueueName, Role};

/// The least heartbeat timeout. A shorter one would mistake a busy machine for a dead one, and
/// flood it with heartbeats.
pub const LEAST_TIMEOUT: Duration = Duration::from_millis(100);

/// A closed connection must be noticed within 2 s, and may show only when a packet is sent on it.
/// More heartbeats than that would be most of the work of a device with thousands of workers.
const LONGEST_HEARTBEAT: Duration = Duration::from_millis(1800);

/// The sessions are looked at this often within the time between two heartbeats.
const CHECKS_PER_HEARTBEAT: u32 = 4;

/// A refused peer keeps reconnecting, so the latest warnings are remembered and not repeated.
const WARNINGS_REMEMBERED: usize = 32;

/// Names one connection. The caller never uses a number twice.
pub type LinkId = u64;

/// Links from this number on are *local*: they join two parts of one process. Their packets are not
/// encoded, and they need no heartbeats.
pub(crate) const FIRST_LOCAL_LINK: LinkId = 1 << 63;

/// What the caller must do on the network.
#[derive(Debug)]
pub enum Action {
    /// Send this packet on the link.
    Send(LinkId, Frames),
    /// Forget the link. If this tool made the connection, make a new one.
    HangUp {
        link: LinkId,
        /// Whether the peer had sent its `HELLO`.
        greeted: bool,
    },
}

pub(crate) enum SessionEvent {
    /// If this side spoke first, it also knows how long the answer took.
    Joined(Hello, Option<Duration>, Place),
    Received(Packet),
    Left(Departure),
}

/// How a session ended.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Departure {
    /// The peer had reported all that it had received.
    Orderly,
    /// The peer ended the session because of an error, without a last report.
    Aborted,
    /// The peer fell silent or broke the protocol, or its connection closed.
    Lost,
}

struct Session {
    /// `None` until the peer has answered our `HELLO`.
    peer: Option<Hello>,
    last_received: Instant,
    last_sent: Instant,
}

/// The sessions on one side of a tool. The caller passes in what happens on the network, and
/// carries out the [`Action`]s that result.
pub struct Sessions {
    me: Hello,
    started: Instant,
    now: Instant,
    next_check: Instant,
    open: BTreeMap<LinkId, Session>,
    events: VecDeque<(LinkId, SessionEvent)>,
    actions: VecDeque<Action>,
    /// The packets that wait to be carried over local links.
    local: VecDeque<(LinkId, Packet)>,
    /// The queues that its greeting lists.
    pub(crate) queues: Vec<QueueName>,
    /// The links that are channels of a [`Switchboard`](crate::Switchboard). That greets their peers,
    /// and watches their heartbeats.
    channels: BTreeSet<LinkId>,
    /// What waits for the switchboard: a packet, or the reason to drop a peer.
    on_channels: VecDeque<(LinkId, Result<Packet, ProtocolError>)>,
    warnings: VecDeque<String>,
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
            local: VecDeque::new(),
            queues: Vec::new(),
            channels: BTreeSet::new(),
            on_channels: VecDeque::new(),
            warnings: VecDeque::new(),
            leaving: false,
        }
    }

    /// A connection that this tool made is up. The side that connects sends the first `HELLO`.
    pub fn dialled(&mut self, link: LinkId, now: Instant) {
        self.set_time(now);
        if !self.leaving {
            self.send_hello(link);
        }
    }

    /// A packet has arrived, or something that is not one.
    pub fn received(&mut self, link: LinkId, frames: Result<Frames, ProtocolError>, now: Instant) {
        self.receive_packet(link, frames.and_then(Packet::decode), now);
    }

    /// Joins two parts of one process, such as a tool's source and the owner of the jobs of its
    /// standard senders. A `Sessions` can be joined to only one other.
    pub fn join(&mut self, other: &mut Self, now: Instant) {
        self.dialled(FIRST_LOCAL_LINK, now);
        self.exchange(other, now);
    }

    /// Carries the packets between two sessions that are joined.
    pub fn exchange(&mut self, other: &mut Self, now: Instant) {
        while !self.local.is_empty() || !other.local.is_empty() {
            self.carry_to(other, now);
            other.carry_to(self, now);
        }
    }

    pub(crate) fn carry_to(&mut self, other: &mut Self, now: Instant) {
        while let Some((link, packet)) = self.next_local() {
            other.receive_packet(link, Ok(packet), now);
        }
    }

    pub(crate) fn next_local(&mut self) -> Option<(LinkId, Packet)> {
        self.local.pop_front()
    }

    pub(crate) fn receive_packet(
        &mut self,
        link: LinkId,
        packet: Result<Packet, ProtocolError>,
        now: Instant,
    ) {
        self.set_time(now);
        if let Err(error) = packet.and_then(|packet| self.handle_packet(link, packet)) {
            self.reject(link, &error);
        }
    }

    pub(crate) fn receive_on_channel(&mut self, link: LinkId, event: SessionEvent) {
        if let SessionEvent::Joined(..) = event {
            self.channels.insert(link);
        }
        // A peer that has been dropped here is no longer heard.
        if self.channels.contains(&link) {
            self.events.push_back((link, event));
        }
    }

    pub(crate) fn next_on_channel(&mut self) -> Option<(LinkId, Result<Packet, ProtocolError>)> {
        self.on_channels.pop_front()
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.leaving
    }

    /// The connection has gone.
    pub fn closed(&mut self, link: LinkId) {
        self.end(link, Departure::Lost);
    }

    /// Sends a heartbeat out of turn, which shows whether the connection is still there.
    pub fn probe(&mut self, link: LinkId) {
        self.actions.push_back(Action::Send(link, Packet::Ping.encode()));
    }

    /// The next thing to do on the network.
    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When packets must next be read, or heartbeats and timeouts checked.
    pub fn deadline(&self) -> Instant {
        match (self.events.is_empty(), self.open.range(..FIRST_LOCAL_LINK).next()) {
            (false, _) => self.now,
            (true, Some(_)) => self.next_check,
            (true, None) => self.now + LONGEST_HEARTBEAT,
        }
    }

    /// Whether the peer on this link has sent its `HELLO`.
    pub fn is_greeted(&self, link: LinkId) -> bool {
        self.open.get(&link).is_some_and(|session| session.peer.is_some())
    }

    /// Whether every peer has answered our `BYE`.
    pub fn has_left(&self) -> bool {
        self.leaving && self.open.is_empty()
    }

    pub(crate) fn me(&self) -> &Hello {
        &self.me
    }

    pub(crate) fn now(&self) -> Instant {
        self.now
    }

    pub(crate) fn next_event(&mut self) -> Option<(LinkId, SessionEvent)> {
        let (link, event) = self.events.pop_front()?;
        if let SessionEvent::Left(_) = event {
            self.channels.remove(&link);
        }
        Some((link, event))
    }

    pub(crate) fn send(&mut self, link: LinkId, packet: &Packet) {
        if let Some(session) = self.open.get_mut(&link).filter(|_| !self.leaving) {
            session.last_sent = self.now;
            self.enqueue(link, packet);
        } else if self.channels.contains(&link) && !self.leaving {
            self.on_channels.push_back((link, Ok(packet.clone())));
        }
    }

    fn enqueue(&mut self, link: LinkId, packet: &Packet) {
        match link {
            FIRST_LOCAL_LINK.. => self.local.push_back((link, packet.clone())),
            _ => self.actions.push_back(Action::Send(link, packet.encode())),
        }
    }

    /// Sends `BYE` to every peer. An answer proves that all our earlier packets have arrived.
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
        self.next_check = now + self.heartbeat_for(None);
        for link in Vec::from_iter(self.open.range(..FIRST_LOCAL_LINK).map(|(&link, _)| link)) {
            let Session { peer, last_received, last_sent } = &self.open[&link];
            let interval = self.heartbeat_for(peer.as_ref());
            if now - *last_received >= self.me.timeout {
                let name = peer.as_ref().map_or("a peer", |peer| &peer.name);
                let silence = self.me.timeout;
                self.warn_once(format!("{name} was silent for {silence:?} (--peer-timeout)"));
                self.end_with_bye(link, format!("it was silent for {silence:?}"), Departure::Lost);
                continue;
            }
            let until_check = interval / CHECKS_PER_HEARTBEAT;
            if peer.is_some() && now - *last_sent + until_check >= interval {
                self.send(link, &Packet::Ping);
            }
            self.next_check = self.next_check.min(now + until_check);
        }
    }

    /// Ends the session of a peer that broke the protocol. Nobody else is affected.
    pub(crate) fn reject(&mut self, link: LinkId, error: &ProtocolError) {
        self.events
            .retain(|(from, event)| *from != link || !matches!(event, SessionEvent::Received(_)));
        if self.channels.remove(&link) {
            self.on_channels.push_back((link, Err(error.clone())));
            self.events.retain(|(from, _)| *from != link);
            return self.events.push_back((link, SessionEvent::Left(Departure::Lost)));
        }
        let peer = self.open.get(&link).and_then(|session| session.peer.as_ref());
        let name = peer.map_or("a peer", |peer| &peer.name);
        self.warn_once(format!("dropped {name}: {error}"));
        self.end_with_bye(link, error.to_string(), Departure::Lost);
    }

    fn handle_packet(&mut self, link: LinkId, packet: Packet) -> Result<(), ProtocolError> {
        if let Some(session) = self.open.get_mut(&link) {
            session.last_received = self.now;
        }
        match packet {
            Packet::Bye(reason) => self.handle_bye(link, &reason),
            Packet::Hello(_) if self.is_greeted(link) => {
                return Err(ProtocolError::Bad("a second HELLO"));
            }
            Packet::Hello(peer) if !self.leaving => self.handle_hello(link, peer)?,
            Packet::Ping if self.is_greeted(link) => {}
            packet if self.is_greeted(link) => {
                self.events.push_back((link, SessionEvent::Received(packet)))
            }
            // The peer is using a session that has ended.
            _ => self.end_with_bye(link, String::new(), Departure::Lost),
        }
        Ok(())
    }

    fn handle_bye(&mut self, link: LinkId, reason: &str) {
        let departure = if reason.is_empty() { Departure::Orderly } else { Departure::Aborted };
        if departure == Departure::Aborted {
            self.warn_once(format!("a peer dropped this tool, saying: {reason}"));
        }
        // A `BYE` that answers ours gets no answer, or the exchange would never end.
        if self.is_greeted(link) && !self.leaving {
            self.end_with_bye(link, String::new(), departure);
        } else {
            self.end(link, departure);
        }
    }

    fn handle_hello(&mut self, link: LinkId, peer: Hello) -> Result<(), ProtocolError> {
        match (self.me.role == Role::Sender, peer.role == Role::Sender) {
            (true, true) => return Err(ProtocolError::SameSide("senders")),
            (false, false) => return Err(ProtocolError::SameSide("receivers")),
            _ => {}
        }
        let round_trip = self.open.get(&link).map(|session| self.now - session.last_sent);
        if round_trip.is_none() {
            self.send_hello(link);
        }
        // This precedes any credit and any job, so no job is sent without the knowledge.
        if self.me.is_extensible && peer.is_extensible {
            self.send(link, &Packet::Extensions(Extensions::all(), self.queues.clone()));
        }
        log::debug!("{} is here", peer.name);
        let until_check = self.heartbeat_for(Some(&peer)) / CHECKS_PER_HEARTBEAT;
        self.next_check = self.next_check.min(self.now + until_check);
        self.open.entry(link).and_modify(|session| session.peer = Some(peer.clone()));
        self.events.push_back((link, SessionEvent::Joined(peer, round_trip, Place::default())));
        Ok(())
    }

    fn send_hello(&mut self, link: LinkId) {
        self.open
            .insert(link, Session { peer: None, last_received: self.now, last_sent: self.now });
        let age = self.me.age + (self.now - self.started);
        self.send(link, &Packet::Hello(Hello { age, ..self.me.clone() }));
    }

    fn end_with_bye(&mut self, link: LinkId, reason: String, departure: Departure) {
        self.enqueue(link, &Packet::Bye(reason));
        self.end(link, departure);
    }

    fn end(&mut self, link: LinkId, departure: Departure) {
        let peer = self.open.remove(&link).and_then(|session| session.peer);
        self.actions.push_back(Action::HangUp { link, greeted: peer.is_some() });
        if let Some(peer) = peer {
            log::debug!("{} has gone", peer.name);
            self.events.push_back((link, SessionEvent::Left(departure)));
        }
    }

    /// The longest time between two packets to this peer. Our own timeout counts too, as a simple
    /// worker sends a heartbeat only in answer to one.
    fn heartbeat_for(&self, peer: Option<&Hello>) -> Duration {
        let timeout = peer.map_or(Duration::MAX, |peer| peer.timeout.max(LEAST_TIMEOUT));
        LONGEST_HEARTBEAT.min(timeout.min(self.me.timeout) / 4)
    }

    /// Time in which this process was itself suspended is not held against its peers.
    fn set_time(&mut self, now: Instant) {
        let suspended = now.saturating_duration_since(self.next_check.max(self.now));
        if suspended > self.me.timeout / 4 {
            for session in self.open.values_mut() {
                session.last_received = now.min(session.last_received + suspended);
            }
        }
        self.now = now;
    }

    fn warn_once(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            log::warn!("{warning}");
            self.warnings.push_front(warning);
            self.warnings.truncate(WARNINGS_REMEMBERED);
        }
    }
}

/// All links in order, starting with the one after `last`.
pub(crate) fn round_robin<T>(
    links: &BTreeMap<LinkId, T>,
    last: LinkId,
) -> impl Iterator<Item = (LinkId, &T)> {
    let later = links.range((Bound::Excluded(last), Bound::Unbounded));
    later.chain(links.range(..=last)).map(|(&link, value)| (link, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times between the packets to an idle peer, if the two have these timeouts in seconds.
    fn silences(own: u64, peers: u64) -> Vec<Duration> {
        let hello = |role, timeout| Hello {
            role,
            id: 1,
            name: String::new(),
            max_size: 100,
            timeout: Duration::from_secs(timeout),
            age: Duration::ZERO,
            is_extensible: false,
        };
        let mut now = Instant::now();
        let mut sessions = Sessions::new(hello(Role::Sender, own), now);
        sessions.receive_packet(1, Ok(Packet::Hello(hello(Role::Worker, peers))), now);
        sessions.next_event();
        let mut sent = Vec::new();
        while sent.len() < 10 {
            sent.extend(sessions.next_action().map(|_| now));
            now = sessions.deadline();
            sessions.receive_packet(1, Ok(Packet::Ping), now);
            sessions.advance(now);
        }
        sent.windows(2).map(|pair| pair[1] - pair[0]).collect()
    }

    #[test]
    fn heartbeats_are_as_rare_as_both_timeouts_and_the_notice_of_a_close_allow() {
        for (own, peers, longest) in
            [(10, 10, 1900), (3600, 3600, 1900), (10, 1, 250), (1, 10, 250)]
        {
            let longest = Duration::from_millis(longest);
            for silence in silences(own, peers) {
                assert!(longest * 2 / 3 < silence && silence <= longest, "{silence:?}");
            }
        }
    }
}
