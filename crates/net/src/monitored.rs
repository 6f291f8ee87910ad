//! A ZeroMQ socket together with its monitor and its connections.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::os::fd::{IntoRawFd, RawFd};
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use socket2::{SockRef, TcpKeepalive};

use crate::address::{Address, resolve};
use crate::handshake::Cause;
use crate::monitor::Monitor;
use crate::options::SocketOptions;
use crate::raw;
use crate::target::Route;
use crate::watched::WatchedSocket;

/// These settings detect a vanished host within half a minute.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(15))
    .with_interval(Duration::from_secs(5))
    .with_retries(3);

/// One connection. Its descriptor alone does not identify it, because the next connection usually
/// gets the number of the one that has just closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Connection {
    pub descriptor: RawFd,
    serial: u64,
}

impl Connection {
    pub fn new(descriptor: RawFd) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { descriptor, serial: NEXT.fetch_add(1, Ordering::Relaxed) }
    }
}

/// A socket, with what its monitor has told us. Reconnecting replaces all of it.
pub struct MonitoredSocket {
    pub socket: WatchedSocket,
    pub monitor: Option<Monitor>,
    /// What the socket has been told to dial.
    pub route: Option<Route>,
    pub connections: HashMap<RawFd, Connection>,
    /// How many of the connections have finished their handshake.
    pub peers: usize,
    /// Why a handshake failed. libzmq reports that just before it reports the disconnect.
    pub failure_cause: Option<Cause>,
    pub redial_at: Option<Instant>,
    /// Like `redial_at`, but whatever the state of the connection.
    pub hang_up_at: Option<Instant>,
}

impl MonitoredSocket {
    pub fn new(options: &SocketOptions, binds: bool) -> anyhow::Result<Self> {
        let socket = options.socket(binds)?;
        let monitor = Some(Monitor::attach(&socket)?);
        Ok(Self {
            socket: WatchedSocket::new(socket)?,
            monitor,
            route: None,
            connections: HashMap::new(),
            peers: 0,
            failure_cause: None,
            redial_at: None,
            hang_up_at: None,
        })
    }

    pub fn dial(&mut self, route: Route) -> zmq::Result<()> {
        self.socket.get().set_ipv6(route.is_ipv6)?;
        self.socket.get().connect(&route.address)?;
        self.route = Some(route);
        Ok(())
    }

    pub fn add_connection(&mut self, descriptor: RawFd) {
        self.connections.insert(descriptor, Connection::new(descriptor));
        // libzmq's own keepalive option does nothing in this build. On ipc this just fails.
        let _ =
            raw::with_descriptor(descriptor, |fd| SockRef::from(&fd).set_tcp_keepalive(&KEEPALIVE));
    }

    /// Returns the address as bound: with a name looked up, and port 0 replaced by the real one.
    pub fn bind_tcp(&mut self, host: &str, port: u16) -> anyhow::Result<Address> {
        // libzmq binds no names. With IPv6 on, `*` takes both families.
        let host = if host == "*" { host.to_owned() } else { resolve(host)?[0].to_string() };
        self.socket.get().set_ipv6(host.contains([':', '*']))?;
        self.bind(&Address::Tcp { host: host.clone(), port })?;
        let bound = self.socket.get().get_last_endpoint()?.unwrap_or_default();
        let port = bound.rsplit(':').next().unwrap_or_default().parse()?;
        Ok(Address::Tcp { host, port })
    }

    pub fn bind(&mut self, address: &Address) -> anyhow::Result<()> {
        raw::bind(self.socket.get_mut(), &address.to_string()).map_err(explain_bind_error)
    }

    /// Takes connections from a [`Listener`](crate::listener::Listener) in place of binding.
    pub fn accept_from(&mut self, channel: UnixDatagram, address: &Address) -> anyhow::Result<()> {
        // libzmq closes the descriptor, and uses the address only to tell which transport it is.
        raw::set_number(self.socket.get_mut(), zmq_sys::ZMQ_USE_FD, channel.into_raw_fd())?;
        match address {
            Address::Tcp { port, .. } => self.bind(&Address::loopback(*port)),
            Address::Ipc(_) => self.bind(address),
        }
    }
}

pub fn explain_bind_error(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::AddrInUse => anyhow!(
            "it is already in use; bind once and connect the other tools to it, or choose another port"
        ),
        ErrorKind::AddrNotAvailable => {
            anyhow!("this machine has no such address; bind '*:PORT', or connect instead")
        }
        _ => error.into(),
    }
}

impl Drop for MonitoredSocket {
    fn drop(&mut self) {
        // An event for a monitor that nobody reads would block libzmq's I/O thread for ever.
        if self.monitor.is_some() {
            raw::stop_monitor(self.socket.get_mut());
        }
    }
}
