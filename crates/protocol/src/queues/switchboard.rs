//! Divides each connection into *channels*, one for each queue that both its ends are in.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use super::MOST_QUEUES;
use super::schedule::Schedule;
use crate::sessions::{Departure, SessionEvent};
use crate::{
    Extensions, Hello, LinkId, Packet, Place, ProtocolError, QueueName, Role, Sessions, Workers,
};

/// The channels of named queues have links from here on. That of `default` has its connection's.
const FIRST_NAMED_LINK: LinkId = 1 << 62;

/// The number by which both ends know the channel of `default`.
const DEFAULT_CHANNEL: u64 = 0;

/// A queue that nothing uses is kept this long, for workers that have yet to hear of a producer's end.
const KEPT_FOR: Duration = Duration::from_secs(60);

/// With more queues than this, an unused one is not kept.
const CROWDED: usize = MOST_QUEUES * 9 / 10;

/// One side of a tool. Its own [`Sessions`] greet the peers and watch their heartbeats. To the
/// `Sessions` of an intake or a dispatcher, it presents each channel as a link to a peer.
///
/// A device has such a state machine for each queue. Any other tool has one for all that it lists,
/// and that goes by the name `default` here.
pub struct Switchboard {
    sessions: Sessions,
    connections: BTreeMap<LinkId, Connection>,
    channels: HashMap<LinkId, Channel>,
    machines: BTreeMap<QueueName, Machine>,
    last_link: LinkId,
    schedule: Schedule,
    /// The queues that a receiver has refused, which are offered to it again in the next round.
    refused: Vec<(LinkId, QueueName)>,
    refusal: Option<String>,
}

struct Connection {
    peer: Hello,
    round_trip: Option<Duration>,
    since: Instant,
    /// What the peer supports, and the queues that it lists. It is `None` until that is known.
    offer: Option<(Extensions, Vec<QueueName>)>,
    /// The link of each channel, by its number.
    links: BTreeMap<u64, LinkId>,
}

struct Channel {
    connection: LinkId,
    number: u64,
    queue: QueueName,
}

/// What is kept for one intake or dispatcher.
#[derive(Default)]
struct Machine {
    inbox: Vec<(LinkId, SessionEvent)>,
    links: BTreeSet<LinkId>,
    unused_since: Option<Instant>,
}

impl Switchboard {
    /// `queues` are those that the tool is in, with the most urgent first. A device lists none.
    pub fn new(me: Hello, queues: Vec<QueueName>, now: Instant) -> Self {
        let mut sessions = Sessions::new(me, now);
        sessions.queues = queues;
        Self {
            sessions,
            connections: BTreeMap::new(),
            channels: HashMap::new(),
            machines: BTreeMap::from([(QueueName::DEFAULT, Machine::default())]),
            last_link: FIRST_NAMED_LINK,
            schedule: Schedule::new(now),
            refused: Vec::new(),
            refusal: None,
        }
    }

    /// Where the caller puts the packets that arrive, and finds those to send.
    pub fn sessions(&mut self) -> &mut Sessions {
        &mut self.sessions
    }

    /// The queues that it was given.
    pub fn queues(&self) -> &[QueueName] {
        &self.sessions.queues
    }

    /// Whether any peer is connected, in whatever queue.
    pub fn has_peers(&self) -> bool {
        !self.connections.is_empty()
    }

    /// Whether a peer has said `HELLO`, and has yet to say which queues it is in.
    pub fn awaits_queues(&self) -> bool {
        self.connections.values().any(|connection| connection.offer.is_none())
    }

    /// Why a receiver has refused a queue, if one has.
    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }

    /// When `advance` next has something to do, or a queue needs a turn.
    pub fn deadline(&self) -> Instant {
        self.sessions.deadline().min(self.schedule.deadline())
    }

    /// Sorts the packets that have arrived by their queues, and acts on the time.
    pub fn advance(&mut self, now: Instant) {
        self.sessions.advance(now);
        while let Some((connection, event)) = self.sessions.next_event() {
            if let Err(error) = self.handle_event(connection, event) {
                self.sessions.reject(connection, &error);
            }
        }
        if self.schedule.start_round(now) {
            self.machines.keys().for_each(|queue| self.schedule.add(queue, now));
            for (connection, queue) in std::mem::take(&mut self.refused) {
                self.offer_queue(connection, &queue);
            }
        }
    }

    /// Adds the named queues that need a turn to `due`.
    pub fn take_due(&mut self, now: Instant, due: &mut BTreeSet<QueueName>) {
        due.extend(std::iter::from_fn(|| self.schedule.take_due(now)));
    }

    /// Gives a queue a turn at this time, or earlier.
    pub fn wake(&mut self, queue: &QueueName, time: Instant) {
        self.schedule.add(queue, time);
    }

    /// Gives the state machine of a queue what has arrived for it. A sender opens a new queue here.
    pub fn deliver(&mut self, queue: &QueueName, to: &mut Sessions) {
        if !self.machines.contains_key(queue) {
            self.machines.insert(queue.clone(), Machine::default());
            for connection in Vec::from_iter(self.connections.keys().copied()) {
                self.offer_queue(connection, queue);
            }
        }
        let inbox = self.machines.get_mut(queue).map(|machine| machine.inbox.drain(..));
        inbox.into_iter().flatten().for_each(|(link, event)| to.receive_on_channel(link, event));
    }

    /// Passes on what a state machine has sent.
    pub fn collect(&mut self, from: &mut Sessions) {
        while let Some((link, packet)) = from.next_on_channel() {
            let Some(&Channel { connection, number, .. }) = self.channels.get(&link) else {
                continue;
            };
            match packet {
                Ok(packet) if number == DEFAULT_CHANNEL => self.sessions.send(connection, &packet),
                Ok(packet) => {
                    self.sessions.send(connection, &Packet::OnChannel(number, packet.into()))
                }
                Err(error) => self.sessions.reject(connection, &error),
            }
        }
    }

    /// Sends `BYE` to every peer.
    pub fn leave(&mut self) {
        self.sessions.leave();
    }

    /// Takes note of whether a queue's state machine is idle, and returns whether the queue may be
    /// forgotten. A queue is in use for as long as a sender has it open.
    pub fn has_expired(&mut self, queue: &QueueName, is_idle: bool) -> bool {
        let (now, is_sender) = (self.sessions.now(), self.is_sender());
        let is_crowded = self.machines.len() > CROWDED;
        let Some(machine) = self.machines.get_mut(queue) else { return true };
        let is_unused = is_idle && (is_sender || machine.links.is_empty());
        machine.unused_since = is_unused.then(|| machine.unused_since.unwrap_or(now));
        machine.unused_since.is_some_and(|since| is_crowded || now - since >= KEPT_FOR)
    }

    /// Closes the channels of a queue that has expired.
    pub fn forget(&mut self, queue: &QueueName) {
        self.schedule.remove(queue);
        self.refused.retain(|(_, other)| other != queue);
        for link in self.machines.remove(queue).into_iter().flat_map(|machine| machine.links) {
            if let Some(Channel { connection, number, .. }) = self.channels.remove(&link) {
                self.connections.get_mut(&connection).map(|it| it.links.remove(&number));
                self.sessions.send(connection, &Packet::Close(number, String::new()));
            }
        }
    }

    fn handle_event(&mut self, id: LinkId, event: SessionEvent) -> Result<(), ProtocolError> {
        match event {
            SessionEvent::Joined(peer, round_trip, _) => self.add_connection(id, peer, round_trip),
            SessionEvent::Left(departure) => {
                let links = self.connections.remove(&id).into_iter().flat_map(|it| it.links);
                links.for_each(|(_, link)| self.remove_channel(link, departure));
            }
            SessionEvent::Received(packet) => return self.handle_packet(id, packet),
        }
        Ok(())
    }

    fn add_connection(&mut self, id: LinkId, peer: Hello, round_trip: Option<Duration>) {
        let lists_queues = peer.is_extensible && self.sessions.me().is_extensible;
        let (since, links) = (self.sessions.now(), BTreeMap::new());
        self.connections.insert(id, Connection { peer, round_trip, since, offer: None, links });
        // A receiver does not wait for the sender's list, which would put off its first credit.
        if !self.is_sender() && QueueName::DEFAULT.is_among(self.queues()) {
            self.add_channel(id, DEFAULT_CHANNEL, QueueName::DEFAULT);
        }
        if !lists_queues {
            self.accept_offer(id, Extensions::empty(), Vec::new());
        }
    }

    /// Opens the queues that the peer shares with this tool.
    fn accept_offer(&mut self, id: LinkId, extensions: Extensions, listed: Vec<QueueName>) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        let knows_queues = extensions.contains(Extensions::QUEUES);
        let listed = if knows_queues { listed } else { vec![QueueName::DEFAULT] };
        let is_in_default = QueueName::DEFAULT.is_among(&listed);
        connection.offer = Some((extensions, listed));
        if self.is_sender() {
            let own = match self.queues() {
                [] => Vec::from_iter(self.machines.keys().cloned()),
                listed => listed.to_vec(),
            };
            own.iter().for_each(|queue| self.offer_queue(id, queue));
        } else if !is_in_default {
            self.close_channel(id, DEFAULT_CHANNEL);
        } else if !knows_queues && !QueueName::DEFAULT.is_among(self.queues()) {
            // That sender would otherwise keep its retries for this worker.
            self.sessions.send(id, &Packet::Workers(Workers::default()));
        }
    }

    fn handle_packet(&mut self, id: LinkId, packet: Packet) -> Result<(), ProtocolError> {
        if self.connections.get(&id).is_some_and(|connection| connection.offer.is_none()) {
            match packet {
                Packet::Extensions(extensions, listed) => {
                    self.accept_offer(id, extensions, listed);
                    return Ok(());
                }
                _ => self.accept_offer(id, Extensions::empty(), Vec::new()),
            }
        }
        match packet {
            Packet::Open(number, queue) => return self.accept_queue(id, number, queue),
            Packet::Close(DEFAULT_CHANNEL, _) => {
                return Err(ProtocolError::Bad("a CLOSE for the queue default"));
            }
            Packet::Close(number, reason) => {
                if let Some(queue) = self.close_channel(id, number).filter(|_| self.is_sender()) {
                    let name = self.connections.get(&id).map_or("", |it| &it.peer.name);
                    let refusal = format!("{name} refuses the queue {queue}: {reason}");
                    // A device goes on with its other queues, and so can only warn.
                    if self.queues().is_empty() && self.refusal.is_none() {
                        log::warn!("{refusal}");
                    }
                    self.refusal = Some(refusal);
                    self.refused.push((id, queue));
                }
            }
            Packet::OnChannel(number, packet) => self.route(id, number, *packet),
            packet => self.route(id, DEFAULT_CHANNEL, packet),
        }
        Ok(())
    }

    /// A packet for an unknown channel is dropped, as it may have crossed a `CLOSE`.
    fn route(&mut self, id: LinkId, number: u64, packet: Packet) {
        if let Some(&link) = self.connections.get(&id).and_then(|it| it.links.get(&number)) {
            self.post(link, SessionEvent::Received(packet));
        }
    }

    /// For a sender: opens a channel if the receiver is in that queue.
    fn offer_queue(&mut self, id: LinkId, queue: &QueueName) {
        let offer = self.connections.get(&id).and_then(|connection| connection.offer.as_ref());
        let Some(&(extensions, _)) =
            offer.filter(|(_, listed)| self.is_sender() && queue.is_among(listed))
        else {
            return;
        };
        let number = if queue.is_default() { DEFAULT_CHANNEL } else { self.last_link };
        if !queue.is_default() {
            self.sessions.send(id, &Packet::Open(number, queue.clone()));
        }
        self.add_channel(id, number, queue.clone());
        self.route(id, number, Packet::Extensions(extensions, Vec::new()));
    }

    /// For a receiver: answers an `OPEN`.
    fn accept_queue(
        &mut self,
        id: LinkId,
        number: u64,
        queue: QueueName,
    ) -> Result<(), ProtocolError> {
        let Some(Connection { links, .. }) = self.connections.get(&id) else { return Ok(()) };
        let is_new = number != DEFAULT_CHANNEL && !links.contains_key(&number);
        if self.is_sender() || !is_new || queue.is_default() || !queue.is_among(self.queues()) {
            return Err(ProtocolError::Bad("an OPEN that this tool has not invited"));
        }
        let has_place = self.machines.len() <= MOST_QUEUES || self.machines.contains_key(&queue);
        // A spool may hold a few queues more than a device takes in, so this limit is generous.
        if has_place && links.len() <= 2 * MOST_QUEUES {
            self.add_channel(id, number, queue);
        } else {
            let reason = "it holds 1,000 queues already, which is the most; use one of those";
            self.sessions.send(id, &Packet::Close(number, reason.into()));
        }
        Ok(())
    }

    fn add_channel(&mut self, id: LinkId, number: u64, queue: QueueName) {
        let rank = self.queues().iter().position(|listed| *listed == queue).unwrap_or(0) as u16;
        let machine = self.machine_of(&queue);
        let Some(connection) = self.connections.get_mut(&id) else { return };
        self.last_link += 1;
        let link = if number == DEFAULT_CHANNEL { id } else { self.last_link };
        connection.links.insert(number, link);
        let age = connection.peer.age.saturating_add(self.sessions.now() - connection.since);
        let joined = SessionEvent::Joined(
            Hello { age, ..connection.peer.clone() },
            connection.round_trip,
            Place { queue: queue.clone(), rank },
        );
        self.machines.entry(machine).or_default().links.insert(link);
        self.channels.insert(link, Channel { connection: id, number, queue });
        self.post(link, joined);
    }

    /// Returns the channel's queue, if it was open.
    fn close_channel(&mut self, id: LinkId, number: u64) -> Option<QueueName> {
        let link = self.connections.get_mut(&id)?.links.remove(&number)?;
        let queue = self.channels.get(&link)?.queue.clone();
        self.remove_channel(link, Departure::Orderly);
        Some(queue)
    }

    fn remove_channel(&mut self, link: LinkId, departure: Departure) {
        self.post(link, SessionEvent::Left(departure));
        if let Some(Channel { queue, .. }) = self.channels.remove(&link) {
            let machine = self.machine_of(&queue);
            self.machines.get_mut(&machine).map(|machine| machine.links.remove(&link));
        }
    }

    fn post(&mut self, link: LinkId, event: SessionEvent) {
        let Some(name) = self.channels.get(&link).map(|it| self.machine_of(&it.queue)) else {
            return;
        };
        self.schedule.add(&name, self.sessions.now());
        self.machines.entry(name).or_default().inbox.push((link, event));
    }

    fn machine_of(&self, queue: &QueueName) -> QueueName {
        if self.queues().is_empty() { queue.clone() } else { QueueName::DEFAULT }
    }

    fn is_sender(&self) -> bool {
        self.sessions.me().role == Role::Sender
    }
}
