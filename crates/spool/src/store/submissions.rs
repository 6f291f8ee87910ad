//! The table `submissions`, which has a row for each run of a producer.
//!
//! A submission is all the jobs whose ids share a run. So all that standard senders or pubsub
//! producers send during one run of the device is one submission. The jobs that a worker with
//! `--forward` makes from one job are a submission too, with a turn of its own under `--fair`.
//!
//! A row takes about 100 bytes that `--spool-max` does not count, as does each batch. Names,
//! reasons and counts have no checksum, so a changed byte in those can go unnoticed.

use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::bail;
use fanpipe_protocol::QueueName;
use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, Row, params, params_from_iter};

/// This many submissions are still listed when nothing else is left of them.
const EMPTY_ONES_KEPT: u64 = 1000;

/// The number of hex digits in an id.
const DIGITS: usize = 16;

/// A row of the table. The files in `schema/` describe the fields.
#[derive(Clone, Default)]
pub struct Submission {
    pub run: u64,
    pub name: String,
    pub time: Option<u64>,
    pub first: u64,
    pub next: u64,
    pub stored: u64,
    pub waiting: u64,
    pub failed: u64,
    pub done: u64,
    pub cancelled: u64,
    pub damaged: u64,
    pub unkept: u64,
    pub results_weight: u64,
    pub last_position: u64,
    pub cancelled_before: u64,
    pub cancelled_position: u64,
    pub has_fields: bool,
    pub is_complete: Option<bool>,
    pub queue: QueueName,
}

impl Submission {
    /// A submission whose first job will have this number.
    pub fn new(run: u64, name: &str, first: u64) -> Self {
        Self { run, name: name.into(), time: Some(now()), first, ..Self::default() }
    }

    /// Whether the spool holds none of its jobs or results.
    pub fn is_empty(&self) -> bool {
        self.waiting + self.failed + self.damaged + self.results_weight == 0
    }

    /// Whether its producer is still sending, or has stopped before the end of its input.
    pub fn is_incomplete(&self) -> bool {
        self.is_complete == Some(false)
    }

    /// Whether it has stored jobs in a queue other than this one.
    pub fn is_outside(&self, queue: &QueueName) -> bool {
        self.stored > 0 && self.queue != *queue
    }

    /// How many of its jobs were purged, or lost in a repair.
    pub fn removed(&self) -> u64 {
        let counts = [self.waiting, self.failed, self.done, self.cancelled, self.damaged];
        counts.into_iter().fold(self.stored, u64::saturating_sub)
    }

    pub fn save(&self, sql: &Connection) -> rusqlite::Result<()> {
        sql.prepare_cached(
            "REPLACE INTO submissions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        )?
        .execute(params![
            self.run.cast_signed(),
            self.name,
            self.time,
            now(),
            self.first,
            self.next,
            self.stored,
            self.waiting,
            self.failed,
            self.done,
            self.cancelled,
            self.damaged,
            self.unkept,
            self.results_weight,
            self.last_position.cast_signed(),
            self.cancelled_before,
            self.cancelled_position.cast_signed(),
            self.has_fields,
            self.is_complete,
            self.queue.as_str(),
        ])
        .map(drop)
    }

    /// Decodes a row that was not read by a query, and so is only a list of values.
    pub fn from_values(sql: &Connection, values: &[Value]) -> rusqlite::Result<Self> {
        sql.prepare_cached(&format!("SELECT {}", vec!["?"; values.len()].join(", ")))?
            .query_row(params_from_iter(values), Self::from_row)
    }

    fn from_row(row: &Row<'_>) -> rusqlite::Result<Self> {
        let unsigned = |column| row.get(column).map(i64::cast_unsigned);
        Ok(Self {
            run: unsigned(0)?,
            name: row.get(1)?,
            time: row.get(2)?,
            first: row.get(4)?,
            next: row.get(5)?,
            stored: row.get(6)?,
            waiting: row.get(7)?,
            failed: row.get(8)?,
            done: row.get(9)?,
            cancelled: row.get(10)?,
            damaged: row.get(11)?,
            unkept: row.get(12)?,
            results_weight: row.get(13)?,
            last_position: unsigned(14)?,
            cancelled_before: row.get(15)?,
            cancelled_position: unsigned(16)?,
            // In a repair, a row of an earlier format has no value for the columns from here on.
            has_fields: row.get::<_, Option<bool>>(17)?.unwrap_or_default(),
            is_complete: row.get(18)?,
            queue: row
                .get::<_, Option<String>>(19)?
                .and_then(|name| name.parse().ok())
                .unwrap_or_default(),
        })
    }
}

pub fn get(sql: &Connection, run: u64) -> rusqlite::Result<Option<Submission>> {
    sql.prepare_cached("SELECT * FROM submissions WHERE run = ?")?
        .query_row([run.cast_signed()], Submission::from_row)
        .optional()
}

/// All that have not been deleted, with the oldest first.
pub fn all(sql: &Connection) -> rusqlite::Result<Vec<Submission>> {
    let mut all: Vec<_> = sql
        .prepare("SELECT * FROM submissions WHERE stored > 0")?
        .query_map([], Submission::from_row)?
        .collect::<Result<_, _>>()?;
    all.sort_by_key(|submission| submission.first);
    Ok(all)
}

/// The number of jobs that have been set aside as damaged.
pub fn damaged(sql: &Connection) -> rusqlite::Result<u64> {
    sql.query_row("SELECT coalesce(sum(damaged), 0) FROM submissions", [], |row| row.get(0))
}

/// Deletes the oldest rows of which nothing else is left, so that the table stays bounded.
pub fn forget_old(sql: &Connection) -> rusqlite::Result<()> {
    sql.prepare_cached(
        "DELETE FROM submissions WHERE run IN (
             SELECT run FROM submissions WHERE waiting + failed + damaged + results_weight = 0
             ORDER BY changed DESC LIMIT -1 OFFSET ?)",
    )?
    .execute([EMPTY_ONES_KEPT])
    .map(drop)
}

/// Shows a run as the id of its submission.
pub struct Id(pub u64);

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:0DIGITS$x}", self.0)
    }
}

/// The one submission that has this name, or whose id starts like this.
pub fn find(sql: &Connection, text: &str) -> anyhow::Result<Submission> {
    let is_hex =
        (1..=DIGITS).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_hexdigit());
    let prefix = text.to_ascii_lowercase();
    let has_id = |it: &Submission| is_hex && Id(it.run).to_string().starts_with(&prefix);
    let mut found = all(sql)?;
    // A whole id always works, whatever names there are.
    let is_whole_id = text.len() == DIGITS && found.iter().any(has_id);
    found.retain(|it| has_id(it) || (it.name == text && !text.is_empty() && !is_whole_id));
    let problem = match &found[..] {
        [_] => return Ok(found.remove(0)),
        [] if is_hex => format!("no submission's id starts with {prefix}, and none has that name"),
        [] => format!("no submission is named {text:?}, and an id has up to 16 hex digits"),
        [one, other, ..] => {
            let both = format!("both {} and {}", Id(one.run), Id(other.run));
            match found.iter().all(has_id) {
                true => format!("{both} start with {prefix}, so give more digits"),
                false => format!("{text:?} fits {both}, so give an id"),
            }
        }
    };
    bail!(Unknown(problem))
}

/// A name or id that does not fit exactly one submission.
#[derive(Debug, thiserror::Error)]
#[error("{0}; `fanpipe spool list DIR` shows the ids")]
pub struct Unknown(String);

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64)
}
