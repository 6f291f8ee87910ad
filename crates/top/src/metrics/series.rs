//! Writes the metrics in Prometheus's text format. `docs/operating/top.md` lists them.

use std::collections::BTreeMap;

use super::totals::{OUTCOMES, Totals};
use crate::board::Board;
use crate::tool::{State, Tool};

pub fn text(board: &Board, totals: &Totals) -> String {
    let living = board.tools().iter().filter(|tool| tool.is_alive() && !tool.is_stand_in);
    let tools = living.map(|tool| (totals.labels_of(&tool.report), tool)).collect();
    let mut page = Page { tools, text: String::new() };
    write_totals(&mut page, totals);
    write_waits(&mut page);
    write_queues(&mut page);
    write_slots(&mut page, board);
    write_spools(&mut page);
    page.text
}

fn write_totals(page: &mut Page<'_>, totals: &Totals) {
    let (mut jobs, mut tools) = (Samples::new(), Samples::new());
    let in_state = |labels: &str, state: &str| format!(r#"{labels},state="{state}""#);
    for (labels, counts) in totals.by_labels() {
        for (outcome, &count) in OUTCOMES.iter().zip(counts) {
            jobs.insert(format!(r#"{labels},outcome="{outcome}""#), count as f64);
        }
        tools.extend(["running", "silent"].map(|state| (in_state(labels, state), 0.0)));
    }
    for (labels, tool) in &page.tools {
        let state = if tool.state == State::Silent { "silent" } else { "running" };
        *tools.entry(in_state(labels, state)).or_default() += 1.0;
    }
    page.write("jobs_total", "counter", "Jobs that have had this outcome.", jobs);
    page.write("tools", "gauge", "Tools that are in this state.", tools);
}

fn write_waits(page: &mut Page<'_>) {
    let mut waits = Samples::new();
    for (labels, tool) in &page.tools {
        if let Some(reason) = tool.report.figures.waiting {
            // In JSON the reason is a word in quotes, as a label needs it.
            *waits.entry(format!("{labels},reason={}", serde_json::json!(reason))).or_default() +=
                1.0;
        }
    }
    page.write("tools_waiting", "gauge", "Tools that wait for this reason.", waits);
}

fn write_queues(page: &mut Page<'_>) {
    page.sum("queue_jobs", "Jobs in the queue.", |tool| Some(tool.report.figures.queue));
    page.sum("queue_bytes", "Size of the queue.", |tool| Some(tool.report.figures.queue_bytes));
}

fn write_slots(page: &mut Page<'_>, board: &Board) {
    page.sum("slots", "Jobs that can run at once.", |tool| Some(tool.report.slots.as_ref()?.total));
    page.sum("slots_busy", "Slots that have a job.", |tool| Some(tool.report.slots.as_ref()?.busy));
    page.max("oldest_job_age_seconds", "How long the oldest running job has run.", |tool| {
        let oldest = tool.report.slots.as_ref()?.jobs.first();
        Some(oldest.map_or(0.0, |job| board.age_of(tool, job).as_millis() as f64 / 1000.0))
    });
}

/// A spool is its device's queue, and `--spool-max` is that queue's limit.
fn write_spools(page: &mut Page<'_>) {
    let size = |tool: &Tool| tool.report.spool.map(|_| tool.report.figures.queue_bytes);
    page.sum("spool_waiting_jobs", "Unfinished jobs in the spool.", |tool| {
        Some(tool.report.spool?.waiting)
    });
    page.sum("spool_failed_jobs", "Failed jobs in the spool.", |tool| {
        Some(tool.report.spool?.failed)
    });
    page.sum("spool_bytes", "Size of the spool, as --spool-max counts it.", size);
    page.max("spool_used_ratio", "Size of the spool, as a fraction of --spool-max.", |tool| {
        Some(size(tool)? as f64 / tool.report.figures.hwm_bytes?.max(1) as f64)
    });
}

/// The values of one metric, by their labels.
type Samples = BTreeMap<String, f64>;

struct Page<'a> {
    /// Each tool that is alive, after its labels.
    tools: Vec<(String, &'a Tool)>,
    text: String,
}

impl Page<'_> {
    /// Writes a gauge that adds up the tools which share their labels.
    fn sum(&mut self, name: &str, help: &str, value: impl Fn(&Tool) -> Option<u64>) {
        let samples = self.combine(|tool| Some(value(tool)? as f64), |sum, more| sum + more);
        self.write(name, "gauge", help, samples);
    }

    /// Writes a gauge with the highest value among the tools which share their labels.
    fn max(&mut self, name: &str, help: &str, value: impl Fn(&Tool) -> Option<f64>) {
        self.write(name, "gauge", help, self.combine(value, f64::max));
    }

    fn combine(&self, value: impl Fn(&Tool) -> Option<f64>, join: fn(f64, f64) -> f64) -> Samples {
        let mut samples = Samples::new();
        for (labels, tool) in &self.tools {
            if let Some(value) = value(tool) {
                let sample = samples.entry(labels.clone()).or_default();
                *sample = join(*sample, value);
            }
        }
        samples
    }

    fn write(&mut self, name: &str, kind: &str, help: &str, samples: Samples) {
        self.text += &format!("# HELP fanpipe_{name} {help}\n# TYPE fanpipe_{name} {kind}\n");
        for (labels, value) in samples {
            self.text += &format!("fanpipe_{name}{{{labels}}} {value}\n");
        }
    }
}
