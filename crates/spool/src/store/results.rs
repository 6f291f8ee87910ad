//! The table `results`, which holds the output of jobs under `--keep-results`.

use std::ops::RangeInclusive;

use anyhow::ensure;
use bytes::Bytes;
use fanpipe_protocol::{JobId, Load, Stream};
use rusqlite::Connection;

use super::pieces::{self, Pieces};

/// `for_each` reads about this weight of results at a time.
const WEIGHT_PER_READ: u64 = 1 << 20;

const DELETED: &str = "a result was deleted while it was being read";

/// What one job wrote.
#[derive(Clone, Default)]
pub struct Output {
    /// The start of a large output. The two fields below hold the rest.
    pub pieces: Option<Pieces>,
    pub stdout: Bytes,
    pub stderr: Bytes,
}

impl Output {
    /// What it counts towards `--spool-max`. Output that is empty is not stored.
    pub fn weight(&self) -> u64 {
        let in_pieces = self.pieces.iter().flat_map(|pieces| pieces.sizes);
        match in_pieces.fold(self.size_in_row(), u64::saturating_add) {
            0 => 0,
            size => Load::of_one(size).bytes,
        }
    }

    /// The same, without its pieces.
    pub fn weight_of_row(&self) -> u64 {
        Load::of_one(self.size_in_row()).bytes.min(self.weight())
    }

    fn size_in_row(&self) -> u64 {
        (self.stdout.len() + self.stderr.len()) as u64
    }

    /// Visits all of one stream, a part at a time. `for_each` has found its pieces to be intact.
    pub fn read(
        &self,
        sql: &Connection,
        stream: Stream,
        mut visit: impl FnMut(&[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if let Some(pieces) = self.pieces {
            ensure!(pieces.for_each(sql, stream, &mut visit)?, DELETED);
        }
        let rest = [&self.stdout, &self.stderr][stream as usize];
        if rest.is_empty() { Ok(()) } else { visit(rest) }
    }

    pub fn checksum(&self, id: JobId) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&id.run.to_be_bytes());
        hasher.update(&id.position.to_be_bytes());
        hasher.update(&self.stdout);
        hasher.update(&self.stderr);
        if let Some(Pieces { output, sizes }) = self.pieces {
            hasher.update(&output.to_be_bytes());
            sizes.iter().for_each(|size| hasher.update(&size.to_be_bytes()));
        }
        hasher.finalize()
    }
}

/// Stores a job's output, and returns the weight of any earlier output that this replaces.
pub fn put(sql: &Connection, id: JobId, output: &Output) -> rusqlite::Result<u64> {
    let (run, position) = (id.run.cast_signed(), id.position.cast_signed());
    let (weight, checksum) = (output.weight(), output.checksum(id));
    let Output { pieces, stdout, stderr } = output;
    let [before_stdout, before_stderr] = [0, 1].map(|stream| pieces.map(|it| it.sizes[stream]));
    let pieces = pieces.map(|pieces| pieces.output);
    let row = (
        run,
        position,
        weight,
        checksum,
        &**stdout,
        &**stderr,
        pieces,
        before_stdout,
        before_stderr,
    );
    let mut insert =
        sql.prepare_cached("INSERT OR IGNORE INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    if insert.execute(row)? > 0 {
        return Ok(0);
    }
    let replaced = delete(sql, id.run, position..=position, 1)?;
    insert.execute(row)?;
    Ok(replaced.bytes)
}

/// Deletes up to `limit` results at these positions, and returns their number and weight. Their
/// pieces are only discarded.
pub fn delete(
    sql: &Connection,
    run: u64,
    positions: RangeInclusive<i64>,
    limit: usize,
) -> rusqlite::Result<Load> {
    let mut delete = sql.prepare_cached(
        "DELETE FROM results WHERE rowid IN (
             SELECT rowid FROM results WHERE run = ? AND position BETWEEN ? AND ? LIMIT ?)
         RETURNING weight, output",
    )?;
    let chosen = (run.cast_signed(), positions.start(), positions.end(), limit);
    let deleted: Vec<(u64, Option<i64>)> =
        delete.query_map(chosen, |row| row.try_into())?.collect::<Result<_, _>>()?;
    deleted.iter().filter_map(|row| row.1).try_for_each(|output| pieces::discard(sql, output))?;
    Ok(deleted.iter().fold(Load::ZERO, |sum, &(weight, _)| sum + Load::new(1, weight)))
}

/// Visits a submission's results in order. One with a wrong checksum, in its row or in a piece, is
/// `None`. No query is open while `visit` runs, so it may take long.
pub fn for_each(
    sql: &Connection,
    run: u64,
    mut visit: impl FnMut(Option<Output>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut cursor = Some(i64::MIN);
    while let Some(from) = cursor {
        let some = read(sql, run, from)?;
        cursor = some.last().and_then(|(position, _)| position.checked_add(1));
        for (position, mut output) in some {
            if let Some(pieces) = output.as_ref().and_then(|output| output.pieces)
                && !pieces.are_intact(sql)?
            {
                let query = "SELECT 1 FROM results WHERE (run, position, output) = (?, ?, ?)";
                let result = (run.cast_signed(), position, pieces.output);
                ensure!(sql.prepare(query)?.exists(result)?, DELETED);
                output = None;
            }
            visit(output)?;
        }
    }
    Ok(())
}

/// Reads some results from position `from` on, each with its position.
fn read(sql: &Connection, run: u64, from: i64) -> rusqlite::Result<Vec<(i64, Option<Output>)>> {
    let mut select = sql.prepare_cached(
        "SELECT position, checksum, stdout, stderr, output, stdout_in_pieces, stderr_in_pieces
         FROM results WHERE run = ? AND position >= ? ORDER BY position",
    )?;
    let mut weight = WEIGHT_PER_READ;
    let (mut rows, mut found) = (select.query((run.cast_signed(), from))?, Vec::new());
    while weight > 0
        && let Some(row) = rows.next()?
    {
        let (position, checksum, stdout, stderr): (i64, u32, Vec<u8>, Vec<u8>) = row.try_into()?;
        let pieces = Pieces::from_columns(row.get(4)?, [row.get(5)?, row.get(6)?]);
        let output = Output { pieces, stdout: stdout.into(), stderr: stderr.into() };
        weight = weight.saturating_sub(output.weight());
        let is_intact =
            output.checksum(JobId { run, position: position.cast_unsigned() }) == checksum;
        found.push((position, is_intact.then_some(output)));
    }
    Ok(found)
}
