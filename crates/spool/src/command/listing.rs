//! `status` and `list`, which count the jobs.

use std::io::{self, BufWriter, Write};
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use super::{IsWell, running};
use crate::store::submissions::{self, Id, Submission};
use crate::store::{Store, rows};
use crate::wording::counted;

/// Names up to this length are lined up in a column.
const NAME_WIDTH: usize = 24;

/// The end of the year 9999, in ms since 1970. RFC 3339 cannot express a later time.
const LATEST_TIME: u64 = 253_402_300_799_999;

pub fn status(store: &Store) -> anyhow::Result<IsWell> {
    let sql = store.snapshot()?;
    let (totals, reasons) = (rows::totals(&sql)?, rows::reasons(&sql)?);
    let running: u64 = running(store)?.count_by_run(&sql)?.values().sum();
    let damaged = submissions::damaged(&sql)?;
    drop(sql);

    let mut out = io::stdout().lock();
    writeln!(out, "waiting {}\nfailed {}\nbytes {}", totals.waiting, totals.failed, totals.weight)?;
    for (reason, count) in reasons {
        writeln!(out, "reason {count} {reason:?}")?;
    }
    writeln!(out, "running {running}")?;
    writeln!(out, "device {}", if store.has_device() { "running" } else { "stopped" })?;
    if damaged > 0 {
        writeln!(out, "damaged {damaged}")?;
        let jobs = counted(damaged, "damaged job");
        log::warn!(
            "the device has set aside {jobs}; `fanpipe spool list` shows whose, and `delete` or `repair` clears the damage"
        );
    }
    Ok(damaged == 0)
}

pub fn list(store: &Store, as_json: bool) -> anyhow::Result<()> {
    let sql = store.snapshot()?;
    let (all, running) = (submissions::all(&sql)?, running(store)?.count_by_run(&sql)?);
    drop(sql);

    let widths = all.iter().map(|submission| name(submission).chars().count());
    let width = widths.max().unwrap_or(0).min(NAME_WIDTH);
    let mut out = BufWriter::new(io::stdout().lock());
    for submission in &all {
        let running = running.get(&submission.run).copied().unwrap_or(0);
        let line =
            if as_json { json(submission, running) } else { text(submission, running, width) };
        writeln!(out, "{line}")?;
    }
    Ok(out.flush()?)
}

/// The counts with their words. A job is in only one of them.
fn counts(submission: &Submission, running: u64) -> [(&'static str, u64); 7] {
    [
        ("waiting", submission.waiting.saturating_sub(running)),
        ("running", running),
        ("done", submission.done),
        ("failed", submission.failed),
        ("cancelled", submission.cancelled),
        ("damaged", submission.damaged),
        ("removed", submission.removed()),
    ]
}

fn text(submission: &Submission, running: u64, width: usize) -> String {
    let counts = counts(submission, running);
    let (usual, rare) = counts.split_at(4);
    let shown = usual.iter().chain(rare.iter().filter(|(_, count)| *count > 0));
    let mut counts: Vec<_> = shown.map(|(word, count)| format!("{count} {word}")).collect();
    counts.extend((!submission.queue.is_default()).then(|| format!("queue {}", submission.queue)));
    counts.extend(submission.is_incomplete().then(|| "incomplete".into()));
    let (id, name, time) = (Id(submission.run), name(submission), time(submission));
    format!("{id}  {name:width$}  {:20}  {}", time.as_deref().unwrap_or("-"), counts.join(", "))
}

fn json(submission: &Submission, running: u64) -> String {
    let id = Id(submission.run).to_string();
    let mut object = json!({ "id": id, "name": submission.name, "time": time(submission) });
    object["queue"] = submission.queue.as_str().into();
    object["complete"] = submission.is_complete.into();
    for (word, count) in counts(submission, running) {
        object[word] = count.into();
    }
    // JSON lets the control codes from 127 on stand as they are, but a terminal acts on some.
    let escape = |letter: char| match letter.is_control() {
        true => format!("\\u{:04x}", letter as u32),
        false => letter.into(),
    };
    object.to_string().chars().map(escape).collect()
}

fn name(submission: &Submission) -> String {
    match submission.name.as_str() {
        "" => "-".into(),
        name => name.escape_debug().to_string().replace("\\'", "'"),
    }
}

fn time(submission: &Submission) -> Option<String> {
    let time = UNIX_EPOCH + Duration::from_millis(submission.time?.min(LATEST_TIME));
    Some(humantime::format_rfc3339_seconds(time).to_string())
}
