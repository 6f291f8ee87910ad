//! Binds, accepts connections on a thread of its own, and shuts down.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::from_fn_with_state;
use axum::serve::Listener;
use fanpipe_net::{Address, resolve};
use fanpipe_os::start_thread;
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{Id, JoinError, JoinSet};
use tokio::time::{MissedTickBehavior, interval, timeout};

use crate::access::{self, Access};
use crate::client::Client;
use crate::clients::Clients;
use crate::connection;
use crate::limits::Limits;

const BACKLOG: i32 = 1024;

/// How long subscribers have to read their last messages when the server shuts down.
const GRACE: Duration = Duration::from_secs(2);

/// A server that has its port, but does not answer yet.
pub struct Server {
    listener: std::net::TcpListener,
    address: SocketAddr,
    host: String,
}

/// A server that answers. Dropping this stops it too, but without waiting.
#[must_use = "the server stops when this is dropped"]
pub struct Running {
    is_stopping: watch::Sender<bool>,
    thread: JoinHandle<()>,
}

impl Server {
    /// Binds `address`, the value of `flag`. `*` takes IPv4 and IPv6, and port 0 any free port.
    pub fn bind(flag: &str, address: &Address) -> anyhow::Result<Self> {
        let Address::Tcp { host, port } = address else { bail!("{flag} takes a TCP address") };
        let listener =
            listen(host, *port).with_context(|| format!("cannot use {flag} {host}:{port}"))?;
        Ok(Self { address: listener.local_addr()?, listener, host: host.to_ascii_lowercase() })
    }

    /// The address that was bound.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves `routes` on a new thread, which runs every handler.
    pub fn start(
        self,
        routes: Router,
        mut access: Access,
        limits: Limits,
    ) -> anyhow::Result<Running> {
        access.hosts.extend(["localhost".into(), self.host]);
        let routes = routes
            .layer(DefaultBodyLimit::max(limits.max_message))
            .layer(from_fn_with_state(Arc::new(access), access::check))
            // This builds the routes once, and not for each request.
            .with_state(());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { TcpListener::from_std(self.listener) })?;
        let (is_stopping, stop) = watch::channel(false);
        let serve = serve(listener, routes, limits.within_open_files(), stop);
        Ok(Running { is_stopping, thread: start_thread("web", move || runtime.block_on(serve))? })
    }
}

impl Running {
    /// Closes every connection, WebSockets with the code 1001. It waits for 2 s at most.
    pub fn shut_down(self) {
        self.is_stopping.send_replace(true);
        let _ = self.thread.join();
    }
}

/// The host `*` means every interface, over IPv4 and, if the machine has it, IPv6.
fn listen(host: &str, port: u16) -> anyhow::Result<std::net::TcpListener> {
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

fn listen_at(address: SocketAddr) -> io::Result<std::net::TcpListener> {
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

async fn serve(
    mut listener: TcpListener,
    routes: Router,
    limits: Limits,
    mut stop: watch::Receiver<bool>,
) {
    let clients = Arc::new(Clients::new(limits));
    let mut tasks = JoinSet::new();
    let mut checks = interval(limits.turn() / 2);
    checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            // One connection too many is accepted, and then an idle one makes way for it. axum's
            // `accept` pauses and tries again after an error, such as a lack of descriptors.
            (socket, _) = Listener::accept(&mut listener), if tasks.len() <= limits.connections => {
                let Ok(local) = socket.local_addr() else { continue };
                let client = Client::new(local.ip().to_canonical(), limits, stop.clone());
                let serve = connection::serve(socket, client.clone(), clients.clone(), routes.clone());
                clients.insert(tasks.spawn(serve).id(), client);
            }
            Some(ended) = tasks.join_next_with_id() => clients.remove(task_of(ended)),
            _ = checks.tick() => clients.drop_stalled(Instant::now()),
            _ = stop.changed() => break,
        }
    }
    drop(listener);
    let _ = timeout(GRACE, async { while tasks.join_next().await.is_some() {} }).await;
}

fn task_of(ended: Result<(Id, ()), JoinError>) -> Id {
    ended.map_or_else(|error| error.id(), |(task, ())| task)
}
