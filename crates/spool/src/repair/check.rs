//! Decides whether a spool needs repair. It writes nothing to a damaged one.

use std::path::Path;

use rusqlite::{Connection, ErrorCode};

use crate::error::{check_for_signal, is_transient};
use crate::store::database::{self, Database};
use crate::store::rows::{self, State};
use crate::store::{results, submissions};

/// Each of these queries finds rows that contradict one another.
const CONTRADICTIONS: [&str; 4] = [
    // A batch that has no span.
    "SELECT 1 FROM batches WHERE NOT EXISTS (
         SELECT 1 FROM spans WHERE has_failed IN (0, 1)
         AND first >= batches.first AND first < batches.first + batches.count)",
    // A span that is in neither state, or a failure without a reason.
    "SELECT 1 FROM spans WHERE has_failed IS NOT (reason IS NOT NULL)",
    "SELECT 1 FROM totals WHERE next < (SELECT max(first + count) FROM batches)
         OR weight != (SELECT coalesce(sum(weight), 0) FROM batches)
                    + (SELECT coalesce(sum(weight), 0) FROM results)
                    + (SELECT coalesce(sum(weight), 0) FROM loose_outputs)",
    // A piece that nothing would ever delete.
    "SELECT 1 FROM pieces WHERE output NOT IN (
         SELECT id FROM loose_outputs UNION ALL SELECT output FROM results WHERE output IS NOT NULL)",
];

/// A spool of an older format is checked as it would be after its migration, which is committed
/// only if all is well. Any other spool is only read, and so needs no free space.
pub fn is_intact(folder: &Path) -> anyhow::Result<bool> {
    let check = || {
        let database = Database::open_as_found(folder)?;
        let sql = &database.connection;
        // Pages that spilled before the commit could overwrite what is left of a damaged log.
        sql.pragma_update(None, "cache_spill", false)?;
        let migration = database.begin_migration()?;
        let is_sound = has_sound_tables(sql)? && has_sound_rows(sql)?;
        if is_sound && let Some(migration) = migration {
            database.allocate_pages()?;
            migration.commit()?;
        }
        Ok(is_sound)
    };
    // Damage can cause almost any error, so only those with another known cause are passed on.
    check().or_else(|error: anyhow::Error| {
        check_for_signal()?;
        let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
        let has_other_cause = is_transient(&error)
            || matches!(code, Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly));
        if has_other_cause { Err(error) } else { Ok(false) }
    })
}

fn has_sound_tables(sql: &Connection) -> anyhow::Result<bool> {
    let verdict: String = sql.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    let model = Connection::open_in_memory()?;
    database::create_version_1(&model)?;
    database::upgrade(&model)?;
    let columns = |sql: &Connection| -> rusqlite::Result<String> {
        let query = "SELECT group_concat(t.name || c.name || c.type, ' ' ORDER BY t.name, c.cid)
                     FROM pragma_table_list AS t, pragma_table_info(t.name) AS c
                     WHERE t.name NOT LIKE 'sqlite%'";
        sql.query_row(query, [], |row| row.get(0))
    };
    Ok(verdict == "ok" && columns(sql)? == columns(&model)?)
}

fn has_sound_rows(sql: &Connection) -> anyhow::Result<bool> {
    for query in CONTRADICTIONS {
        if sql.prepare(query)?.exists([])? {
            return Ok(false);
        }
    }
    let (totals, mut all) = (rows::totals(sql)?, [0, 0]);
    for submission in submissions::all(sql)? {
        if submission.damaged > 0
            || submission.cancelled_before > totals.next
            || weigh_results(sql, submission.run)? != Some(submission.results_weight)
        {
            return Ok(false);
        }
        all = [submission.waiting.saturating_add(all[0]), submission.failed.saturating_add(all[1])];
    }
    Ok(all == [totals.waiting, totals.failed]
        && count_jobs(sql, State::Waiting)? == Some(totals.waiting)
        && count_jobs(sql, State::Failed)? == Some(totals.failed))
}

/// Reads all the jobs in this state as a device would. Returns `None` if a batch is bad.
fn count_jobs(sql: &Connection, state: State) -> anyhow::Result<Option<u64>> {
    let (mut count, mut cursor) = (0, 0);
    while let Some(selection) = rows::select(sql, state, None, cursor, usize::MAX)? {
        if selection.read(sql)?.is_none() || selection.header.end() <= cursor {
            return Ok(None);
        }
        (count, cursor) = (count + selection.count(), selection.header.end());
    }
    Ok(Some(count))
}

/// Returns `None` if a result is bad.
fn weigh_results(sql: &Connection, run: u64) -> anyhow::Result<Option<u64>> {
    let mut weight = Some(0);
    results::for_each(sql, run, |output| {
        weight = weight.zip(output).map(|(sum, output)| sum + output.weight());
        Ok(())
    })?;
    Ok(weight)
}
