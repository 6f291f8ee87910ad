//! Addresses as users type them.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::Path;

use anyhow::anyhow;
use fanpipe_os::platform::LONGEST_IPC_PATH;

use crate::ipc::is_dead_socket;

const LOOPBACK: &str = "127.0.0.1";

/// A TCP address, or the path of a Unix socket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// `host` is a name, an IP address without brackets, or `*`.
    Tcp { host: String, port: u16 },
    /// The path of a Unix socket.
    Ipc(String),
}

static PRIVATE: std::sync::OnceLock<Address> = std::sync::OnceLock::new();

/// Marks the one address that only this process's own workers can reach. A bind there needs no
/// password or key, is not announced, and does not wait for late peers at the end.
pub fn make_private(address: Address) {
    PRIVATE.get_or_init(|| address);
}

impl Address {
    pub(crate) fn is_private(&self) -> bool {
        PRIVATE.get() == Some(self)
    }

    /// The default port on which a device receives messages.
    pub const IN_PORT: u16 = 9998;
    /// The default port on which a device sends messages.
    pub const OUT_PORT: u16 = 9999;

    /// A parser for a flag on which a bare host means `default_port`.
    pub fn parser(default_port: u16) -> impl Fn(&str) -> Result<Self, String> + Clone {
        move |text| {
            Self::parse(text, default_port).map_err(|cause| {
                format!(
                    "{cause}; write PORT, HOST, HOST:PORT, '*:PORT', '[::1]:PORT' or ipc://PATH"
                )
            })
        }
    }

    /// This port on 127.0.0.1.
    pub fn loopback(port: u16) -> Self {
        Self::Tcp { host: LOOPBACK.into(), port }
    }

    /// Parses an address as a user types it. A bare host gets `default_port`.
    pub fn parse(text: &str, default_port: u16) -> Result<Self, String> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("tcp", text));
        match scheme.to_ascii_lowercase().as_str() {
            "tcp" => Self::parse_tcp(rest, default_port),
            "ipc" if rest.is_empty() || rest.starts_with('*') => Err("ipc needs a path".into()),
            "ipc" if rest.len() > LONGEST_IPC_PATH => {
                Err(format!("an ipc path has at most {LONGEST_IPC_PATH} bytes"))
            }
            "ipc" => Ok(Self::Ipc(rest.into())),
            _ => Err(format!("{scheme}:// is not supported")),
        }
    }

    fn parse_tcp(text: &str, default_port: u16) -> Result<Self, String> {
        let (host, port) = match text.rsplit_once(':') {
            _ if text.bytes().all(|byte| byte.is_ascii_digit()) => (LOOPBACK, Some(text)),
            _ if text.ends_with(']') || text.parse::<Ipv6Addr>().is_ok() => (text, None),
            Some((host, port)) => (host, Some(port)),
            None => (text, None),
        };
        let port = port.map_or(Ok(default_port), |port| {
            port.parse().map_err(|_| format!("'{port}' is not a port from 0 to 65535"))
        })?;
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let is_name = !host.is_empty()
            && host.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if !(is_name || host == "*" || host.parse::<IpAddr>().is_ok()) {
            return Err(format!("'{host}' is not a host"));
        }
        Ok(Self::Tcp { host: host.into(), port })
    }

    pub(super) fn is_loopback(&self) -> bool {
        matches!(self, Self::Tcp { host, .. } if host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()))
    }

    pub(crate) fn is_beyond_loopback(&self) -> bool {
        matches!(self, Self::Tcp { .. }) && !self.is_loopback()
    }

    /// Whether a bind to this address listens on every interface.
    pub fn is_wildcard(&self) -> bool {
        matches!(self, Self::Tcp { host, .. } if host == "*" || host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()))
    }

    /// Whether a connection to this address stays on this machine, as far as is known without a
    /// look-up.
    pub(super) fn is_local(&self) -> bool {
        self.is_loopback()
            || self.is_wildcard()
            || !matches!(self, Self::Tcp { host, .. } if host != "localhost")
    }

    /// Whether connecting to this address leads to a socket that is bound to `bound`, as far as is
    /// known without a look-up.
    pub fn reaches(&self, bound: &Self) -> bool {
        let is_on_this_machine = self.is_local() && bound.is_local();
        self == bound
            || matches!((self, bound), (Self::Tcp { port, .. }, Self::Tcp { port: own, .. }) if port == own && is_on_this_machine)
    }

    /// Whether a tool on this machine could bind it now.
    fn is_free(&self) -> bool {
        match self {
            Self::Tcp { host, port } => {
                self.is_local() && std::net::TcpListener::bind((host.as_str(), *port)).is_ok()
            }
            Self::Ipc(path) => !Path::new(path).exists() || is_dead_socket(path.as_ref()),
        }
    }

    /// The shortest way to type this address.
    pub(crate) fn as_argument(&self) -> String {
        match self {
            Self::Tcp { host, port } if host == LOOPBACK => port.to_string(),
            Self::Tcp { host, .. } if host.contains([':', '*']) => format!("'{self}'"),
            _ => self.to_string(),
        }
    }
}

/// The form that ZeroMQ takes.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(f, "tcp://[{host}]:{port}"),
            Self::Tcp { host, port } => write!(f, "tcp://{host}:{port}"),
            Self::Ipc(path) => write!(f, "ipc://{path}"),
        }
    }
}

/// The addresses of a host, IPv4 first.
pub fn resolve(host: &str) -> anyhow::Result<Vec<IpAddr>> {
    Ok(socket_addresses(host)?.iter().map(SocketAddr::ip).collect())
}

/// The same with port 0, which keeps the interface of a link-local IPv6 address.
pub(super) fn socket_addresses(host: &str) -> anyhow::Result<Vec<SocketAddr>> {
    let found =
        (host, 0).to_socket_addrs().map_err(|error| anyhow!("{error}; check the name {host}"))?;
    let mut addresses: Vec<_> = found.collect();
    addresses.sort_by_key(SocketAddr::is_ipv6);
    Ok(addresses)
}

/// An address, and whether to bind or to connect to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// Listens here.
    Bind(Address),
    /// Connects to a peer that listens here.
    Connect(Address),
}

impl Endpoint {
    /// The endpoints that the flags name, or else `default`.
    pub fn list(bind: &[Address], connect: &[Address], default: Self) -> Vec<Self> {
        let binds = bind.iter().cloned().map(Self::Bind);
        let named: Vec<_> = binds.chain(connect.iter().cloned().map(Self::Connect)).collect();
        if named.is_empty() { vec![default] } else { named }
    }

    /// The flag with which another tool would meet this endpoint. If a connect's address is taken or
    /// elsewhere, it is a bind to any free port, and that tool then says how to reach it.
    pub fn flag_for_peer(&self) -> String {
        let local = |address: &Address| match address {
            Address::Tcp { port, .. } if address.is_wildcard() => Address::loopback(*port),
            _ => address.clone(),
        };
        match self {
            Self::Bind(address) => Self::Connect(local(address)).flag(),
            Self::Connect(address) if address.is_free() => Self::Bind(address.clone()).flag(),
            Self::Connect(_) => "-b 0".into(),
        }
    }

    /// The flag that gives a producer or a consumer this endpoint, quoted for a shell.
    pub fn flag(&self) -> String {
        let address = match self.address() {
            path @ Address::Ipc(_) => {
                shlex::try_quote(&path.to_string()).unwrap_or_default().into()
            }
            address => address.as_argument(),
        };
        match self {
            Self::Bind(_) => format!("-b {address}"),
            Self::Connect(_) => format!("-c {address}"),
        }
    }

    pub fn address(&self) -> &Address {
        let (Self::Bind(address) | Self::Connect(address)) = self;
        address
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_typing_an_address() {
        for (typed, meant) in [
            ("7000", "tcp://127.0.0.1:7000"),
            ("box.lan", "tcp://box.lan:9998"),
            ("box:1", "tcp://box:1"),
            ("*", "tcp://*:9998"),
            ("*:7000", "tcp://*:7000"),
            ("::1", "tcp://[::1]:9998"),
            ("[::1]", "tcp://[::1]:9998"),
            ("[::1]:7000", "tcp://[::1]:7000"),
            ("TCP://0.0.0.0:7000", "tcp://0.0.0.0:7000"),
            ("ipc:///tmp/a b", "ipc:///tmp/a b"),
        ] {
            assert_eq!(Address::parse(typed, 9998).unwrap().to_string(), meant);
        }
    }

    #[test]
    fn a_bad_address_names_its_fault() {
        for (typed, fault) in [
            ("", "not a port"),
            ("70000", "not a port"),
            ("box:http", "not a port"),
            (":7000", "not a host"),
            ("/tmp/socket", "not a host"),
            ("udp://box:1", "not supported"),
            ("ipc://", "needs a path"),
            (&format!("ipc://{}", "x".repeat(108)), "at most 107"),
        ] {
            assert!(Address::parse(typed, 9998).unwrap_err().contains(fault), "{typed}");
        }
    }
}
