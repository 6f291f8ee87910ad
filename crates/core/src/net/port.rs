//! One socket on one endpoint, and who is connected to it.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use socket2::{SockRef, TcpKeepalive};

use super::address::{Address, Endpoint, resolve};
use super::handshake::{Cause, Failures};
use super::ipc::SocketFile;
use super::monitor::{Event, Monitor};
use super::options::SocketOptions;
use super::raw;
use super::security::credentials;
use super::security::refusal::Refusal;
use crate::process::watch::Watch;

/// After a wrong socket type or an oversize frame libzmq gives up a connection for good, without
/// a word. If it has not announced a retry this long after a disconnect, we dial again.
const REDIAL_AFTER: Duration = Duration::from_millis(250);

/// A socket that is about to be replaced gets this long to send its last packets.
const HANG_UP_AFTER: Duration = Duration::from_millis(100);

/// These settings detect a vanished host within half a minute.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(15))
    .with_interval(Duration::from_secs(5))
    .with_retries(3);

pub struct Port {
    pub endpoint: Endpoint,
    current: MonitoredSocket,
    /// For a connect: the host's address families, as `true` for IPv6. The first is the one in use.
    families: Vec<bool>,
    /// The recent connections that ended in their handshake.
    pub(super) failures: Option<Failures>,
    /// The kinds of refusal that have been logged. A connect forgets them once it is admitted.
    refusals: Vec<Refusal>,
    pub has_had_peer: bool,
    _file: Option<SocketFile>,
}

/// A socket, with what its monitor has told us. Reconnecting replaces all of it.
struct MonitoredSocket {
    socket: zmq::Socket,
    monitor: Option<Monitor>,
    connections: HashSet<RawFd>,
    /// How many of the connections have finished their handshake.
    peers: usize,
    /// Why a handshake failed. libzmq reports that just before it reports the disconnect.
    failure_cause: Option<Cause>,
    redial_at: Option<Instant>,
    /// Like `redial_at`, but whatever the state of the connection.
    hang_up_at: Option<Instant>,
}

impl Port {
    pub fn open(endpoint: &Endpoint, options: &SocketOptions) -> anyhow::Result<Self> {
        match endpoint {
            Endpoint::Bind(address) => {
                Self::bind(address, options).with_context(|| format!("cannot bind {address}"))
            }
            Endpoint::Connect(address) => Self::connect(address, options)
                .with_context(|| format!("cannot connect to {address}")),
        }
    }

    fn new(
        endpoint: Endpoint,
        current: MonitoredSocket,
        families: Vec<bool>,
        file: Option<SocketFile>,
    ) -> Self {
        Self {
            endpoint,
            current,
            families,
            failures: None,
            refusals: Vec::new(),
            has_had_peer: false,
            _file: file,
        }
    }

    fn bind(address: &Address, options: &SocketOptions) -> anyhow::Result<Self> {
        let mut current = MonitoredSocket::new(options, true)?;
        let (address, file) = match address {
            Address::Ipc(path) => {
                (address.clone(), Some(SocketFile::claim(path, || current.bind(address))?))
            }
            Address::Tcp { host, port } => (current.bind_tcp(host, *port)?, None),
        };
        credentials::warn_if_exposed(&address);
        Ok(Self::new(Endpoint::Bind(address), current, Vec::new(), file))
    }

    fn connect(address: &Address, options: &SocketOptions) -> anyhow::Result<Self> {
        let mut families = vec![false];
        if let Address::Tcp { host, port } = address {
            ensure!(
                host != "*" && *port != 0,
                "* and port 0 are for binding; name the host and port of the peer"
            );
            families = resolve(host)?.iter().map(IpAddr::is_ipv6).collect();
            families.dedup();
        }
        let current = MonitoredSocket::dial(address, families[0], options)?;
        Ok(Self::new(Endpoint::Connect(address.clone()), current, families, None))
    }

    pub fn socket(&self) -> &zmq::Socket {
        &self.current.socket
    }

    pub fn socket_mut(&mut self) -> &mut zmq::Socket {
        &mut self.current.socket
    }

    pub fn peers(&self) -> usize {
        self.current.peers
    }

    pub fn is_bound(&self) -> bool {
        matches!(self.endpoint, Endpoint::Bind(_))
    }

    pub fn connections(&self) -> impl Iterator<Item = RawFd> {
        self.current.connections.iter().copied()
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.current.monitor.iter().for_each(|monitor| monitor.watch(watch));
    }

    /// Catches up with the monitor.
    pub fn advance(&mut self, options: &SocketOptions, now: Instant) -> anyhow::Result<Changes> {
        let mut changes = Changes::default();
        while let Some(event) = self.current.monitor.as_ref().and_then(Monitor::next) {
            self.note(event, now, &mut changes);
        }
        if changes.arrivals > 0 {
            // Makes the socket adopt the new peer now; a send would do so only once a millisecond.
            let _ = self.socket().get_events();
        }
        if self.current.hang_up_at.is_some_and(|due| now >= due) {
            self.redial(options)?;
            return Ok(Changes::default());
        }
        // Messages that came before the disconnect would go down with the socket.
        if self.current.redial_at.is_some_and(|due| now >= due) && !self.has_input() {
            if self.has_had_peer && self.failures.is_none() {
                log::warn!(
                    "{} broke the protocol or sent a frame far over --max-size; what it had in transit is lost",
                    self.endpoint.address()
                );
            }
            self.redial(options)?;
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
                current.connections.insert(descriptor);
                // libzmq's own keepalive option does nothing in this build. On ipc this just fails.
                let _ = raw::with_descriptor(descriptor, |fd| {
                    SockRef::from(&fd).set_tcp_keepalive(&KEEPALIVE)
                });
            }
            Event::Refused(refusal) => {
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
                    self.failures = Some(Failures::add(self.failures, cause, now));
                } else {
                    current.peers -= 1;
                    changes.departures += 1;
                    log::debug!("a peer left {}", self.endpoint.address());
                }
            }
            Event::Retrying => {
                // A name such as localhost may be served over either family.
                let try_other_family = self.families.len() > 1 && !self.has_had_peer;
                current.redial_at =
                    try_other_family.then(|| current.redial_at.unwrap_or(now + REDIAL_AFTER));
            }
            Event::Gone => {}
        }
        if !current.connections.is_empty() {
            current.redial_at = None;
        }
    }

    fn has_input(&self) -> bool {
        self.socket().get_events().is_ok_and(|events| events.contains(zmq::POLLIN))
    }

    fn redial(&mut self, options: &SocketOptions) -> anyhow::Result<()> {
        if !self.has_had_peer {
            self.families.rotate_left(1);
        }
        self.current = MonitoredSocket::dial(self.endpoint.address(), self.families[0], options)?;
        Ok(())
    }

    /// Closes the socket but lets it write out what it has. The monitor says when that is over.
    pub fn close_gently(mut self) -> zmq::Result<Option<Monitor>> {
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

/// What happened to a port's peers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Changes {
    pub arrivals: usize,
    pub departures: usize,
}

impl MonitoredSocket {
    fn new(options: &SocketOptions, binds: bool) -> anyhow::Result<Self> {
        let socket = options.socket(binds)?;
        let monitor = Some(Monitor::attach(&socket)?);
        Ok(Self {
            socket,
            monitor,
            connections: HashSet::new(),
            peers: 0,
            failure_cause: None,
            redial_at: None,
            hang_up_at: None,
        })
    }

    /// libzmq looks a name up again at each attempt, so a peer may move.
    fn dial(address: &Address, ipv6: bool, options: &SocketOptions) -> anyhow::Result<Self> {
        let current = Self::new(options, false)?;
        current.socket.set_ipv6(ipv6)?;
        current.socket.connect(&address.to_string())?;
        Ok(current)
    }

    /// Returns the address as bound: with a name looked up, and port 0 replaced by the real one.
    fn bind_tcp(&mut self, host: &str, port: u16) -> anyhow::Result<Address> {
        // libzmq binds no names. With IPv6 on, `*` takes both families.
        let host = if host == "*" { host.to_owned() } else { resolve(host)?[0].to_string() };
        self.socket.set_ipv6(host.contains([':', '*']))?;
        self.bind(&Address::Tcp { host: host.clone(), port })?;
        let bound = self.socket.get_last_endpoint()?.unwrap_or_default();
        let port = bound.rsplit(':').next().unwrap_or_default().parse()?;
        Ok(Address::Tcp { host, port })
    }

    fn bind(&mut self, address: &Address) -> anyhow::Result<()> {
        raw::bind(&mut self.socket, &address.to_string()).map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => anyhow!("it is already in use; bind once and connect the other tools to it, or choose another port"),
            ErrorKind::AddrNotAvailable => anyhow!("this machine has no such address; bind '*:PORT', or connect instead"),
            _ => error.into(),
        })
    }
}

impl Drop for MonitoredSocket {
    fn drop(&mut self) {
        // An event for a monitor that nobody reads would block libzmq's I/O thread for ever.
        if self.monitor.is_some() {
            raw::stop_monitor(&mut self.socket);
        }
    }
}
