//! What is known about one tool, and which tools are wired to each other.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Instant;

use fanpipe_net::{Attachment, Mode};
use fanpipe_report::{Arrival, ToolReport};

/// Whether a tool is still running, as far as its reports show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It has reported recently.
    Running,
    /// It has stopped reporting, because it is suspended or unreachable.
    Silent,
    /// It exited with this code.
    Ended(u8),
    /// It disappeared without sending a final report.
    Died,
}

pub struct Tool {
    pub report: ToolReport,
    /// The short label that identifies it on the screen: a number for a consumer, and a letter for
    /// any other tool.
    pub tag: String,
    pub state: State,
    pub arrivals: VecDeque<Arrival>,
    /// When it started, in microseconds on the board's clock. Reports are delayed but never early,
    /// so the earliest estimate is the best.
    pub started_at: i128,
    /// Whether it is no real tool, but stands for a group of peers that do not report.
    pub is_stand_in: bool,
    pub is_local: bool,
    pub last_seen: Instant,
}

impl Tool {
    pub fn new(report: ToolReport, tag: String, started_at: i128, now: Instant) -> Self {
        Self {
            report,
            tag,
            state: State::Running,
            arrivals: VecDeque::new(),
            started_at,
            is_stand_in: false,
            is_local: false,
            last_seen: now,
        }
    }

    pub fn stand_in(report: ToolReport, now: Instant) -> Self {
        Self { is_stand_in: true, ..Self::new(report, "?".into(), 0, now) }
    }

    /// How many programs it stands for.
    pub fn program_count(&self) -> usize {
        let ends = self.report.inputs.iter().chain(&self.report.outputs);
        if self.is_stand_in { ends.map(|end| end.peers).sum() } else { 1 }
    }

    pub fn is_alive(&self) -> bool {
        matches!(self.state, State::Running | State::Silent)
    }

    /// A spool's failed jobs outlast its device, and can be retried or purged while it runs.
    pub fn failed(&self) -> u64 {
        self.report.spool.map_or(self.report.figures.failed, |spool| spool.failed)
    }

    pub fn name(&self) -> String {
        if self.is_stand_in {
            let count = self.program_count();
            return format!("{count} other{}", if count == 1 { "" } else { "s" });
        }
        let ToolReport { name, kind, host, .. } = &self.report;
        name.clone()
            .unwrap_or_else(|| if self.is_local { kind.name().into() } else { host.clone() })
    }
}

/// For each tool, those that it sends to.
pub fn find_wires(tools: &[Tool]) -> Vec<BTreeSet<usize>> {
    let mut receivers: HashMap<_, Vec<_>> = HashMap::new();
    for (index, tool) in tools.iter().enumerate() {
        for input in &tool.report.inputs {
            for place in &input.places {
                receivers.entry((place, input.binds)).or_default().push(index);
            }
        }
    }
    let fed_by = |tool: &Tool| {
        let outputs = tool.report.outputs.iter();
        let places = outputs.flat_map(|end| end.places.iter().map(|place| (place, !end.binds)));
        places.filter_map(|place| receivers.get(&place)).flatten().copied().collect()
    };
    tools.iter().map(fed_by).collect()
}

/// Whether this endpoint speaks the reliable protocol, at least with fanpipe's tools.
pub fn confirms_jobs(end: &Attachment) -> bool {
    Mode::ALL.iter().any(|mode| mode.is_reliable() && mode.name() == end.mode)
}
