//! What to tell a user whose tool has no peer.

use crate::address::{Address, Endpoint};
use crate::handshake::{Cause, Failures};
use crate::mode::Mode;
use crate::port::Port;
use crate::ports::{Ports, Side};
use crate::security::credentials::{CREDENTIALS, Credentials};
use crate::security::refusal::flags_to_check;
use crate::waiting::{Wait, WaitKind};

impl Ports {
    /// Explains a lack of peers.
    pub fn waiting(&self) -> Option<Wait> {
        self.waiting_for(&self.all.iter().map(|port| port.peers() > 0).collect::<Vec<_>>(), None)
    }

    /// The same, for a caller that knows better which ports are `in_use`. In auto mode it also has the
    /// `standard` ports.
    pub fn waiting_for(&self, in_use: &[bool], standard: Option<&Self>) -> Option<Wait> {
        let peer = self.peer_name();
        let mut empty = self.all.iter().zip(in_use).filter_map(|(port, used)| {
            (!used && !port.endpoint.address().is_private()).then_some(port)
        });
        if in_use.contains(&true) {
            let address = empty.find(|port| !port.is_bound())?.endpoint.address();
            return Some(WaitKind::OnePeerAbsent.because(format!(
                "no {peer} at {address}; going on without it until it is there"
            )));
        }
        let twins = standard.into_iter().flat_map(|ports| &ports.all);
        let mut failing =
            empty.clone().chain(twins).filter_map(|port| Some((port, port.failures?.cause()?)));
        if let Some((port, cause)) = failing.next() {
            let cause = self.explain_failure(cause, port.is_bound());
            let address = port.endpoint.address();
            return Some(
                WaitKind::WrongPeer.because(format!("waiting for a {peer} on {address}: {cause}")),
            );
        }
        let endpoint = &empty.next()?.endpoint;
        Some(WaitKind::NoPeer.because(format!(
            "waiting for a {peer} on {}{}{}",
            endpoint.address(),
            self.how_to_meet(endpoint),
            match CREDENTIALS.get() {
                None => "",
                Some(Credentials::Password(_)) => ", with the same --password-file",
                Some(Credentials::Curve { .. }) => ", with its --key and the keys that it trusts",
            }
        )))
    }

    /// Says once that a peer speaks standard PUSH/PULL, and once that one fits neither protocol. Call
    /// it on the standard ports of auto mode.
    pub fn explain_standard_peers(&mut self) {
        let [has_told_of_peer, has_told_of_misfit] = &mut self.explained;
        if let Some(port) = self.all.iter().find(|port| port.has_had_peer)
            && !std::mem::replace(has_told_of_peer, true)
        {
            let address = port.endpoint.address();
            match self.side {
                Side::Input => log::info!(
                    "a sender on {address} speaks standard PUSH/PULL and keeps no copies; this tool saves its unfinished messages when it stops, but not if it is killed"
                ),
                Side::Output => log::info!(
                    "a receiver on {address} speaks standard PUSH/PULL and confirms nothing; its messages count as sent, and are lost if it dies"
                ),
            }
        }
        // If the peer notices the mismatch first, this end sees only that it hangs up. So may a
        // peer with wrong credentials, which is then the likelier cause.
        let has_misfit = |port: &&Port| {
            let cause = port.failures.and_then(Failures::cause);
            port.is_bound()
                && !port.has_refused
                && matches!(cause, Some(Cause::SocketType | Cause::PeerHungUp))
        };
        if let Some(port) = self.all.iter().find(has_misfit)
            && !std::mem::replace(has_told_of_misfit, true)
        {
            log::warn!(
                "refused a peer on {} that seems to have the wrong socket type; if it is an older fanpipe or worker in reliable mode, upgrade it, or give this tool -m reliable",
                port.endpoint.address()
            );
        }
    }

    /// Says why handshakes fail, and what to change.
    fn explain_failure(&self, cause: Cause, is_server: bool) -> String {
        // libzmq does not reveal the peer's socket type, so every mode that does not fit is named,
        // the likeliest first.
        let likely = match self.mode {
            Mode::Auto if is_server => "pubsub, or an older fanpipe's reliable",
            Mode::Auto => "pubsub",
            Mode::Plain => "reliable or pubsub",
            Mode::Pubsub => "auto, plain or reliable",
            Mode::Reliable => "plain or pubsub",
        };
        let mode_advice = format!(
            "this end is in {} mode and the peer is probably in {likely} mode, so give both the \
             same -m, and check that this is the right port",
            self.mode
        );
        match cause {
            Cause::Security(refusal) => {
                format!("the handshake failed with a peer there: {}", refusal.describe(is_server))
            }
            Cause::SocketType => format!("the handshake failed; {mode_advice}"),
            Cause::PeerHungUp => format!(
                "the handshake failed because the peer hung up; {}. The other likely cause is that \
                 {mode_advice}",
                flags_to_check(is_server)
            ),
            Cause::NoHello => "the peer there did not answer this tool's greeting; check that it \
                               is running, and that this is the right port"
                .into(),
        }
    }

    /// The commands that would give this endpoint a peer.
    fn how_to_meet(&self, endpoint: &Endpoint) -> String {
        let (tool, device_flag, tool_default, device_default) = match self.side {
            Side::Input => ("fanpipe-producer", "--out", Address::IN_PORT, Address::OUT_PORT),
            Side::Output => ("fanpipe-consumer", "--in", Address::OUT_PORT, Address::IN_PORT),
        };
        let mode =
            if self.mode == Mode::Auto { String::new() } else { format!(" -m {}", self.mode) };
        let unless_default =
            |flag: &str, address: &Address, default| match *address == Address::loopback(default) {
                true => String::new(),
                false => format!(" {flag} {}", address.as_argument()),
            };
        match endpoint {
            Endpoint::Bind(address @ Address::Tcp { port, .. }) if address.is_wildcard() => {
                format!("; start `{tool}{mode} -c {}:{port}`", fanpipe_os::host())
            }
            Endpoint::Bind(address) => {
                let reach = if address.is_loopback() {
                    " (loopback only; other machines need a bind to '*:PORT')"
                } else {
                    ""
                };
                format!(
                    "{reach}; start `{tool}{mode}{}`",
                    unless_default("-c", address, tool_default)
                )
            }
            Endpoint::Connect(address) => {
                let (address, place) = match address {
                    Address::Tcp { port, .. } if !address.is_local() => {
                        (&Address::Tcp { host: "*".into(), port: *port }, " on that host")
                    }
                    _ => (address, ""),
                };
                format!(
                    "; start `fanpipe-device{mode}{}` or `{tool}{mode} -b {}`{place}",
                    unless_default(device_flag, address, device_default),
                    address.as_argument()
                )
            }
        }
    }
}
