//! Publishes a tool's reports. It never blocks, and does next to nothing while nobody listens.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use fanpipe_net::{Address, Attachment, Endpoint, Pattern, Port, SocketOptions, alias_of};
use fanpipe_protocol::Peer;

use crate::folder;
use crate::relay::{self, FORWARD};
use crate::schema::{Arrival, Figures, Kind, SpoolCounts, ToolReport, VERSION};

/// An unchanged report is repeated this often, as a sign of life.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// Forwarded reports cross a network whether or not anybody watches, so there are fewer of them.
const FORWARD_INTERVAL: Duration = Duration::from_millis(500);

const ARRIVALS_KEPT: usize = 16;

/// How long a tool's exit may wait for its last report to be sent. Only a busy machine or a stuck
/// listener makes it wait.
const FINAL_REPORT_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Reporter {
    ports: Vec<Port>,
    options: SocketOptions,
    started: Instant,
    arrivals: VecDeque<(Instant, u64, Option<Peer>)>,
    last: ToolReport,
    next_heartbeat: Instant,
    next_forward: Instant,
}

impl Reporter {
    /// Opens the report sockets. One that cannot be opened is left out, since the tool works
    /// without it.
    pub fn open(kind: Kind, name: Option<String>, remote: &[Address], now: Instant) -> Self {
        let options = SocketOptions::for_reports(Pattern::Broadcast);
        let local = folder::own_socket().and_then(|path| {
            Port::open(
                &Endpoint::Bind(Address::Ipc(path.to_string_lossy().into())),
                &options.private(),
            )
        });
        let local = local.inspect_err(|error| log::debug!("hidden from fanpipe top: {error:#}"));
        let remote = remote.iter().map(|address| {
            let port = Port::open(&Endpoint::Connect(address.clone()), &options);
            port.inspect_err(|error| log::warn!("cannot --report to {address}: {error:#}"))
        });
        let last = ToolReport {
            version: VERSION,
            id: format!("{:016x}", fanpipe_os::process_id()),
            kind,
            name,
            host: fanpipe_os::host(),
            pid: std::process::id(),
            ..ToolReport::default()
        };
        let ports = remote.chain([local]).flatten().collect();
        Self {
            ports,
            options,
            started: now,
            arrivals: VecDeque::new(),
            last,
            next_heartbeat: now,
            next_forward: now,
        }
    }

    pub fn note_arrival(&mut self, count: u64, from: Option<Peer>, now: Instant) {
        if self.arrivals.len() == ARRIVALS_KEPT {
            self.arrivals.pop_front();
        }
        self.arrivals.push_back((now, count, from));
    }

    /// `attachments` gives the inputs and the outputs. It is called only if they are needed.
    pub fn report(
        &mut self,
        attachments: impl FnOnce() -> [Vec<Attachment>; 2],
        figures: Figures,
        spool: Option<SpoolCounts>,
        now: Instant,
    ) {
        let has_listeners = self.has_listeners(now);
        self.publish_relayed();
        // The first call records the endpoints even without a listener, so that a short run's last
        // report has them.
        if !has_listeners && self.last.inputs.len() + self.last.outputs.len() > 0 {
            return;
        }
        // A tool that is stopping has closed its sockets. It reports the earlier endpoints, so that
        // it keeps its place in the diagram.
        let latest =
            |now: Vec<_>, before: &Vec<_>| if now.is_empty() { before.clone() } else { now };
        let [inputs, outputs] = attachments();
        let inputs = latest(inputs, &self.last.inputs);
        let outputs = latest(outputs, &self.last.outputs);
        let report = ToolReport { inputs, outputs, figures, spool, ..self.last.clone() };
        if report != self.last || now >= self.next_heartbeat {
            self.last = report;
            self.publish(now);
        }
    }

    pub fn finish(mut self, figures: Figures, spool: Option<SpoolCounts>, exit_code: u8) {
        let now = Instant::now();
        if self.has_listeners(now) {
            (self.last.figures, self.last.exit_code) = (figures, Some(exit_code));
            (self.last.spool, self.next_forward) = (spool, now);
            self.publish_relayed();
            self.publish(now);
            let connected = self.ports.into_iter().filter(|port| port.peers() > 0);
            connected.for_each(|port| port.close_by(now + FINAL_REPORT_TIMEOUT));
        }
    }

    fn has_listeners(&mut self, now: Instant) -> bool {
        self.ports.retain_mut(|port| port.advance(&self.options, now).is_ok());
        for port in self.ports.iter().filter(|port| port.has_had_peer) {
            // A new subscriber should not have to wait for the next change.
            while port.socket().recv_msg(zmq::DONTWAIT).is_ok() {
                self.next_heartbeat = now;
            }
        }
        FORWARD.get().is_some() || self.ports.iter().any(|port| port.peers() > 0)
    }

    fn publish(&mut self, now: Instant) {
        let uptime_at = |time: Instant| (time - self.started).as_micros() as u64;
        let arrival = |&(at, count, ref from): &(_, _, Option<Peer>)| Arrival {
            at: uptime_at(at),
            count,
            from: from.as_ref().and_then(alias_of),
        };
        self.last.uptime = uptime_at(now);
        self.last.arrivals = self.arrivals.iter().map(arrival).collect();
        self.next_heartbeat = now + HEARTBEAT;
        let json = to_json(&self.last);
        self.send(&json);
        if let Some(forward) = FORWARD.get().filter(|_| now >= self.next_forward) {
            self.next_forward = now + FORWARD_INTERVAL;
            forward(&json);
        }
    }

    /// A run's first output is the socket of its own workers.
    fn publish_relayed(&self) {
        let reports = self.last.outputs.first().into_iter().flat_map(relay::take);
        reports.for_each(|report| self.send(&to_json(&report)));
    }

    fn send(&self, json: &[u8]) {
        for port in self.ports.iter().filter(|port| port.peers() > 0) {
            let _ = port.socket().send(json, zmq::DONTWAIT);
        }
    }
}

fn to_json(report: &ToolReport) -> Vec<u8> {
    serde_json::to_vec(report).expect("a report has only strings for keys")
}
