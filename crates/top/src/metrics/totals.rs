//! Adds up the outcomes of the tools that share their labels. A total outlasts the tools, so it does
//! not fall when one ends or starts again.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use fanpipe_report::{Figures, ToolReport};

pub const OUTCOMES: [&str; 5] = ["done", "sent", "stored", "failed", "dropped"];

/// A count for each of the [`OUTCOMES`].
type Counts = [u64; OUTCOMES.len()];

/// Tools with yet other labels share one set for each kind.
pub const MAX_LABEL_SETS: usize = 1000;
const MAX_LABEL_LENGTH: usize = 64;

/// A tool is remembered long after its last report, so that it is not counted twice if it returns.
const MAX_REMEMBERED: usize = 20_000;

#[derive(Default)]
pub struct Totals {
    by_labels: BTreeMap<String, Counts>,
    /// When each tool last reported, and how much of it has been counted, by its id.
    counted: HashMap<String, (Instant, Counts)>,
}

impl Totals {
    pub fn add(&mut self, report: &ToolReport, now: Instant) {
        if self.counted.len() >= MAX_REMEMBERED {
            self.forget_older_half();
        }
        let totals = self.by_labels.entry(self.labels_of(report)).or_default();
        let id = report.id.chars().take(MAX_LABEL_LENGTH).collect();
        let (seen, counted) = self.counted.entry(id).or_insert((now, Counts::default()));
        *seen = now;
        let Figures { done, sent, stored, failed, dropped, .. } = report.figures;
        for (outcome, count) in [done, sent, stored, failed, dropped].into_iter().enumerate() {
            // Reports may come twice, or out of order.
            let new = count.saturating_sub(counted[outcome]);
            counted[outcome] += new;
            totals[outcome] = totals[outcome].saturating_add(new);
        }
    }

    pub fn by_labels(&self) -> &BTreeMap<String, Counts> {
        &self.by_labels
    }

    /// The labels of a tool, as they stand between the braces.
    pub fn labels_of(&self, report: &ToolReport) -> String {
        let kind = report.kind.name();
        let labels = |name, host| format!(r#"kind="{kind}",name="{name}",host="{host}""#);
        let own = labels(escape(report.name.as_deref().unwrap_or(kind)), escape(&report.host));
        match self.by_labels.len() < MAX_LABEL_SETS || self.by_labels.contains_key(&own) {
            true => own,
            false => labels("other".into(), "other".into()),
        }
    }

    fn forget_older_half(&mut self) {
        let mut tools = Vec::from_iter(self.counted.drain());
        tools.sort_by_key(|&(_, (seen, _))| seen);
        self.counted.extend(tools.into_iter().skip(MAX_REMEMBERED / 2));
    }
}

fn escape(value: &str) -> String {
    let start = String::from_iter(value.chars().take(MAX_LABEL_LENGTH));
    start.replace(char::is_control, "?").replace('\\', r"\\").replace('"', "\\\"")
}
