//! Collects the reports of this user's tools, and of those that connect from elsewhere.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use fanpipe_net::{Address, Endpoint, Pattern, Port, SocketOptions, frames, remove_if_dead};
use fanpipe_os::allow_open_files;

use crate::folder;
use crate::schema::{ToolReport, VERSION};

const SCAN_INTERVAL: Duration = Duration::from_millis(100);

/// How long to stay connected after a tool's socket has gone. Its last report may still be on its
/// way, and disconnecting would discard it.
const STAY_CONNECTED: Duration = Duration::from_secs(3);

/// The most reports that one call reads from one socket.
const REPORTS_PER_TURN: usize = 5000;

/// An event that a [`Listener`] has received.
pub enum ListenerEvent {
    /// A report from one of this user's tools on this machine.
    Local(ToolReport),
    /// A report from a tool that connected with `--report`, or from a local run's remote worker.
    Remote(ToolReport),
    /// The local tool with this process id has exited.
    Gone(u32),
}

/// Receives the reports of running tools.
pub struct Listener {
    folder: PathBuf,
    /// One socket serves all local tools, as each socket costs a descriptor and time.
    local: zmq::Socket,
    pids: BTreeSet<u32>,
    /// Each tool that `local` is connected to, and when it was last seen running.
    connected: BTreeMap<u32, Instant>,
    next_scan: Instant,
    remote: Vec<Port>,
    options: SocketOptions,
}

impl Listener {
    /// Listens to this user's local tools, and to tools that connect to one of `binds`.
    pub fn open(binds: &[Address]) -> anyhow::Result<Self> {
        allow_open_files(u64::MAX);
        let options =
            SocketOptions::for_reports(Pattern::Subscribe).subscribed_to(vec![Vec::new()]);
        let bind = |address: &Address| Port::open(&Endpoint::Bind(address.clone()), &options);
        Ok(Self {
            folder: folder::open()?,
            local: options.private().socket(false)?,
            pids: BTreeSet::new(),
            connected: BTreeMap::new(),
            next_scan: Instant::now(),
            remote: binds.iter().map(bind).collect::<Result<_, _>>()?,
            options,
        })
    }

    /// The process ids of the local tools that are running.
    pub fn pids(&self) -> &BTreeSet<u32> {
        &self.pids
    }

    /// All that has happened since the last call. It does not block.
    pub fn listen(&mut self, now: Instant) -> anyhow::Result<Vec<ListenerEvent>> {
        let gone = if now >= self.next_scan { self.scan(now) } else { Vec::new() };
        let mut events: Vec<_> = reports(&self.local, from_local_socket).collect();
        for port in &mut self.remote {
            port.advance(&self.options, now)?;
            events.extend(reports(port.socket(), ListenerEvent::Remote));
        }
        events.extend(gone.into_iter().map(ListenerEvent::Gone));
        Ok(events)
    }

    /// Connects to new tools, and returns those that have gone.
    fn scan(&mut self, now: Instant) -> Vec<u32> {
        self.next_scan = now + SCAN_INTERVAL;
        let mut running = BTreeSet::new();
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let Ok(pid) = entry.file_name().to_string_lossy().parse() else { continue };
            if remove_if_dead(&entry.path()) {
                continue;
            }
            if self.connected.contains_key(&pid)
                || self.local.connect(&address_of(&self.folder, pid)).is_ok()
            {
                self.connected.insert(pid, now);
                running.insert(pid);
            }
        }
        self.connected.retain(|&pid, seen| {
            let is_recent = now - *seen < STAY_CONNECTED;
            if !is_recent {
                let _ = self.local.disconnect(&address_of(&self.folder, pid));
            }
            is_recent
        });
        let before = std::mem::replace(&mut self.pids, running);
        before.difference(&self.pids).copied().collect()
    }
}

fn from_local_socket(report: ToolReport) -> ListenerEvent {
    if report.is_relayed { ListenerEvent::Remote(report) } else { ListenerEvent::Local(report) }
}

fn address_of(folder: &Path, pid: u32) -> String {
    format!("ipc://{}/{pid}", folder.display())
}

fn reports(
    socket: &zmq::Socket,
    event: fn(ToolReport) -> ListenerEvent,
) -> impl Iterator<Item = ListenerEvent> {
    std::iter::from_fn(|| frames::receive(socket, 1).ok()?.pop())
        .take(REPORTS_PER_TURN)
        .filter_map(|json| serde_json::from_slice::<ToolReport>(&json).ok())
        .filter(|report| report.version == VERSION)
        .map(event)
}
