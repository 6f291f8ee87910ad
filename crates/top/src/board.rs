//! The tools that have reported, and what has become of them.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use fanpipe_core::report::{Arrival, Heard, Kind, Listener, Report};

/// Tools report at least once a second.
const SILENT_AFTER: Duration = Duration::from_secs(3);

/// A tool that is no more stands out at first, then fades, and then goes.
const FADES_AFTER: Duration = Duration::from_secs(5);
const GOES_AFTER: Duration = Duration::from_secs(10);

/// A device deals to a vanished machine for half a minute, and it stays in sight for that long.
const SILENT_GOES_AFTER: Duration = Duration::from_secs(40);

const MOST_TOOLS: usize = 2000;
const ARRIVALS_KEPT: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    /// It is stopped, or out of reach.
    Silent,
    Ended(u8),
    /// It went without a last report.
    Died,
}

pub struct Tool {
    pub report: Report,
    /// What stands for it in the strips: a number for a consumer, else a letter.
    pub tag: String,
    pub state: State,
    pub arrivals: VecDeque<Arrival>,
    /// When it started, in microseconds on the board's clock. Reports are delayed but never early,
    /// so the earliest estimate is the best.
    pub origin: i128,
    is_local: bool,
    last_heard: Instant,
}

impl Tool {
    pub fn is_alive(&self) -> bool {
        matches!(self.state, State::Running | State::Silent)
    }

    pub fn name(&self) -> String {
        let Report { name, kind, host, .. } = &self.report;
        name.clone()
            .unwrap_or_else(|| if self.is_local { kind.name().into() } else { host.clone() })
    }
}

pub struct Board {
    tools: Vec<Tool>,
    started: Instant,
    now: Instant,
}

impl Board {
    pub fn new(now: Instant) -> Self {
        Self { tools: Vec::new(), started: now, now }
    }

    pub fn listen_to(&mut self, listener: &mut Listener) -> anyhow::Result<()> {
        let now = Instant::now();
        self.hear(listener.listen(now)?, now);
        Ok(())
    }

    pub fn hear(&mut self, news: impl IntoIterator<Item = Heard>, now: Instant) {
        self.now = now;
        for heard in news {
            match heard {
                Heard::Local(report) => self.enter(report, true),
                Heard::Remote(report) => self.enter(report, false),
                Heard::Gone(pid) => {
                    let is_it = |tool: &&mut Tool| tool.is_local && tool.report.pid == pid;
                    for tool in self.tools.iter_mut().filter(is_it).filter(|tool| tool.is_alive()) {
                        (tool.state, tool.last_heard) = (State::Died, now);
                    }
                }
            }
        }
        for tool in self.tools.iter_mut().filter(|tool| tool.state == State::Running) {
            if now - tool.last_heard > SILENT_AFTER {
                tool.state = State::Silent;
            }
        }
        self.tools.retain(|tool| match tool.is_alive() {
            // Of a local tool it is known whether it still exists.
            true => tool.is_local || now - tool.last_heard < SILENT_GOES_AFTER,
            false => now - tool.last_heard < GOES_AFTER,
        });
    }

    /// The latest report of the tool with this process id, on this machine.
    pub fn local(&self, pid: u32) -> Option<&Report> {
        let tool = self.tools.iter().rfind(|tool| tool.is_local && tool.report.pid == pid);
        tool.map(|tool| &tool.report)
    }

    pub(crate) fn tools(&self) -> &[Tool] {
        &self.tools
    }

    pub(crate) fn has_faded(&self, tool: &Tool) -> bool {
        self.now - tool.last_heard > FADES_AFTER
    }

    fn enter(&mut self, mut report: Report, is_local: bool) {
        let origin = (self.now - self.started).as_micros() as i128 - i128::from(report.uptime);
        if !self.tools.iter().any(|tool| tool.report.id == report.id) {
            self.admit(&report, origin);
        }
        let Some(tool) = self.tools.iter_mut().find(|tool| tool.report.id == report.id) else {
            return;
        };
        // A tool that reports by two ways may overtake itself.
        tool.is_local |= is_local;
        if report.uptime < tool.report.uptime || (!tool.is_alive() && report.exit_code.is_none()) {
            return;
        }
        let newest = tool.arrivals.back().map(|arrival| arrival.at);
        tool.arrivals.extend(report.arrivals.drain(..).filter(|arrival| Some(arrival.at) > newest));
        tool.arrivals.drain(..tool.arrivals.len().saturating_sub(ARRIVALS_KEPT));
        tool.state = report.exit_code.map_or(State::Running, State::Ended);
        (tool.origin, tool.last_heard, tool.report) = (tool.origin.min(origin), self.now, report);
    }

    fn admit(&mut self, report: &Report, origin: i128) {
        self.tools.retain(|tool| tool.is_alive() || !replaces(report, &tool.report));
        if self.tools.len() < MOST_TOOLS {
            self.tools.push(Tool {
                tag: self.free_tag(report),
                report: report.clone(),
                state: State::Running,
                arrivals: VecDeque::new(),
                origin,
                is_local: false,
                last_heard: self.now,
            });
        }
    }

    /// The tag that the name suggests, as 3 for `worker-3` or F for `flood`, or the first free one.
    fn free_tag(&self, report: &Report) -> String {
        let name = report.name.as_deref().unwrap_or_default();
        let initial = name.chars().next().filter(char::is_ascii_alphabetic);
        let (suggested, prefix) = match (report.kind, initial.map(|c| c.to_ascii_uppercase())) {
            (Kind::Consumer, _) => (Vec::from_iter(number_at_end(name)), String::new()),
            (_, Some(initial)) => (vec![initial.into()], initial.into()),
            (Kind::Device, None) => (vec!["D".into()], "D".into()),
            (Kind::Producer, None) => ("ABCEFGH".chars().map(String::from).collect(), "P".into()),
        };
        let first = if prefix.is_empty() { 1 } else { 2 };
        let numbered = (first..).map(|number: u32| format!("{prefix}{number}"));
        let taken: HashSet<_> = self.tools.iter().map(|tool| &tool.tag).collect();
        suggested.into_iter().chain(numbered).find(|tag| !taken.contains(tag)).unwrap_or_default()
    }
}

fn number_at_end(name: &str) -> Option<String> {
    let digits = name.rsplit(|c: char| !c.is_ascii_digit()).next()?;
    (1..=3).contains(&digits.len()).then(|| digits.into())
}

/// Whether `new` is the same tool, started again.
fn replaces(new: &Report, old: &Report) -> bool {
    let addresses = |report: &Report| -> Vec<_> {
        report.inputs.iter().chain(&report.outputs).map(|end| end.address.clone()).collect()
    };
    let is_unique =
        new.name.is_some() || new.inputs.iter().chain(&new.outputs).any(|end| end.binds);
    is_unique
        && (new.kind, &new.name, &new.host) == (old.kind, &old.name, &old.host)
        && addresses(new) == addresses(old)
}
