//! Finds the peers that reporting tools are connected to, but that send no reports themselves.
//!
//! Each group of such peers gets a *stand-in*: a made-up [`Tool`] that is laid out like any other.
//!
//! Its count of messages is an estimate, which includes those that still wait in a socket and those
//! of tools that have left the screen. A peer that connects to two tools is counted at each, and a
//! device that does not report appears as a consumer and as a producer. The two ends of a
//! connection through NAT cannot be matched, so each counts the other as such a peer.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use fanpipe_net::Attachment;
use fanpipe_report::{Figures, Kind, ToolReport};

use crate::tool::{State, Tool, confirms_jobs, find_wires};

/// The two ends of a connection report its opening or closing at different times. So a new count is
/// believed only when it has lasted this long.
pub const SETTLE_TIME: Duration = Duration::from_secs(2);

/// A tool reports every second, so an older report may no longer be true.
const FRESH_FOR: Duration = Duration::from_millis(1500);

/// This keeps sums from overflowing, whatever a report claims.
const MAX_PEERS: usize = 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Side {
    Input,
    Output,
}

impl Side {
    const BOTH: [Self; 2] = [Self::Input, Self::Output];

    fn opposite(self) -> Self {
        if self == Self::Input { Self::Output } else { Self::Input }
    }

    fn of(self, report: &ToolReport) -> &[Attachment] {
        if self == Self::Input { &report.inputs } else { &report.outputs }
    }
}

/// How many peers of one endpoint do not report.
#[derive(Clone, Copy, Default)]
struct Count {
    believed: usize,
    /// Since when the reports have disagreed with `believed`, and the nearest count in them.
    change: Option<(Instant, usize)>,
}

impl Count {
    /// Takes note that the count now seems to be between `least` and `most`.
    fn observe(&mut self, least: usize, most: usize, now: Instant) {
        let seen = self.believed.clamp(least, most);
        let (since, nearest) = match self.change {
            Some((since, earlier)) if earlier.min(seen) > self.believed => {
                (since, earlier.min(seen))
            }
            Some((since, earlier)) if earlier.max(seen) < self.believed => {
                (since, earlier.max(seen))
            }
            _ => (now, seen),
        };
        if now - since >= SETTLE_TIME {
            self.believed = nearest;
        }
        self.change = (seen != self.believed).then_some((since, nearest));
    }
}

/// The counts for each endpoint, by its tool's id, its side and its position on that side.
#[derive(Default)]
pub struct Unreported(HashMap<(String, Side, usize), Count>);

impl Unreported {
    /// Compares the peers that each endpoint has with the tools that say they are its peers.
    pub fn update(&mut self, tools: &[Tool], now: Instant) {
        let is_fresh =
            |tool: &Tool| tool.state == State::Running && now - tool.last_seen < FRESH_FOR;
        let mut by_place: HashMap<_, Vec<_>> = HashMap::new();
        for (tool, side, position, end) in endpoints(tools) {
            if tools[tool].is_alive() && (end.peers > 0 || !is_fresh(&tools[tool])) {
                for place in &end.places {
                    by_place.entry((place, side, end.binds)).or_default().push((tool, position));
                }
            }
        }
        let mut before = std::mem::take(&mut self.0);
        for (tool, side, position, end) in endpoints(tools) {
            let key = (tools[tool].report.id.clone(), side, position);
            let mut count = before.remove(&key).unwrap_or_default();
            if is_fresh(&tools[tool]) {
                let places = end.places.iter().map(|place| (place, side.opposite(), !end.binds));
                let known: BTreeSet<_> =
                    places.filter_map(|place| by_place.get(&place)).flatten().collect();
                // A tool that has gone quiet may be suspended and still connected, or may be dead.
                let certain = known.iter().filter(|(tool, _)| is_fresh(&tools[*tool])).count();
                let peers = end.peers.min(MAX_PEERS);
                let least = peers.saturating_sub(known.len());
                count.observe(least, peers.saturating_sub(certain), now);
            } else {
                count.change = None;
            }
            self.0.insert(key, count);
        }
    }

    pub fn is_settled(&self) -> bool {
        self.0.values().all(|count| count.change.is_none())
    }

    /// Appends a stand-in for each side of a tool that has such peers. Tools that connect to the
    /// same address share one.
    pub fn add_stand_ins(&self, tools: &mut Vec<Tool>, now: Instant) {
        let mut groups: Vec<Group> = Vec::new();
        for (tool, side, position, end) in endpoints(tools) {
            let id = &tools[tool].report.id;
            let peers = self.0.get(&(id.clone(), side, position)).map_or(0, |count| count.believed);
            if peers == 0 {
                continue;
            }
            let far = Attachment { binds: !end.binds, peers, aliases: [].into(), ..end.clone() };
            let is_same = |other: &Attachment| {
                far.binds && other.binds && !far.places.is_disjoint(&other.places)
            };
            let on_side = || groups.iter().enumerate().filter(|(_, group)| group.side == side);
            if on_side().any(|(_, group)| group.ends.iter().any(is_same)) {
                continue;
            }
            match on_side().find(|(_, group)| group.tool == tool) {
                Some((index, _)) => groups[index].ends.push(far),
                None => groups.push(Group { tool, side, ends: vec![far] }),
            }
        }
        if groups.is_empty() {
            return;
        }
        let first = tools.len();
        for group in groups {
            tools.push(Tool::stand_in(group.into_report(tools), now));
        }
        let feeds = find_wires(tools);
        for index in first..tools.len() {
            let sent = estimate_messages(index, tools, &feeds);
            tools[index].report.figures = Figures { sent, ..Figures::default() };
        }
    }
}

/// The unreported peers on one side of a tool, with the endpoints that they must have.
struct Group {
    tool: usize,
    side: Side,
    ends: Vec<Attachment>,
}

impl Group {
    fn into_report(self, tools: &[Tool]) -> ToolReport {
        let (kind, inputs, outputs) = match self.side {
            Side::Input => (Kind::Producer, Vec::new(), self.ends),
            Side::Output => (Kind::Consumer, self.ends, Vec::new()),
        };
        let id = format!("{}-{}s", tools[self.tool].report.id, kind.name());
        ToolReport { id, kind, inputs, outputs, ..ToolReport::default() }
    }
}

/// Every endpoint, with the index of its tool, its side and its position on that side.
fn endpoints(tools: &[Tool]) -> impl Iterator<Item = (usize, Side, usize, &Attachment)> {
    tools.iter().enumerate().flat_map(|(index, tool)| {
        Side::BOTH.into_iter().flat_map(move |side| {
            let ends = side.of(&tool.report).iter().enumerate();
            ends.map(move |(position, end)| (index, side, position, end))
        })
    })
}

/// How many messages a stand-in's peers have sent or received: those that the tools opposite have
/// counted, less those that the reporting tools beside it account for.
fn estimate_messages(stand_in: usize, tools: &[Tool], feeds: &[BTreeSet<usize>]) -> u64 {
    let report = &tools[stand_in].report;
    let side = if report.kind == Kind::Consumer { Side::Input } else { Side::Output };
    let across = |from: &BTreeSet<usize>, side| -> BTreeSet<usize> {
        match side {
            Side::Input => (0..tools.len()).filter(|&to| !feeds[to].is_disjoint(from)).collect(),
            Side::Output => from.iter().flat_map(|&tool| &feeds[tool]).copied().collect(),
        }
    };
    // The tools beside it may have further peers, whose messages are in their counts too.
    let opposite = across(&across(&across(&[stand_in].into(), side), side.opposite()), side);
    let beside = across(&opposite, side.opposite());

    let counted = opposite.iter().map(|&tool| messages_through(&tools[tool], side.opposite()));
    let peers = tools[stand_in].program_count() as f64;
    let is_pubsub = side.of(report).iter().all(|end| end.mode == "pubsub");
    // Each subscriber gets a copy of every message, if it has subscribed to every topic.
    let total = match (is_pubsub, side) {
        (true, Side::Input) => return (counted.sum::<f64>() * peers) as u64,
        (true, Side::Output) => counted.fold(0.0, f64::max),
        (false, _) => counted.sum(),
    };
    let known: f64 = beside.iter().map(|&tool| messages_through(&tools[tool], side)).sum();
    let stand_ins = beside.iter().map(|&tool| &tools[tool]).filter(|tool| tool.is_stand_in);
    let all_peers = stand_ins.map(Tool::program_count).sum::<usize>() as f64;
    ((total - known) * peers / all_peers.max(peers)) as u64
}

/// How many messages have passed one side of a tool. A reliable sender counts a message only when
/// it has an outcome, so its receiver is counted in the same way.
fn messages_through(tool: &Tool, side: Side) -> f64 {
    let Figures { taken, stored, failed, .. } = tool.report.figures;
    let finished = tool.report.figures.succeeded() as f64 + failed as f64;
    let is_reliable = side.of(&tool.report).iter().all(confirms_jobs);
    match (side, tool.report.spool) {
        _ if tool.is_stand_in => 0.0,
        (Side::Input, _) if !is_reliable => taken as f64,
        (Side::Input, Some(_)) => stored as f64,
        (Side::Output, Some(_)) => finished - stored as f64,
        (_, None) => finished,
    }
}
