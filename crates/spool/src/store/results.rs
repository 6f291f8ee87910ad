//! The table `results`, which holds the output of jobs under `--keep-results`.

use std::ops::RangeInclusive;

use bytes::Bytes;
use fanpipe_protocol::{JobId, Load};
use rusqlite::Connection;

/// `for_each` reads about this weight of results at a time.
const WEIGHT_PER_READ: u64 = 1 << 20;

/// What one job wrote.
#[derive(Clone, Default)]
pub struct Output {
    pub stdout: Bytes,
    pub stderr: Bytes,
}

impl Output {
    /// What it counts towards `--spool-max`. Output that is empty is not stored.
    pub fn weight(&self) -> u64 {
        match (self.stdout.len() + self.stderr.len()) as u64 {
            0 => 0,
            size => Load::of_one(size).bytes,
        }
    }

    pub fn checksum(&self, id: JobId) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&id.run.to_be_bytes());
        hasher.update(&id.position.to_be_bytes());
        hasher.update(&self.stdout);
        hasher.update(&self.stderr);
        hasher.finalize()
    }
}

/// Stores a job's output, and returns the weight of any earlier output that this replaces.
pub fn put(sql: &Connection, id: JobId, output: &Output) -> rusqlite::Result<u64> {
    let (run, position) = (id.run.cast_signed(), id.position.cast_signed());
    let row =
        (run, position, output.weight(), output.checksum(id), &*output.stdout, &*output.stderr);
    let mut insert =
        sql.prepare_cached("INSERT OR IGNORE INTO results VALUES (?, ?, ?, ?, ?, ?)")?;
    if insert.execute(row)? > 0 {
        return Ok(0);
    }
    let replaced = delete(sql, id.run, position..=position, 1)?;
    insert.execute(row)?;
    Ok(replaced.bytes)
}

/// Deletes up to `limit` results at these positions, and returns their number and weight.
pub fn delete(
    sql: &Connection,
    run: u64,
    positions: RangeInclusive<i64>,
    limit: usize,
) -> rusqlite::Result<Load> {
    let mut delete = sql.prepare_cached(
        "DELETE FROM results WHERE rowid IN (
             SELECT rowid FROM results WHERE run = ? AND position BETWEEN ? AND ? LIMIT ?)
         RETURNING weight",
    )?;
    delete
        .query_map((run.cast_signed(), positions.start(), positions.end(), limit), |row| {
            row.get(0)
        })?
        .try_fold(Load::ZERO, |sum, weight| Ok(sum + Load::new(1, weight?)))
}

/// Visits a submission's results in order. One with a wrong checksum is `None`. No query is open
/// while `visit` runs, so it may take long.
pub fn for_each(
    sql: &Connection,
    run: u64,
    mut visit: impl FnMut(Option<Output>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut cursor = Some(i64::MIN);
    while let Some(from) = cursor {
        let some = read(sql, run, from)?;
        cursor = some.last().and_then(|(position, _)| position.checked_add(1));
        some.into_iter().try_for_each(|(_, output)| visit(output))?;
    }
    Ok(())
}

/// Reads some results from position `from` on, each with its position.
fn read(sql: &Connection, run: u64, from: i64) -> rusqlite::Result<Vec<(i64, Option<Output>)>> {
    let mut select = sql.prepare_cached(
        "SELECT position, checksum, stdout, stderr FROM results
         WHERE run = ? AND position >= ? ORDER BY position",
    )?;
    let mut weight = WEIGHT_PER_READ;
    let (mut rows, mut found) = (select.query((run.cast_signed(), from))?, Vec::new());
    while weight > 0
        && let Some(row) = rows.next()?
    {
        let (position, checksum, stdout, stderr): (i64, u32, Vec<u8>, Vec<u8>) = row.try_into()?;
        let output = Output { stdout: stdout.into(), stderr: stderr.into() };
        weight = weight.saturating_sub(output.weight());
        let is_intact =
            output.checksum(JobId { run, position: position.cast_unsigned() }) == checksum;
        found.push((position, is_intact.then_some(output)));
    }
    Ok(found)
}
