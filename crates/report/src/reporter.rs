//! Publishes a tool's reports. It never blocks, and does next to nothing while nobody listens.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use fanpipe_net::{Address, Attachment, Endpoint, Pattern, Port, SocketOptions, alias_of};
use fanpipe_protocol::Peer;

use crate::folder;
use crate::relay::{self, FORWARD};
use crate::schema::{Arrival, Figures, Kind, Slots, SpoolCounts, ToolReport, VERSION};

/// An unchanged report is repeated this often, as a sign of life.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// Forwarded reports cross a network whether or not anybody watches, so there are fewer of them.
const FORWARD_INTERVAL: Duration = Duration::from_millis(500);

const ARRIVALS_KEPT: usize = 16;

/// How long a tool's exit may wait for its last report to be sent. Only a busy machine or a stuck
/// listener makes it wait.
const FINAL_REPORT_TIMEOUT: Duration = Duration::from_millis(500);

static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);

/// A moment as reports give it: in microseconds since this process began to report.
pub fn uptime_at(time: Instant) -> u64 {
    time.saturating_duration_since(*STARTED).as_micros() as u64
}

/// The parts of a report that take some work to collect.
#[derive(Default)]
pub struct Details {
    pub inputs: Vec<Attachment>,
    pub outputs: Vec<Attachment>,
    pub slots: Option<Slots>,
}

pub struct Reporter {
    /// The socket that only this user can reach.
    local: Option<Port>,
    /// The sockets of `--report`.
    remote: Vec<Port>,
    options: SocketOptions,
    arrivals: VecDeque<(Instant, u64, Option<Peer>)>,
    last: ToolReport,
    next_heartbeat: Instant,
    next_forward: Instant,
}

impl Reporter {
    /// Opens the report sockets. One that cannot be opened is left out, since the tool works
    /// without it.
    pub fn open(kind: Kind, name: Option<String>, remote: &[Address], now: Instant) -> Self {
        LazyLock::force(&STARTED);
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
        Self {
            local: local.ok(),
            remote: remote.flatten().collect(),
            options,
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

    /// `details` is called only if they are needed.
    pub fn report(
        &mut self,
        details: impl FnOnce() -> Details,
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
        let Details { inputs, outputs, slots } = details();
        let inputs = latest(inputs, &self.last.inputs);
        let outputs = latest(outputs, &self.last.outputs);
        let report = ToolReport { inputs, outputs, figures, spool, slots, ..self.last.clone() };
        if report != self.last || now >= self.next_heartbeat {
            self.last = report;
            self.publish(now);
        }
    }

    pub fn finish(mut self, figures: Figures, spool: Option<SpoolCounts>, exit_code: u8) {
        let now = Instant::now();
        if self.has_listeners(now) {
            (self.last.figures, self.last.exit_code) = (figures, Some(exit_code));
            (self.last.spool, self.last.slots, self.next_forward) = (spool, None, now);
            self.publish_relayed();
            self.publish(now);
            let connected = self.remote.into_iter().chain(self.local).filter(has_peer);
            connected.for_each(|port| port.close_by(now + FINAL_REPORT_TIMEOUT));
        }
    }

    fn has_listeners(&mut self, now: Instant) -> bool {
        self.remote.retain_mut(|port| port.advance(&self.options, now).is_ok());
        self.local.take_if(|port| port.advance(&self.options, now).is_err());
        for port in self.remote.iter().chain(&self.local).filter(|port| port.has_had_peer) {
            // A new subscriber should not have to wait for the next change.
            while port.socket().recv_msg(zmq::DONTWAIT).is_ok() {
                self.next_heartbeat = now;
            }
        }
        FORWARD.get().is_some() || self.remote.iter().chain(&self.local).any(has_peer)
    }

    fn publish(&mut self, now: Instant) {
        let arrival = |&(at, count, ref from): &(_, _, Option<Peer>)| Arrival {
            at: uptime_at(at),
            count,
            from: from.as_ref().and_then(alias_of),
        };
        self.last.uptime = uptime_at(now);
        self.last.arrivals = self.arrivals.iter().map(arrival).collect();
        self.next_heartbeat = now + HEARTBEAT;
        self.send(&self.last);
        if let Some(forward) = FORWARD.get().filter(|_| now >= self.next_forward) {
            self.next_forward = now + FORWARD_INTERVAL;
            forward(&to_json(&self.last));
        }
    }

    /// A run's first output is the socket of its own workers.
    fn publish_relayed(&self) {
        let reports = self.last.outputs.first().into_iter().flat_map(relay::take);
        reports.for_each(|report| self.send(&report));
    }

    fn send(&self, report: &ToolReport) {
        if let Some(port) = self.local.as_ref().filter(|port| has_peer(port)) {
            let _ = port.socket().send(to_json(report), zmq::DONTWAIT);
        }
        for port in self.remote.iter().filter(|port| has_peer(port)) {
            let _ = port.socket().send(to_json(&without_job_text(report)), zmq::DONTWAIT);
        }
    }
}

fn has_peer(port: &Port) -> bool {
    port.peers() > 0
}

fn without_job_text(report: &ToolReport) -> ToolReport {
    let mut report = report.clone();
    report.running_jobs_mut().iter_mut().for_each(|job| job.text = None);
    report
}

fn to_json(report: &ToolReport) -> Vec<u8> {
    serde_json::to_vec(report).expect("a report has only strings for keys")
}
