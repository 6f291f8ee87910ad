//! Lists the running jobs of all workers, for `--jobs` and for the screen.

use std::cmp::Reverse;
use std::time::Duration;

use fanpipe_report::{RunningJob, Slots};
use ratatui::text::Span;
use serde_json::json;

use crate::board::Board;
use crate::tool::{State, Tool};

/// This limits any text from a report, which another machine may have written.
const MAX_CHARACTERS: usize = 200;

struct Row<'a> {
    tool: &'a Tool,
    job: &'a RunningJob,
    age: Duration,
}

impl Row<'_> {
    /// As in a job log.
    fn worker(&self) -> String {
        let report = &self.tool.report;
        escape(&report.name.clone().unwrap_or_else(|| format!("{}:{}", report.host, report.pid)))
    }

    fn describe_job(&self) -> String {
        let mut text = match (&self.job.text, &self.job.id) {
            (Some(text), _) => escape(text).replace('\t', "\\t"),
            (None, Some(id)) => format!("(job {})", escape(id)),
            (None, None) => "(a job on another machine)".into(),
        };
        if self.job.more > 0 {
            text += &format!(" (and {} more)", self.job.more);
        }
        if self.tool.state == State::Silent {
            text += " (the worker is silent)";
        }
        text
    }
}

/// A line for each job, the longest first, in columns.
pub fn lines(board: &Board) -> Vec<String> {
    let rows = rows(board);
    let cells = Vec::from_iter(rows.iter().map(|row| {
        [
            row.worker().replace('\t', " "),
            format!("slot {}", row.job.slot),
            format!("{} s", row.age.as_secs()),
            format!("attempt {}", row.job.attempt),
        ]
    }));
    let width = |cell: &str| Span::raw(cell).width();
    let widest = |column: usize| cells.iter().map(|row| width(&row[column])).max().unwrap_or(0);
    let widths = [0, 1, 2, 3].map(widest);
    let pad =
        |(cell, column): (&String, usize)| cell.clone() + &" ".repeat(column - width(cell) + 2);
    let line = |(cells, row): (&[String; 4], &Row<'_>)| {
        cells.iter().zip(widths).map(pad).chain([row.describe_job()]).collect()
    };
    cells.iter().zip(&rows).map(line).collect()
}

/// An object for each job, the longest first. `docs/operating/top.md` lists the keys.
pub fn json_lines(board: &Board) -> Vec<String> {
    let object = |row: &Row<'_>| {
        json!({
            "worker": row.worker(),
            "slot": row.job.slot,
            "seconds": row.age.as_millis() as f64 / 1000.0,
            "attempt": row.job.attempt,
            "id": row.job.id.as_deref().map(escape),
            "job": row.job.text.as_deref().map(escape),
        })
    };
    rows(board).iter().map(|row| object(row).to_string()).collect()
}

/// Says what the list lacks, if anything.
pub fn note(board: &Board) -> Option<String> {
    let workers = || living(board).filter_map(|tool| tool.report.slots.as_ref());
    let most = Slots::MAX_JOBS;
    if workers().any(|slots| slots.jobs.len() >= most && slots.busy > most as u64) {
        return Some(format!("only the {most} longest jobs of each worker are listed"));
    }
    match workers().map(|slots| slots.busy).max() {
        _ if workers().any(|slots| !slots.jobs.is_empty()) => None,
        None => Some("no worker that runs commands is reporting".into()),
        Some(0) => Some("no job is running".into()),
        Some(_) => Some("the running jobs are too quick to be listed".into()),
    }
}

fn living(board: &Board) -> impl Iterator<Item = &Tool> {
    board.tools().iter().filter(|tool| tool.is_alive())
}

fn rows(board: &Board) -> Vec<Row<'_>> {
    let mut rows = Vec::from_iter(living(board).flat_map(|tool| {
        let jobs = tool.report.running_jobs().iter().take(Slots::MAX_JOBS);
        jobs.map(move |job| Row { tool, job, age: board.age_of(tool, job) })
    }));
    rows.sort_by_key(|row| Reverse(row.age));
    rows
}

/// Escapes what would command a terminal, or turn the direction of its text.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars().take(MAX_CHARACTERS) {
        let turns_text = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match turns_text || (character.is_control() && character != '\t') {
            true => escaped.extend(character.escape_debug()),
            false => escaped.push(character),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use fanpipe_report::{ListenerEvent, ToolReport};

    use super::*;

    fn worker(name: &str, started_at_second: u64, text: Option<&str>) -> ToolReport {
        let job = RunningJob {
            slot: 1,
            started: started_at_second * 1_000_000,
            attempt: 2,
            id: Some("ab-7".into()),
            more: 0,
            text: text.map(String::from),
        };
        ToolReport {
            id: name.into(),
            name: Some(name.into()),
            uptime: 100_000_000,
            slots: Some(Slots { total: 1, busy: 1, jobs: vec![job] }),
            ..ToolReport::default()
        }
    }

    #[test]
    fn jobs_are_listed_longest_first_and_age_between_reports() {
        let now = Instant::now();
        let mut board = Board::new(now);
        let workers = [worker("a\x1b", 99, Some("x\t\u{9b}\u{202e}\n")), worker("b", 0, None)];
        board.handle_events(workers.map(ListenerEvent::Remote), now);
        board.handle_events([], now + Duration::from_secs(2));
        let expected = [
            r"b        slot 1  102 s  attempt 2  (job ab-7)",
            r"a\u{1b}  slot 1  3 s    attempt 2  x\t\u{9b}\u{202e}\n",
        ];
        assert_eq!(lines(&board), expected);
    }

    #[test]
    fn a_worker_that_reports_in_both_ways_keeps_its_text() {
        let now = Instant::now();
        let mut board = Board::new(now);
        let local = ListenerEvent::Local(worker("a", 0, Some("text")));
        board.handle_events([local, ListenerEvent::Remote(worker("a", 0, None))], now);
        assert!(lines(&board)[0].ends_with("text"));
    }
}
