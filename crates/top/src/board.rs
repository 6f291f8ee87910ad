//! Keeps the latest report and the state of each tool.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use fanpipe_report::{Kind, Listener, ListenerEvent, RunningJob, ToolReport};

use crate::tool::{State, Tool};
use crate::unreported::Unreported;

/// Tools report at least once a second, so one that is quiet for this long counts as silent.
const SILENT_AFTER: Duration = Duration::from_secs(3);

/// A tool that has exited is highlighted at first, then dimmed, and finally removed.
const FADE_AFTER: Duration = Duration::from_secs(5);
const REMOVE_AFTER: Duration = Duration::from_secs(10);

/// A device keeps sending to a vanished machine for half a minute, so a silent remote tool stays on
/// the screen for at least that long.
const REMOVE_SILENT_AFTER: Duration = Duration::from_secs(40);

const MAX_TOOLS: usize = 2000;
const MAX_ARRIVALS: usize = 100;

/// The state of every known tool, built from their reports. The views draw it.
pub struct Board {
    /// The tools that report, and then the stand-ins.
    tools: Vec<Tool>,
    unreported: Unreported,
    started: Instant,
    now: Instant,
}

impl Board {
    pub fn new(now: Instant) -> Self {
        Self { tools: Vec::new(), unreported: Unreported::default(), started: now, now }
    }

    /// Updates the board with the reports that are waiting in `listener`.
    pub fn listen_to(&mut self, listener: &mut Listener) -> anyhow::Result<()> {
        let now = Instant::now();
        self.handle_events(listener.listen(now)?, now);
        Ok(())
    }

    /// Applies reports and exits to the board. It then marks quiet tools as silent, and removes
    /// those that have been gone for some time.
    pub fn handle_events(&mut self, events: impl IntoIterator<Item = ListenerEvent>, now: Instant) {
        self.now = now;
        self.tools.retain(|tool| !tool.is_stand_in);
        for event in events {
            match event {
                ListenerEvent::Local(report) => self.update(report, true),
                ListenerEvent::Remote(report) => self.update(report, false),
                ListenerEvent::Gone(pid) => {
                    let has_pid = |tool: &&mut Tool| tool.is_local && tool.report.pid == pid;
                    for tool in self.tools.iter_mut().filter(has_pid).filter(|tool| tool.is_alive())
                    {
                        (tool.state, tool.last_seen) = (State::Died, now);
                    }
                }
            }
        }
        for tool in self.tools.iter_mut().filter(|tool| tool.state == State::Running) {
            if now - tool.last_seen > SILENT_AFTER {
                tool.state = State::Silent;
            }
        }
        self.tools.retain(|tool| match tool.is_alive() {
            // A silent local tool stays, because the listener tells us when its process is gone.
            true => tool.is_local || now - tool.last_seen < REMOVE_SILENT_AFTER,
            false => now - tool.last_seen < REMOVE_AFTER,
        });
        self.unreported.update(&self.tools, now);
        self.unreported.add_stand_ins(&mut self.tools, now);
    }

    /// Whether the counts of the peers that do not report are up to date.
    pub(crate) fn is_settled(&self) -> bool {
        self.unreported.is_settled()
    }

    /// The latest report of the tool with this process id, on this machine.
    pub fn local(&self, pid: u32) -> Option<&ToolReport> {
        let tool = self.tools.iter().rfind(|tool| tool.is_local && tool.report.pid == pid);
        tool.map(|tool| &tool.report)
    }

    pub(crate) fn tools(&self) -> &[Tool] {
        &self.tools
    }

    pub(crate) fn has_faded(&self, tool: &Tool) -> bool {
        self.now - tool.last_seen > FADE_AFTER
    }

    /// How long one of the tool's jobs has run, if it has not ended since the last report.
    pub(crate) fn age_of(&self, tool: &Tool, job: &RunningJob) -> Duration {
        Duration::from_micros(tool.report.uptime.saturating_sub(job.started))
            + (self.now - tool.last_seen)
    }

    fn update(&mut self, mut report: ToolReport, is_local: bool) {
        let started_at = (self.now - self.started).as_micros() as i128 - i128::from(report.uptime);
        if !self.tools.iter().any(|tool| tool.report.id == report.id) {
            self.add(&report, started_at);
        }
        let Some(tool) = self.tools.iter_mut().find(|tool| tool.report.id == report.id) else {
            return;
        };
        // A tool may report both locally and over the network, so reports can arrive out of order.
        tool.is_local |= is_local;
        // A worker that ssh has started on this very machine also reports directly, but only its run
        // knows what it is connected to.
        if tool.report.is_relayed && !report.is_relayed {
            (report.inputs, report.is_relayed) = (tool.report.inputs.clone(), true);
        }
        if report.uptime < tool.report.uptime || (!tool.is_alive() && report.exit_code.is_none()) {
            return;
        }
        // Of the two copies of a report, only the local one has the text of jobs.
        for (job, known) in report.running_jobs_mut().iter_mut().zip(tool.report.running_jobs()) {
            if job.text.is_none() && (job.slot, job.started) == (known.slot, known.started) {
                job.text.clone_from(&known.text);
            }
        }
        let newest = tool.arrivals.back().map(|arrival| arrival.at);
        tool.arrivals.extend(report.arrivals.drain(..).filter(|arrival| Some(arrival.at) > newest));
        tool.arrivals.drain(..tool.arrivals.len().saturating_sub(MAX_ARRIVALS));

        tool.state = report.exit_code.map_or(State::Running, State::Ended);
        (tool.started_at, tool.last_seen, tool.report) =
            (tool.started_at.min(started_at), self.now, report);
    }

    fn add(&mut self, report: &ToolReport, started_at: i128) {
        self.tools.retain(|tool| tool.is_alive() || !replaces(report, &tool.report));
        if self.tools.len() < MAX_TOOLS {
            self.tools.push(Tool::new(report.clone(), self.free_tag(report), started_at, self.now));
        }
    }

    /// The tag that the name suggests, as 3 for `worker-3` or F for `flood`, or the first free one.
    fn free_tag(&self, report: &ToolReport) -> String {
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
fn replaces(new: &ToolReport, old: &ToolReport) -> bool {
    let addresses = |report: &ToolReport| -> Vec<_> {
        report.inputs.iter().chain(&report.outputs).map(|end| end.address.clone()).collect()
    };
    let is_unique =
        new.name.is_some() || new.inputs.iter().chain(&new.outputs).any(|end| end.binds);
    is_unique
        && (new.kind, &new.name, &new.host) == (old.kind, &old.name, &old.host)
        && addresses(new) == addresses(old)
}
