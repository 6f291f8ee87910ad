//! Carries packets between sessions and sockets. A bind is a ROUTER, and each connect a DEALER.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::task::Poll;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fanpipe_net::{
    Attachment, Endpoint, Mode, Pattern, Ports, Side, SocketOptions, Wait, Watch, frames,
};
use fanpipe_protocol::{Action, Frames, LinkId, ProtocolError, QueueName, Sessions};

use crate::config::Settings;

/// After this many packets from one socket, the tool attends to other things.
const PACKETS_PER_TURN: usize = 256;

/// A ROUTER does not say which connection has closed, but soon refuses to send on it. So this long
/// after a disconnect, every peer is sent a packet to find out.
const PROBE_AFTER: Duration = Duration::from_millis(10);

/// The probe waits this much longer for each peer, so that a crowd which comes and goes cannot keep
/// the tool busy with probes.
const PROBE_DELAY_PER_PEER: Duration = Duration::from_micros(100);

/// How long peers have to acknowledge that we are closing.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Where a link's packets go.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Route {
    port: usize,
    /// The ROUTER's name for the connection. A DEALER has only one.
    peer: Option<Bytes>,
}

/// The sockets of one reliable source or sink, and which connection belongs to which session.
pub struct SessionSockets {
    ports: Ports,
    routes: HashMap<LinkId, Route>,
    links: HashMap<Route, LinkId>,
    last_link: LinkId,
    /// Links whose connections have gone. They end once their last packets have been read.
    broken: HashSet<LinkId>,
    probe_at: Option<Instant>,
    /// For each port, the links whose peers have said hello.
    greeted: Vec<BTreeSet<LinkId>>,
    close_deadline: Option<Instant>,
}

impl SessionSockets {
    /// In auto mode it also returns the ports for standard peers. Those are in `default`, so a tool
    /// whose `queues` leave that out has none.
    pub fn open(
        mode: Mode,
        queues: &[QueueName],
        endpoints: &[Endpoint],
        side: Side,
        settings: &Settings,
    ) -> anyhow::Result<(Self, Option<Ports>)> {
        let limits = settings.socket_limits();
        let mode = if QueueName::DEFAULT.is_among(queues) { mode } else { Mode::Reliable };
        let (ports, standard) = match mode {
            Mode::Auto => {
                let [reliable, standard] = Ports::open_twins(endpoints, side, limits)?;
                (reliable, Some(standard))
            }
            _ => (
                Ports::open(endpoints, side, mode, SocketOptions::new(Pattern::Sessions, limits))?,
                None,
            ),
        };
        let sockets = Self {
            ports,
            routes: HashMap::new(),
            links: HashMap::new(),
            last_link: 0,
            broken: HashSet::new(),
            probe_at: None,
            greeted: vec![BTreeSet::new(); endpoints.len()],
            close_deadline: None,
        };
        Ok((sockets, standard))
    }

    /// Tells the sessions all that has happened on the network.
    pub fn receive(&mut self, sessions: &mut Sessions, now: Instant) -> anyhow::Result<()> {
        for port in 0..self.ports.all.len() {
            let changes = self.ports.all[port].advance(&self.ports.options, now)?;
            let dialled = Route { port, peer: None };
            match (self.ports.all[port].is_bound(), changes.departures > 0) {
                (true, true) => {
                    let delay = PROBE_AFTER + PROBE_DELAY_PER_PEER * self.links.len() as u32;
                    self.probe_at.get_or_insert(now + delay);
                }
                (false, true) => match self.links.get(&dialled) {
                    Some(&link) => drop(self.broken.insert(link)),
                    None => self.ports.all[port].hang_up(false, now),
                },
                (false, false) if changes.arrivals > 0 && !self.ports.all[port].is_hanging_up() => {
                    sessions.dialled(self.link_for(dialled), now);
                }
                _ => {}
            }
            if self.ports.all[port].is_idle() || self.read_port(port, sessions, now)? {
                let on_port = |link: &_| self.routes.get(link).is_none_or(|to| to.port == port);
                self.broken.extract_if(on_port).for_each(|link| sessions.closed(link));
            }
        }
        if self.probe_at.take_if(|due| *due <= now).is_some() {
            self.greeted.iter().flatten().for_each(|&link| sessions.probe(link));
        }
        Ok(())
    }

    /// Sends the packets that the sessions have queued, and drops the links that they have ended.
    pub fn transmit(&mut self, sessions: &mut Sessions, now: Instant) -> zmq::Result<()> {
        while let Some(action) = sessions.next_action() {
            match action {
                Action::Send(link, frames) => self.send(link, frames)?,
                Action::HangUp { link, greeted } => self.hang_up(link, greeted, now),
            }
        }
        Ok(())
    }

    /// Starts the close timeout. Returns true on the first call, when the caller should tell its
    /// peers.
    pub fn begin_closing(&mut self, now: Instant) -> bool {
        let first = self.close_deadline.is_none();
        self.close_deadline.get_or_insert(now + CLOSE_TIMEOUT);
        first
    }

    /// Ready once every peer has acknowledged the close, or the timeout has passed.
    pub fn has_left(&self, sessions: &Sessions, now: Instant) -> Poll<()> {
        match sessions.has_left() || self.close_deadline.is_some_and(|due| now >= due) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }

    /// Whether another peer may still arrive: on a public bind, or on a connect that has none yet.
    pub fn may_get_peers(&self, standard: Option<&Ports>) -> bool {
        self.ports
            .all
            .iter()
            .zip(&self.in_use(standard))
            .any(|(port, in_use)| port.is_public() || !(port.is_bound() || *in_use))
    }

    pub fn attachments(&self, standard: Option<&Ports>) -> Vec<Attachment> {
        let mut attachments = self.ports.attachments();
        let twins = standard.into_iter().flat_map(Ports::attachments);
        attachments.iter_mut().zip(twins).for_each(|(attachment, twin)| attachment.merge(twin));
        attachments
    }

    pub fn waiting(&self, standard: Option<&Ports>) -> Option<Wait> {
        self.ports.waiting_for(&self.in_use(standard), standard)
    }

    /// For each endpoint, whether it has a peer of either kind.
    fn in_use(&self, standard: Option<&Ports>) -> Vec<bool> {
        let mut in_use = Vec::from_iter(self.greeted.iter().map(|links| !links.is_empty()));
        let twins = standard.into_iter().flat_map(|ports| &ports.all);
        in_use.iter_mut().zip(twins).for_each(|(in_use, twin)| *in_use |= twin.peers() > 0);
        in_use
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.ports.watch(watch, |_| Some(zmq::POLLIN));
        self.probe_at.into_iter().for_each(|due| watch.deadline(due));
        if !self.broken.is_empty() {
            watch.deadline(Instant::now());
        }
    }

    /// Returns whether it has read all there is.
    fn read_port(
        &mut self,
        port: usize,
        sessions: &mut Sessions,
        now: Instant,
    ) -> zmq::Result<bool> {
        for _ in 0..PACKETS_PER_TURN {
            let socket = self.ports.all[port].socket();
            // No valid packet has a fourth frame, so four are enough to recognise an invalid one.
            let mut frames = frames::receive(socket, 4)?.into_iter();
            if frames.len() == 0 {
                return Ok(true);
            }
            let link = match self.ports.all[port].is_bound() {
                true => Some(self.link_for(Route { port, peer: frames.next() })),
                false => self.links.get(&Route { port, peer: None }).copied(),
            };
            let packet = match (frames.next(), frames.next(), frames.next()) {
                (Some(header), body, None) => Ok(Frames { header, body }),
                _ => Err(ProtocolError::Foreign),
            };
            if let Some(link) = link {
                sessions.received(link, packet, now);
                if sessions.is_greeted(link) {
                    self.greeted[port].insert(link);
                }
                // If that has ended the session, the next packet belongs to a new link.
                self.transmit(sessions, now)?;
            }
        }
        Ok(false)
    }

    fn link_for(&mut self, route: Route) -> LinkId {
        *self.links.entry(route).or_insert_with_key(|route| {
            self.last_link += 1;
            self.routes.insert(self.last_link, route.clone());
            self.last_link
        })
    }

    fn send(&mut self, link: LinkId, Frames { header, body }: Frames) -> zmq::Result<()> {
        let Some(route) = self.routes.get(&link).filter(|_| !self.broken.contains(&link)) else {
            return Ok(());
        };
        let socket = self.ports.all[route.port].socket_mut();
        let mut frames = route.peer.iter().chain([&header]).chain(&body).peekable();
        while let Some(frame) = frames.next() {
            match frames::send(socket, frame, frame, frames.peek().is_some()) {
                // Credit keeps the queue far from full, unless the peer has stopped reading.
                Err(zmq::Error::EHOSTUNREACH | zmq::Error::EAGAIN) => {
                    self.broken.insert(link);
                    break;
                }
                result => result?,
            }
        }
        Ok(())
    }

    fn hang_up(&mut self, link: LinkId, greeted: bool, now: Instant) {
        let Some(route) = self.routes.remove(&link) else { return };
        self.links.remove(&route);
        self.ports.all[route.port].hang_up(greeted, now);
        self.greeted[route.port].remove(&link);
    }
}
