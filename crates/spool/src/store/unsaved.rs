//! The outcomes that a device could not write to its damaged spool.
//!
//! Some damage shows only when a job's end is written, and by then the job has run. Its outcome
//! then goes to a small database beside the spool, from which `repair` takes it.

use std::path::Path;

use fanpipe_protocol::{History, Span};
use rusqlite::{Connection, OpenFlags};

use super::edit::Ending;
use super::results::Output;

pub const FILE: &str = "unsaved.sqlite";

/// Jobs that have ended. Under `--keep-results` they come with the first one's output.
pub type Outcome = (Span, Ending, Option<Output>);

pub fn append(folder: &Path, outcomes: &[Outcome]) -> anyhow::Result<()> {
    let mut file = open(folder, OpenFlags::SQLITE_OPEN_CREATE)?;
    let sql = file.transaction()?;
    sql.execute_batch(
        "CREATE TABLE IF NOT EXISTS outcomes
             (first, count, attempt, failures, losses, reason, stdout, stderr)",
    )?;
    for (Span { first, count, history }, ending, output) in outcomes {
        let reason = match ending {
            Ending::Done => None,
            Ending::Failed(reason) => Some(reason),
            // The spool has recorded the cancellation itself.
            Ending::Cancelled => continue,
        };
        // The spool may not have all the pieces, so such a job has to run again.
        if output.as_ref().is_some_and(|output| output.pieces.is_some()) {
            continue;
        }
        let History { attempt, failures, losses, .. } = history;
        let (stdout, stderr) = output.as_ref().map(|it| (&*it.stdout, &*it.stderr)).unzip();
        sql.prepare_cached("INSERT INTO outcomes VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?
            .execute((first, count, attempt, failures, losses, reason, stdout, stderr))?;
    }
    Ok(sql.commit()?)
}

pub fn for_each(
    folder: &Path,
    mut visit: impl FnMut(Outcome) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let sql = open(folder, OpenFlags::empty())?;
    let mut select = sql.prepare("SELECT * FROM outcomes")?;
    let mut outcomes = select.query_map([], |row| {
        let (first, count, attempt, failures, losses, reason, stdout, stderr) = row.try_into()?;
        let history = History { attempt, failures, losses, ..History::NEW };
        let output = Option::<Vec<u8>>::zip::<Vec<u8>>(stdout, stderr).map(|(stdout, stderr)| {
            Output { pieces: None, stdout: stdout.into(), stderr: stderr.into() }
        });
        let ending = Option::map_or(reason, Ending::Done, Ending::Failed);
        Ok((Span { first, count, history }, ending, output))
    })?;
    outcomes.try_for_each(|outcome| visit(outcome?))
}

fn open(folder: &Path, flags: OpenFlags) -> anyhow::Result<Connection> {
    let path = std::path::absolute(folder.join(FILE))?;
    Ok(Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_READ_WRITE)?)
}
