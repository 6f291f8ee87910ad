//! All the sockets on the input side or the output side of a tool.
//!
//! Each endpoint has a socket of its own. On a shared socket, libzmq would queue a share of the
//! messages for an endpoint whose peer is absent.

use std::time::{Duration, Instant};

use crate::address::Endpoint;
use crate::mode::Mode;
use crate::options::{Pattern, SocketLimits, SocketOptions};
use crate::port::{Changes, LOOKUP_GRACE, Port};
use crate::watch::Watch;

/// How long to wait for one name before looking at the others.
const LOOKUP_SLICE: Duration = Duration::from_millis(20);

/// Which way messages pass through a tool's sockets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Input,
    Output,
}

pub struct Ports {
    pub all: Vec<Port>,
    pub options: SocketOptions,
    pub(super) side: Side,
    pub(super) mode: Mode,
    /// The port whose turn it is, and how many turns it has had in a row.
    turn: (usize, usize),
    /// Which lines `explain_standard_peers` has logged.
    pub(super) explained: [bool; 2],
}

impl Ports {
    pub fn open(
        endpoints: &[Endpoint],
        side: Side,
        mode: Mode,
        options: SocketOptions,
    ) -> anyhow::Result<Self> {
        let mut all: Vec<_> = endpoints
            .iter()
            .map(|endpoint| Port::start(endpoint, &options))
            .collect::<Result<_, _>>()?;
        await_lookups(&mut all)?;
        let ports = Self::new(all, options, side, mode);
        ports.announce();
        Ok(ports)
    }

    /// Opens the reliable and the standard ports of auto mode. Each has one for every endpoint.
    pub fn open_twins(
        endpoints: &[Endpoint],
        side: Side,
        limits: SocketLimits,
    ) -> anyhow::Result<[Self; 2]> {
        let pattern = if side == Side::Input { Pattern::Pull } else { Pattern::Push };
        let options = [
            SocketOptions::new(Pattern::Sessions, limits),
            SocketOptions::for_stream(pattern, endpoints, limits),
        ];
        let [mut reliable, mut standard] =
            options.map(|options| Self::new(Vec::new(), options, side, Mode::Auto));
        for endpoint in endpoints {
            let [first, second] =
                Port::start_twins(endpoint, [&reliable.options, &standard.options])?;
            reliable.all.push(first);
            standard.all.push(second);
        }
        await_lookups(&mut standard.all)?;
        reliable.announce();
        Ok([reliable, standard])
    }

    fn new(all: Vec<Port>, options: SocketOptions, side: Side, mode: Mode) -> Self {
        Self { all, options, side, mode, turn: (0, 0), explained: [false; 2] }
    }

    fn announce(&self) {
        for port in self.all.iter().filter(|port| port.is_public()) {
            log::info!(
                "listening for {}s on {} ({})",
                self.peer_name(),
                port.endpoint.address(),
                self.mode
            );
        }
    }

    /// Calls `changed` with each port and what has happened there.
    pub fn advance(
        &mut self,
        now: Instant,
        mut changed: impl FnMut(&Port, &SocketOptions, Changes),
    ) -> anyhow::Result<()> {
        for port in &mut self.all {
            let changes = port.advance(&self.options, now)?;
            changed(port, &self.options, changes);
        }
        Ok(())
    }

    pub(super) fn peer_name(&self) -> &'static str {
        match self.side {
            Side::Input => "sender",
            Side::Output => "receiver",
        }
    }

    pub fn peers(&self) -> usize {
        self.all.iter().map(Port::peers).sum()
    }

    /// Calls `attempt` with one port after another, round-robin, until it succeeds. A port gets one
    /// turn for each of its peers, and libzmq rotates among those, so every peer gets an equal
    /// share.
    pub fn take_turn(
        &mut self,
        mut attempt: impl FnMut(&mut Port) -> zmq::Result<bool>,
    ) -> zmq::Result<bool> {
        for _ in 0..self.all.len() {
            let (index, turns) = self.turn;
            let port = &mut self.all[index];
            let succeeded = attempt(port)?;
            self.turn = match succeeded && turns + 1 < port.peers() {
                true => (index, turns + 1),
                false => (if index + 1 < self.all.len() { index + 1 } else { 0 }, 0),
            };
            if succeeded {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Watches every monitor, and each socket for the events that `interest` names.
    pub fn watch<'a>(
        &'a self,
        watch: &mut Watch<'a>,
        interest: impl Fn(&Port) -> Option<zmq::PollEvents>,
    ) {
        for port in &self.all {
            port.watch(watch, interest(port));
        }
    }
}

/// Waits for the ports' names, and fails if one does not resolve. After `LOOKUP_GRACE` it is enough
/// that one port is ready.
fn await_lookups(ports: &mut [Port]) -> anyhow::Result<()> {
    let started = Instant::now();
    loop {
        let (deadline, mut ready) = (Instant::now() + LOOKUP_SLICE, 0);
        for port in &mut *ports {
            ready += usize::from(port.await_lookup(deadline)?);
        }
        if ready == ports.len() || (ready > 0 && started.elapsed() >= LOOKUP_GRACE) {
            return Ok(());
        }
    }
}
