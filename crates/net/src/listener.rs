//! Serves two protocols on one address. A libzmq socket accepts only its matching type, so the tool
//! listens itself, peeks at how each peer begins, and hands the connection to the right socket.
//!
//! A peer's first ten bytes are the ZMTP signature, and libzmq writes the length of the socket's
//! routing id into them. fanpipe marks its connections with lengths that nobody else uses.
//! That departs from RFC 37, which calls those bytes padding and tells peers not to interpret them.
//! A standard program is affected only if its routing id has one of the two lengths. A connection
//! that does not begin with a signature is closed.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, PipeReader, PipeWriter};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsFd;
use std::os::unix::net::UnixDatagram;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use socket2::{Domain, SockAddr, Socket, Type};

use crate::address::{Address, resolve};
use crate::ipc::{CHECK_INTERVAL, SocketFile};
use crate::monitored::explain_bind_error;
use crate::options::ACCEPT_BACKLOG;

/// The length of the routing id of a DEALER that speaks the reliable protocol.
pub const RELIABLE_MARK: u8 = 250;

/// The same for a PUSH or PULL that would rather speak the reliable protocol, if the peer does.
pub const PROBE_MARK: u8 = 251;

/// A peer that is silent for this long may be waiting for our greeting, so it goes to the standard
/// socket. libzmq speaks at once, and the time is long so that no slow link makes it look silent.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

/// A marked PUSH or PULL gives up its handshake before a listener could take it for silent.
pub const LONGEST_PROBE: Duration = Duration::from_secs(8);

/// The most connections that wait for their signatures. Another then takes the place of the oldest,
/// once that has had `LEAST_WAIT`. A real peer that loses its place just dials again.
const MOST_WAITING: u64 = 256;
const LEAST_WAIT: Duration = Duration::from_millis(25);

/// How often to look again at a signature that has come in part, or at a full waiting list.
const RETRY_INTERVAL: Duration = Duration::from_millis(5);

/// A bound address, with the thread that accepts its connections. Dropping it closes the address.
pub struct Listener {
    /// With a name looked up, and port 0 replaced by the real one.
    pub address: Address,
    /// The thread ends when this pipe closes.
    thread: Option<(PipeWriter, JoinHandle<()>)>,
}

impl Listener {
    /// Also returns the channels from which the reliable and the standard socket get connections.
    pub fn bind(
        address: &Address,
        kernel_buffer: Option<u64>,
    ) -> anyhow::Result<(Self, [UnixDatagram; 2])> {
        let (socket, address, file) = match address {
            Address::Tcp { host, port } => {
                let (socket, host) = bind_tcp(host, *port)?;
                let port = socket.local_addr()?.as_socket().map_or(*port, |bound| bound.port());
                (socket, Address::Tcp { host, port }, None)
            }
            Address::Ipc(path) => {
                let mut socket = None;
                let bind = || bind_ipc(path).map(|bound| socket = Some(bound));
                let file = SocketFile::claim(path, bind)?;
                (socket.expect("a claim binds"), address.clone(), Some(file))
            }
        };
        listen(&socket, kernel_buffer)?;

        let ((reliable, for_reliable), (standard, for_standard)) =
            (UnixDatagram::pair()?, UnixDatagram::pair()?);
        let (stopped, stop) = io::pipe()?;
        let most_waiting = (fanpipe_os::allow_open_files(0) / 8).min(MOST_WAITING) as usize;
        let acceptor = Acceptor {
            socket,
            file,
            address: address.clone(),
            kernel_buffer,
            reliable,
            standard,
            waiting: VecDeque::new(),
            most_waiting,
        };
        let thread = fanpipe_os::start_thread("listener", move || acceptor.run(&stopped))?;
        Ok((Self { address, thread: Some((stop, thread)) }, [for_reliable, for_standard]))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn listen(socket: &Socket, kernel_buffer: Option<u64>) -> io::Result<()> {
    if let Some(size) = kernel_buffer {
        socket.set_send_buffer_size(size as usize)?;
        socket.set_recv_buffer_size(size as usize)?;
    }
    socket.listen(ACCEPT_BACKLOG)?;
    socket.set_nonblocking(true)
}

fn bind_ipc(path: &str) -> anyhow::Result<Socket> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    // To libzmq, a leading @ means a name in Linux's abstract namespace.
    let name = path.strip_prefix('@').map_or(path.into(), |name| format!("\0{name}"));
    socket.bind(&SockAddr::unix(name)?).map_err(explain_bind_error)?;
    Ok(socket)
}

/// Returns the socket, and the host as a number or `*`.
pub(super) fn bind_tcp(host: &str, port: u16) -> anyhow::Result<(Socket, String)> {
    let open = |ip: IpAddr| {
        Socket::new(Domain::for_address((ip, port).into()), Type::STREAM, None)
            .map(|socket| (socket, ip))
    };
    let (socket, ip) = match host {
        // An IPv6 socket takes both families, but a machine may have IPv6 turned off.
        "*" => {
            open(Ipv6Addr::UNSPECIFIED.into()).or_else(|_| open(Ipv4Addr::UNSPECIFIED.into()))?
        }
        _ => open(resolve(host)?[0])?,
    };
    if ip.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.bind(&SocketAddr::new(ip, port).into()).map_err(explain_bind_error)?;
    Ok((socket, if host == "*" { host.into() } else { ip.to_string() }))
}

/// What a peer's first bytes say about it.
#[derive(Debug, PartialEq)]
enum Signature {
    Incomplete,
    Reliable,
    /// Hanging up is the quickest way to tell this peer to dial again, as a DEALER.
    Probe,
    Standard,
    /// libzmq would take anything else, such as an HTTP request, for ZMTP 1.0, and would then deal
    /// it messages or read it as some.
    Junk,
}

impl Signature {
    fn of(bytes: &[u8]) -> Self {
        match *bytes {
            [0xff, 0, 0, 0, 0, 0, 0, 0, length, 0x7f] if length == RELIABLE_MARK + 1 => {
                Self::Reliable
            }
            [0xff, 0, 0, 0, 0, 0, 0, 0, length, 0x7f] if length == PROBE_MARK + 1 => Self::Probe,
            [0xff, _, _, _, _, _, _, _, _, last] if last & 1 == 1 => Self::Standard,
            // This is how a true ZMTP 1.0 peer begins.
            [1, 0, ..] => Self::Standard,
            [] | [1] => Self::Incomplete,
            [0xff, ..] if bytes.len() < 10 => Self::Incomplete,
            _ => Self::Junk,
        }
    }
}

struct Waiting {
    connection: Socket,
    since: Instant,
    /// Whether some bytes have come. They stay unread, so `poll` cannot wait for the rest.
    has_spoken: bool,
}

struct Acceptor {
    socket: Socket,
    file: Option<SocketFile>,
    address: Address,
    kernel_buffer: Option<u64>,
    reliable: UnixDatagram,
    standard: UnixDatagram,
    /// The oldest first.
    waiting: VecDeque<Waiting>,
    most_waiting: usize,
}

impl Acceptor {
    fn run(mut self, stopped: &PipeReader) {
        loop {
            let now = Instant::now();
            let can_accept = self.accept(now);
            self.restore_file(now);
            for waiting in std::mem::take(&mut self.waiting) {
                self.waiting.extend(self.sort(waiting, now));
            }
            if self.sleep(stopped, can_accept) {
                return;
            }
        }
    }

    fn restore_file(&mut self, now: Instant) {
        if let (Some(file), Address::Ipc(path)) = (&mut self.file, &self.address) {
            // Only a vital socket gives an error.
            let _ = file.restore(now, false, || {
                self.socket = bind_ipc(path)?;
                Ok(listen(&self.socket, self.kernel_buffer)?)
            });
        }
    }

    /// Returns false if it has had to leave a connection in the kernel's queue.
    fn accept(&mut self, now: Instant) -> bool {
        for _ in 0..MOST_WAITING {
            let is_full = self.waiting.len() >= self.most_waiting;
            if is_full && self.waiting.front().is_some_and(|oldest| now - oldest.since < LEAST_WAIT)
            {
                return false;
            }
            match self.socket.accept() {
                Ok((connection, _)) => {
                    self.waiting.drain(..usize::from(is_full));
                    self.waiting.push_back(Waiting { connection, since: now, has_spoken: false });
                }
                Err(error) => return error.kind() == ErrorKind::WouldBlock,
            }
        }
        true
    }

    /// Hands the connection over or closes it, or returns it if it has to wait.
    fn sort(&self, waiting: Waiting, now: Instant) -> Option<Waiting> {
        let mut first = [0; 10];
        let flags = rustix::net::RecvFlags::PEEK | rustix::net::RecvFlags::DONTWAIT;
        let length = match rustix::net::recv(&waiting.connection, &mut first, flags) {
            Ok((length @ 1.., _)) => length,
            Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => 0,
            Ok(_) | Err(_) => return None,
        };
        let channel = match Signature::of(&first[..length]) {
            Signature::Incomplete if now - waiting.since < LONGEST_SILENCE => {
                return Some(Waiting { has_spoken: length > 0, ..waiting });
            }
            Signature::Incomplete | Signature::Standard => &self.standard,
            Signature::Reliable => &self.reliable,
            Signature::Probe | Signature::Junk => return None,
        };
        // This fails if the socket has closed, and then the peer is simply turned away.
        let _ = zmq_sys::hand_over(waiting.connection.as_fd(), channel);
        None
    }

    /// Returns whether the listener has been dropped.
    fn sleep(&self, stopped: &PipeReader, can_accept: bool) -> bool {
        let silent = self.waiting.iter().filter(|waiting| !waiting.has_spoken);
        let mut watched = vec![PollFd::new(stopped, PollFlags::IN)];
        watched.extend(silent.map(|waiting| PollFd::new(&waiting.connection, PollFlags::IN)));
        let limit = match can_accept && watched.len() > self.waiting.len() {
            true => self
                .waiting
                .front()
                .map(|oldest| LONGEST_SILENCE.saturating_sub(oldest.since.elapsed())),
            false => Some(RETRY_INTERVAL),
        };
        watched.extend(can_accept.then(|| PollFd::new(&self.socket, PollFlags::IN)));
        let limit = limit.into_iter().chain(self.file.as_ref().map(|_| CHECK_INTERVAL)).min();
        let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
        rustix::event::poll(&mut watched, limit.as_ref()).is_ok()
            && !watched[0].revents().is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_marks_leave_the_standard_way() {
        let padded = |padding: u64| [&[0xff][..], &padding.to_be_bytes(), &[0x7f]].concat();
        for (bytes, meaning) in [
            (padded(251), Signature::Reliable),
            (padded(252), Signature::Probe),
            (padded(0), Signature::Standard),
            (padded(1), Signature::Standard),
            (padded(256 + 251), Signature::Standard),
            (padded(251)[..9].into(), Signature::Incomplete),
            (b"GET / HTTP".into(), Signature::Junk),
            ([0xff, 0, 0, 0, 0, 0, 0, 0, 1, 0].into(), Signature::Junk),
        ] {
            assert_eq!(Signature::of(&bytes), meaning, "{bytes:?}");
        }
    }
}
