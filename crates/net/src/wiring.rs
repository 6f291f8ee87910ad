//! Gives endpoints and connections names that both ends work out alike. With those, `fanpipe top`
//! can tell which tools are connected although nothing is added on the wire.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::sync::LazyLock;

use fanpipe_os::platform;
use fanpipe_protocol::Peer;
use serde::{Deserialize, Serialize};
use socket2::SockRef;

use crate::address::Address;
use crate::port::Port;
use crate::ports::Ports;
use crate::raw;

/// Distinguishes this machine from others with the same host name, as in a room of laptops.
static MACHINE: LazyLock<String> = LazyLock::new(|| {
    let boot = platform::boot_id().unwrap_or_default();
    format!("{}-{boot:.8}", fanpipe_os::host())
});

/// One endpoint of a tool, as its reports describe it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attachment {
    /// The address, in the form that ZeroMQ takes.
    pub address: String,
    /// Whether the tool binds the address or connects to it.
    pub binds: bool,
    /// The name of the endpoint's mode.
    pub mode: String,
    /// How many peers are connected.
    pub peers: usize,
    /// Names for the listening address. A bind and a connect are joined if they have one in common.
    pub places: BTreeSet<String>,
    /// The names under which its peers report messages from it.
    pub aliases: BTreeSet<String>,
}

/// The name of a sender, which is its id or one of the `aliases` in its own reports.
pub fn alias_of(sender: &Peer) -> Option<String> {
    match *sender {
        Peer::Process { id, .. } => Some(format!("{id:016x}")),
        Peer::Connection(descriptor) => match ends_of(descriptor) {
            Some((_, far)) => Some(name_of(far)),
            None => raw::with_descriptor(descriptor, platform::peer_pid).map(name_of_process),
        },
    }
}

impl Attachment {
    /// Adds the peers of the same endpoint's other port, in auto mode.
    pub fn merge(&mut self, twin: Self) {
        self.peers += twin.peers;
        self.places.extend(twin.places);
        self.aliases.extend(twin.aliases);
    }
}

impl Ports {
    pub fn attachments(&self) -> Vec<Attachment> {
        self.all.iter().map(|port| self.attachment(port)).collect()
    }

    fn attachment(&self, port: &Port) -> Attachment {
        let (address, binds) = (port.endpoint.address(), port.is_bound());
        let (mut places, mut aliases) = (BTreeSet::new(), BTreeSet::new());
        places.insert(match address {
            Address::Ipc(path) => {
                aliases.insert(name_of_process(std::process::id()));
                format!("{}/{}", *MACHINE, std::path::absolute(path).unwrap_or_default().display())
            }
            Address::Tcp { port, .. } if address.is_local() => name_of_local(*port),
            Address::Tcp { host, port } => format!("{host}:{port}"),
        });
        for (near, far) in port.connections().filter_map(ends_of) {
            places.insert(name_of(if binds { near } else { far }));
            aliases.insert(name_of(near));
        }
        let (address, mode) = (address.to_string(), self.mode.to_string());
        Attachment { address, binds, mode, peers: port.peers(), places, aliases }
    }
}

/// The local and the remote address of a TCP connection.
fn ends_of(descriptor: RawFd) -> Option<(SocketAddr, SocketAddr)> {
    raw::with_descriptor(descriptor, |fd| {
        let socket = SockRef::from(&fd);
        Some((socket.local_addr().ok()?.as_socket()?, socket.peer_addr().ok()?.as_socket()?))
    })
}

fn name_of(address: SocketAddr) -> String {
    match address.ip().to_canonical() {
        ip if ip.is_loopback() => name_of_local(address.port()),
        ip => format!("{ip}:{}", address.port()),
    }
}

fn name_of_local(port: u16) -> String {
    format!("{}:{port}", *MACHINE)
}

fn name_of_process(pid: u32) -> String {
    format!("{}#{pid}", *MACHINE)
}
