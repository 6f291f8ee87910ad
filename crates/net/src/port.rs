//! One socket on one endpoint, and who is connected to it.

use std::os::fd::RawFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Context;
use fanpipe_os::{EndpointFiles, open_endpoints};

use crate::address::{Address, Endpoint};
use crate::handshake::{Cause, Failures};
use crate::ipc::SocketFile;
use crate::listener::{LONGEST_PROBE, Listener, PROBE_MARK};
use crate::monitor::{Event, Monitor};
use crate::monitored::{Connection, MonitoredSocket};
use crate::options::{Pattern, SocketOptions, mark};
use crate::raw;
use crate::security::credentials;
use crate::security::refusal::Refusal;
use crate::target::Target;
use crate::twin::{SharedTurn, Turn, Twin};
use crate::watch::Watch;

/// How long a tool waits at its start for a name that it can do without. A mistyped name fails
/// sooner, and is an error. A lookup that takes longer goes on in the background.
pub const LOOKUP_GRACE: Duration = Duration::from_secs(1);

/// After a wrong socket type or an oversize frame libzmq gives up a connection for good, without
/// a word. If it has not announced a retry this long after a disconnect, we dial again.
const REDIAL_AFTER: Duration = Duration::from_millis(250);

/// A socket that is about to be replaced gets this long to send its last packets.
const HANG_UP_AFTER: Duration = Duration::from_millis(100);

/// A name with several addresses may list them in a new order at each lookup. A peer that has just
/// left gets this long to come back on its address, since a new socket starts with an empty queue.
const KEEP_ADDRESS_FOR: Duration = Duration::from_secs(30);

/// Each attempt to reach an absent peer costs time and wakes the main thread, whose turn visits
/// every port. So a process with more endpoints than this tries less often, and is not woken.
const MANY_ENDPOINTS: u64 = 32;
const SLOW_RETRY: Duration = Duration::from_secs(1);
const SLOW_LOOK: Duration = Duration::from_millis(100);

/// A reliable twin dials only once, so libzmq's own next attempt is put off for this long.
const NO_RETRY_MS: i32 = 3_600_000;

pub struct Port {
    pub endpoint: Endpoint,
    current: MonitoredSocket,
    /// For a connect: where its peer is.
    target: Option<Target>,
    twin: Option<Twin>,
    has_logged_lookup: bool,
    last_connection: Option<Instant>,
    last_departure: Option<Instant>,
    /// The recent connections that ended in their handshake.
    pub(super) failures: Option<Failures>,
    /// The kinds of refusal that have been logged. A connect forgets them once it is admitted.
    refusals: Vec<Refusal>,
    /// Whether any handshake has failed over a password or a key.
    pub(super) has_refused: bool,
    pub has_had_peer: bool,
    /// Whether the last attempt to connect has failed.
    is_retrying: bool,
    /// Whether the peer has hung up on a standard twin, whose turn is therefore about to end.
    is_refused: bool,
    is_idle: bool,
    file: Option<SocketFile>,
    _reserved: EndpointFiles,
}

impl Port {
    /// Opens a port that the tool can do without, so its name gets only `LOOKUP_GRACE`.
    pub fn open(endpoint: &Endpoint, options: &SocketOptions) -> anyhow::Result<Self> {
        let mut port = Self::start(endpoint, options)?;
        port.await_lookup(Instant::now() + LOOKUP_GRACE)?;
        Ok(port)
    }

    /// Binds, or prepares to connect. `await_lookup` should follow.
    pub(super) fn start(endpoint: &Endpoint, options: &SocketOptions) -> anyhow::Result<Self> {
        match endpoint {
            Endpoint::Bind(address) => Self::bind(address, options),
            Endpoint::Connect(address) => Self::connect(address, options),
        }
        .with_context(|| cannot_open(endpoint))
    }

    /// The same for the reliable and the standard port of an endpoint in auto mode.
    pub(super) fn start_twins(
        endpoint: &Endpoint,
        options: [&SocketOptions; 2],
    ) -> anyhow::Result<[Self; 2]> {
        match endpoint {
            Endpoint::Bind(address) => Self::bind_twins(address, options),
            Endpoint::Connect(address) => Self::connect_twins(address, options),
        }
        .with_context(|| cannot_open(endpoint))
    }

    /// Dials if the peer's address is known by `deadline`. Returns whether the port is ready for a
    /// peer, or an error if its name does not resolve.
    pub(super) fn await_lookup(&mut self, deadline: Instant) -> anyhow::Result<bool> {
        if let Some(name) = self.target.as_ref().and_then(Target::name) {
            name.await_answer(deadline);
        }
        self.dial().with_context(|| cannot_open(&self.endpoint))?;
        Ok(self.is_bound() || self.current.route.is_some())
    }

    fn new(endpoint: Endpoint, options: &SocketOptions) -> anyhow::Result<Self> {
        let reserved = EndpointFiles::reserve()?;
        Ok(Self {
            current: MonitoredSocket::new(options, matches!(endpoint, Endpoint::Bind(_)))?,
            endpoint,
            target: None,
            twin: None,
            has_logged_lookup: false,
            last_connection: None,
            last_departure: None,
            failures: None,
            refusals: Vec::new(),
            has_refused: false,
            has_had_peer: false,
            is_retrying: false,
            is_refused: false,
            is_idle: false,
            file: None,
            _reserved: reserved,
        })
    }

    fn bind(address: &Address, options: &SocketOptions) -> anyhow::Result<Self> {
        let options = if address.is_private() { &options.private() } else { options };
        let mut port = Self::new(Endpoint::Bind(address.clone()), options)?;
        match address {
            Address::Ipc(path) => {
                port.file = Some(SocketFile::claim(path, || port.current.bind(address))?)
            }
            Address::Tcp { host, port: number } => {
                port.endpoint = Endpoint::Bind(port.current.bind_tcp(host, *number)?)
            }
        }
        credentials::warn_if_exposed(port.endpoint.address());
        Ok(port)
    }

    fn bind_twins(address: &Address, options: [&SocketOptions; 2]) -> anyhow::Result<[Self; 2]> {
        let (listener, [reliable, standard]) = Listener::bind(address, options[0].kernel_buffer)?;
        let listener = Rc::new(listener);
        credentials::warn_if_exposed(&listener.address);
        let open = |options, channel| {
            let mut port = Self::new(Endpoint::Bind(listener.address.clone()), options)?;
            port.current.accept_from(channel, &listener.address)?;
            anyhow::Ok(Self { twin: Some(Twin::Bound { _listener: Rc::clone(&listener) }), ..port })
        };
        Ok([open(options[0], reliable)?, open(options[1], standard)?])
    }

    fn connect(address: &Address, options: &SocketOptions) -> anyhow::Result<Self> {
        let target = Some(Target::new(address, Instant::now())?);
        Ok(Self { target, ..Self::new(Endpoint::Connect(address.clone()), options)? })
    }

    fn connect_twins(address: &Address, options: [&SocketOptions; 2]) -> anyhow::Result<[Self; 2]> {
        let turn = SharedTurn::default();
        let standard = Self {
            twin: Some(Twin::Standard(turn.clone())),
            ..Self::connect(address, options[1])?
        };
        let reliable = Self::new(standard.endpoint.clone(), options[0])?;
        Ok([Self { twin: Some(Twin::Reliable(turn)), ..reliable }, standard])
    }

    pub fn socket(&self) -> &zmq::Socket {
        self.current.socket.get()
    }

    pub fn socket_mut(&mut self) -> &mut zmq::Socket {
        self.current.socket.get_mut()
    }

    pub fn peers(&self) -> usize {
        self.current.peers
    }

    /// Whether it is a bind that peers may come to at any time.
    pub fn is_public(&self) -> bool {
        self.is_bound() && !self.endpoint.address().is_private()
    }

    pub fn is_bound(&self) -> bool {
        matches!(self.endpoint, Endpoint::Bind(_))
    }

    pub fn connections(&self) -> impl Iterator<Item = RawFd> {
        self.current.connections.keys().copied()
    }

    /// The connection that has this descriptor, as of the last call to `advance`.
    pub fn connection(&self, descriptor: RawFd) -> Option<Connection> {
        self.current.connections.get(&descriptor).copied()
    }

    /// Watches the monitor, and the socket for these `events`.
    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>, events: Option<zmq::PollEvents>) {
        events.into_iter().for_each(|events| watch.socket(&self.current.socket, events));
        match &self.current.monitor {
            _ if self.is_retrying && has_many_endpoints() => {
                watch.deadline(Instant::now() + SLOW_LOOK);
            }
            Some(monitor) => monitor.watch(watch),
            None => {}
        }
    }

    /// Catches up with the monitor.
    pub fn advance(&mut self, options: &SocketOptions, now: Instant) -> anyhow::Result<Changes> {
        if let Some(file) = &mut self.file {
            // Unbinding first would end the connections that still work.
            let address = self.endpoint.address();
            file.restore(now, address.is_private(), || self.current.bind(address))?;
        }
        let mut changes = Changes::default();
        self.is_idle = self.current.socket.take_idle();
        while let Some(event) = self.current.monitor.as_ref().and_then(Monitor::next) {
            // A peer's last messages may have come since the sleep, and must be read with its end.
            self.is_idle = false;
            self.note(event, now, &mut changes);
        }
        if changes.arrivals > 0 {
            // Makes the socket adopt the new peer now; a send would do so only once a millisecond.
            self.current.socket.events();
        }
        self.take_turns(options)?;
        if self.current.hang_up_at.is_some_and(|due| now >= due) {
            self.redial(options)?;
            return Ok(Changes::default());
        }
        // Messages that came before the disconnect would go down with the socket.
        if self.current.redial_at.is_some_and(|due| now >= due) && !self.has_input() {
            if self.has_had_peer && self.failures.is_none() && !self.is_resting() {
                log::warn!(
                    "{} broke the protocol or sent a frame far over --max-size; what it had in transit is lost",
                    self.endpoint.address()
                );
            }
            self.redial(options)?;
        }
        if !self.is_resting() {
            self.follow_name(options, now)?;
        }
        // A stock ZeroMQ program of the wrong socket type dials a bind only once.
        let must_repeat = self.has_had_peer || !self.is_bound();
        self.failures = self.failures.and_then(|failures| failures.advance(must_repeat, now));
        Ok(changes)
    }

    /// Gives up a peer that `was_greeted`, or not. A connect then starts again with a new socket,
    /// as the old one would carry what was meant for this peer over to the next.
    pub fn hang_up(&mut self, was_greeted: bool, now: Instant) {
        if !self.is_bound() && !self.is_hanging_up() {
            self.failures = (!was_greeted).then(|| Failures::add(None, Cause::NoHello, now));
            self.current.hang_up_at = Some(now + HANG_UP_AFTER);
        }
    }

    pub fn is_hanging_up(&self) -> bool {
        self.current.hang_up_at.is_some()
    }

    fn note(&mut self, event: Event, now: Instant, changes: &mut Changes) {
        let dialled = !self.is_bound();
        let current = &mut self.current;
        match event {
            Event::Opened(descriptor) => {
                current.add_connection(descriptor);
                self.last_connection = Some(now);
            }
            Event::Refused(refusal) => {
                self.has_refused = true;
                current.failure_cause = Some(Cause::Security(refusal));
                // The ZAP handler has already logged the peers that it denied.
                let is_logged = !dialled && refusal == Refusal::Denied;
                if !is_logged && !self.refusals.contains(&refusal) {
                    self.refusals.push(refusal);
                    let reason = refusal.describe(!dialled);
                    log::warn!("cannot work with a peer on {}: {reason}", self.endpoint.address());
                }
            }
            Event::HandshakeAborted => {
                current.failure_cause.get_or_insert(Cause::PeerHungUp);
            }
            Event::Greeted => {
                self.is_refused = false;
                current.peers += 1;
                changes.arrivals += 1;
                (self.failures, self.has_had_peer) = (None, true);
                self.refusals.retain(|_| !dialled);
                log::debug!("a peer joined on {}", self.endpoint.address());
            }
            Event::Closed(descriptor) => {
                current.connections.remove(&descriptor);
                current.redial_at = dialled.then(|| now + REDIAL_AFTER);
                // While a handshake is open, it is the likeliest thing to have ended.
                let cause = current.failure_cause.take().unwrap_or(Cause::SocketType);
                if current.peers <= current.connections.len() {
                    // A handshake that has timed out says nothing about the peer's protocol.
                    let was_prompt =
                        self.last_connection.is_some_and(|time| now - time < LONGEST_PROBE / 2);
                    self.is_refused = was_prompt
                        && matches!(self.twin, Some(Twin::Standard(_)))
                        && !matches!(cause, Cause::Security(_));
                    if !self.is_refused {
                        self.failures = Some(Failures::add(self.failures, cause, now));
                    }
                } else {
                    current.peers -= 1;
                    changes.departures += 1;
                    self.last_departure = Some(now);
                    log::debug!("a peer left {}", self.endpoint.address());
                }
            }
            Event::Retrying if matches!(self.twin, Some(Twin::Reliable(_))) => {
                current.hang_up_at.get_or_insert(now + HANG_UP_AFTER);
            }
            Event::Retrying => {
                // A name such as localhost may be served over either family.
                let try_other_family = !self.has_had_peer
                    && self.target.as_ref().is_some_and(Target::has_both_families);
                let delay = if has_many_endpoints() { SLOW_RETRY } else { REDIAL_AFTER };
                current.redial_at =
                    try_other_family.then(|| current.redial_at.unwrap_or(now + delay));
                self.is_retrying = true;
            }
            Event::Gone => {}
        }
        if !current.connections.is_empty() {
            (current.redial_at, self.is_retrying) = (None, false);
        }
    }

    /// Whether a peer would take a message now.
    pub fn has_room(&self) -> bool {
        self.peers() > 0 && self.current.socket.events().contains(zmq::POLLOUT)
    }

    pub fn has_input(&self) -> bool {
        self.current.socket.events().contains(zmq::POLLIN)
    }

    /// Whether the sleep before the last `advance` has shown that there is nothing to receive. Unlike
    /// `has_input`, this costs no system call.
    pub fn is_idle(&self) -> bool {
        self.is_idle
    }

    fn is_resting(&self) -> bool {
        self.twin.as_ref().is_some_and(Twin::is_resting)
    }

    /// Dials, unless the socket has done so already or the first lookup is still running.
    fn dial(&mut self) -> anyhow::Result<()> {
        if let (Some(target), None) = (&self.target, &self.current.route)
            && !self.is_resting()
            && let Some(route) = target.route()?
        {
            if has_many_endpoints() {
                self.socket().set_reconnect_ivl_max(SLOW_RETRY.as_millis() as i32)?;
            }
            if let Some(Twin::Standard(_)) = self.twin {
                mark(self.current.socket.get(), PROBE_MARK)?;
                self.socket().set_handshake_ivl(LONGEST_PROBE.as_millis() as i32)?;
            }
            self.current.dial(route)?;
        }
        Ok(())
    }

    /// Passes the turn to the twin after a refusal, or dials if the twin has passed it here.
    fn take_turns(&mut self, options: &SocketOptions) -> anyhow::Result<()> {
        let (Some(Twin::Standard(shared) | Twin::Reliable(shared)), was_refused) =
            (&self.twin, std::mem::take(&mut self.is_refused))
        else {
            return Ok(());
        };
        let (turn, route) = (shared.borrow().clone(), self.current.route.clone());
        match (matches!(self.twin, Some(Twin::Standard(_))), turn, route) {
            (true, Turn::Standard, Some(route)) if was_refused => {
                shared.replace(Turn::Trial(route));
                fanpipe_os::wake();
            }
            // A name that does not resolve is reported by `follow_name`.
            (true, Turn::Standard, None) => drop(self.dial()),
            // Messages that came from an earlier peer would go down with the socket.
            (true, Turn::Reliable, Some(_)) if !self.has_input() => {
                if options.pattern == Pattern::Push && self.last_departure.take().is_some() {
                    log::warn!(
                        "a fanpipe tool has replaced the standard receiver at {}; what ZeroMQ had still queued for that is lost",
                        self.endpoint.address()
                    );
                }
                self.current = MonitoredSocket::new(options, false)?;
                (self.is_retrying, self.failures) = (false, None);
            }
            (false, Turn::Trial(route), None) => {
                self.socket().set_reconnect_ivl(NO_RETRY_MS)?;
                self.current.dial(route)?;
            }
            (false, Turn::Trial(_), Some(_)) if self.current.peers > 0 => {
                drop(shared.replace(Turn::Reliable))
            }
            _ => {}
        }
        Ok(())
    }

    fn redial(&mut self, options: &SocketOptions) -> anyhow::Result<()> {
        if let Some(Twin::Reliable(turn)) = &self.twin {
            turn.take();
            fanpipe_os::wake();
        }
        if !self.has_had_peer {
            self.target.iter_mut().for_each(Target::switch_family);
        }
        self.current = MonitoredSocket::new(options, false)?;
        self.dial()
    }

    /// While the peer is absent, looks its name up again and again, so that it may move.
    fn follow_name(&mut self, options: &SocketOptions, now: Instant) -> anyhow::Result<()> {
        let Some(target) = self.target.as_ref().filter(|_| self.current.peers == 0) else {
            return Ok(());
        };
        let Some(name) = target.name() else { return Ok(()) };
        name.refresh(now);
        let address = self.endpoint.address();
        let may_come_back = self.last_departure.is_some_and(|left| now - left < KEEP_ADDRESS_FOR);
        match (target.route(), &self.current.route) {
            (Ok(_), Some(old)) if may_come_back && target.lists(old) => {}
            (Ok(Some(_)), None) => self.dial()?,
            (Ok(Some(route)), Some(old))
                if route != *old && self.current.connections.is_empty() && !self.has_input() =>
            {
                let level = match self.last_departure.take() {
                    Some(_) => log::Level::Warn,
                    None => log::Level::Debug,
                };
                log::log!(
                    level,
                    "{address} is now at {}; ZeroMQ discards what it had queued for {}",
                    route.address,
                    old.address
                );
                self.current = MonitoredSocket::new(options, false)?;
                self.dial()?;
            }
            (Err(error), _) if !self.has_logged_lookup => {
                self.has_logged_lookup = true;
                log::warn!("cannot connect to {address} yet, and will keep trying: {error}");
            }
            _ => {}
        }
        Ok(())
    }

    /// Tells the peers that they should send no more, and leaves the connections open for what is on
    /// its way. A libzmq sender then keeps its queue for its next receiver.
    pub fn turn_senders_away(
        &mut self,
        options: &SocketOptions,
        now: Instant,
    ) -> anyhow::Result<()> {
        // The first call after a sleep may rely on what that has shown. The second one must not.
        self.advance(options, now)?;
        let copy = |connection: &Connection| {
            Some((
                *connection,
                raw::with_descriptor(connection.descriptor, |fd| fd.try_clone_to_owned()).ok()?,
            ))
        };
        let copies = Vec::from_iter(self.current.connections.values().filter_map(copy));
        // libzmq announces a disconnect before it closes the descriptor. So the copy of a connection
        // that is still known after this cannot be of something else.
        self.advance(options, now)?;
        for (connection, copy) in copies {
            if self.connection(connection.descriptor) == Some(connection) {
                let _ = rustix::net::shutdown(copy, rustix::net::Shutdown::Write);
            }
        }
        Ok(())
    }

    /// Closes the socket but lets it write out what it has. The monitor says when that is over.
    pub(crate) fn close_gently(mut self) -> zmq::Result<Option<Monitor>> {
        self.socket().set_linger(-1)?;
        Ok(self.current.monitor.take())
    }

    /// Closes the socket in the same way, and waits until it has written everything or `deadline`
    /// has come.
    pub fn close_by(self, deadline: Instant) {
        if let Ok(Some(monitor)) = self.close_gently() {
            while !monitor.is_gone() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_micros(200));
            }
            // Its socket may still send events, which would block libzmq without a reader.
            std::mem::forget(monitor);
        }
    }
}

/// Reports what would keep a port from opening, as far as that is possible without meeting a peer.
/// A socket that is opened only to be closed again could be sent messages, and would lose them.
pub fn check_endpoint(endpoint: &Endpoint) -> anyhow::Result<()> {
    let checked = match (endpoint, endpoint.address()) {
        (_, Address::Ipc(path)) => socket2::SockAddr::unix(path).map(drop).map_err(Into::into),
        (Endpoint::Connect(_), Address::Tcp { host, .. }) => crate::resolve(host).map(drop),
        (Endpoint::Bind(_), address @ Address::Tcp { host, port }) => {
            crate::listener::bind_tcp(host, *port).map(|_| credentials::warn_if_exposed(address))
        }
    };
    checked.with_context(|| cannot_open(endpoint))
}

fn cannot_open(endpoint: &Endpoint) -> String {
    match endpoint {
        Endpoint::Bind(address) => format!("cannot bind {address}"),
        Endpoint::Connect(address) => format!("cannot connect to {address}"),
    }
}

fn has_many_endpoints() -> bool {
    open_endpoints() > MANY_ENDPOINTS
}

/// What happened to a port's peers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Changes {
    pub arrivals: usize,
    pub departures: usize,
}
