//! Opens the listening socket.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use fanpipe_net::resolve;
use socket2::{Domain, Socket, Type};

const BACKLOG: i32 = 1024;

/// The host `*` means every interface, over IPv4 and, if the machine has it, IPv6.
pub fn listen(host: &str, port: u16) -> anyhow::Result<TcpListener> {
    if host != "*" {
        return Ok(listen_at((resolve(host)?[0], port).into())?);
    }
    match listen_at((Ipv6Addr::UNSPECIFIED, port).into()) {
        // If the port is taken, serving only IPv4 would send some clients to another program.
        Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
            Ok(listen_at((Ipv4Addr::UNSPECIFIED, port).into())?)
        }
        listener => Ok(listener?),
    }
}

fn listen_at(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}
