//! The tables `pieces` and `loose_outputs`, which hold output that is too large for one row or for
//! one transaction.
//!
//! An output is *loose* while its job runs, and nobody reads it then. The commit that ends the job
//! makes it part of a result. An output that does not count is *discarded* in one step, and then
//! *swept* in many, so a kill at any moment leaves neither half a result nor forgotten pieces.

use bytes::Bytes;
use fanpipe_protocol::Stream;
use rusqlite::{Connection, OptionalExtension};

use super::rows::{self, State};
use super::write::execute;
use crate::error::check_for_signal;

/// The deletion of this many pieces fits into the reserve of the write-ahead log.
pub const SWEPT_AT_ONCE: usize = 16;

pub type OutputId = i64;

/// The pieces with which an output begins.
#[derive(Clone, Copy)]
pub struct Pieces {
    pub output: OutputId,
    /// How many bytes of stdout and of stderr they hold.
    pub sizes: [u64; 2],
}

/// A row of the table `pieces`.
pub struct Piece {
    pub output: OutputId,
    pub stream: Stream,
    pub start: u64,
    pub bytes: Bytes,
}

impl Piece {
    pub fn checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        for number in [self.output.cast_unsigned(), self.stream as u64, self.start] {
            hasher.update(&number.to_be_bytes());
        }
        hasher.update(&self.bytes);
        hasher.finalize()
    }

    pub fn save(&self, sql: &Connection) -> rusqlite::Result<()> {
        let row = (self.output, self.stream as u8, self.start, self.checksum(), &*self.bytes);
        execute(sql, "INSERT OR IGNORE INTO pieces VALUES (?, ?, ?, ?, ?)", row)
    }
}

impl Pieces {
    /// Decodes the three columns of a result that name its pieces.
    pub fn from_columns(output: Option<OutputId>, sizes: [Option<u64>; 2]) -> Option<Self> {
        Some(Self { output: output?, sizes: [sizes[0]?, sizes[1]?] })
    }

    /// Visits one stream's pieces in order, and returns whether all were there and intact. No query
    /// is open while `visit` runs.
    pub fn for_each(
        &self,
        sql: &Connection,
        stream: Stream,
        mut visit: impl FnMut(&[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<bool> {
        let (output, size, mut start) = (self.output, self.sizes[stream as usize], 0);
        let mut select = sql.prepare_cached(
            "SELECT checksum, bytes FROM pieces WHERE (output, stream, start) = (?, ?, ?)",
        )?;
        while start < size {
            check_for_signal()?;
            let row = select.query_row((output, stream as u8, start), |row| row.try_into());
            let (checksum, bytes): (u32, Vec<u8>) = row.optional()?.unwrap_or_default();
            let piece = Piece { output, stream, start, bytes: bytes.into() };
            if piece.bytes.is_empty() || piece.checksum() != checksum {
                return Ok(false);
            }
            visit(&piece.bytes)?;
            start += piece.bytes.len() as u64;
        }
        Ok(start == size)
    }

    pub fn are_intact(&self, sql: &Connection) -> anyhow::Result<bool> {
        let [stdout, stderr] = Stream::BOTH.map(|stream| self.for_each(sql, stream, |_| Ok(())));
        Ok(stdout? && stderr?)
    }
}

/// Adds a piece to the loose output of the job with this number.
pub fn append(sql: &Connection, job: u64, piece: &Piece) -> rusqlite::Result<()> {
    execute(
        sql,
        "INSERT INTO loose_outputs VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET weight = weight + ?3",
        (piece.output, job, piece.bytes.len()),
    )?;
    piece.save(sql)
}

/// Takes an output off the list of loose ones, and returns the weight that it had there.
pub fn unlist(sql: &Connection, output: OutputId) -> rusqlite::Result<Option<u64>> {
    let mut delete =
        sql.prepare_cached("DELETE FROM loose_outputs WHERE id = ? RETURNING weight")?;
    delete.query_row([output], |row| row.get(0)).optional()
}

/// Leaves an output that is not on the list for `sweep`.
pub fn discard(sql: &Connection, output: OutputId) -> rusqlite::Result<()> {
    execute(sql, "REPLACE INTO loose_outputs VALUES (?, NULL, 0)", [output])
}

/// The outputs that are arriving, each with the number of its job.
pub fn arriving(sql: &Connection) -> rusqlite::Result<Vec<(OutputId, u64)>> {
    let mut select = sql.prepare("SELECT id, job FROM loose_outputs WHERE job IS NOT NULL")?;
    select.query_map([], |row| row.try_into())?.collect()
}

/// Whether the job with this number can still get a result.
pub fn is_awaited(sql: &Connection, job: u64) -> rusqlite::Result<bool> {
    Ok(!rows::spans(sql, State::Waiting, job..job + 1, 1)?.is_empty())
}

/// Some output that has been discarded, and is not gone yet.
pub fn next_discarded(sql: &Connection) -> rusqlite::Result<Option<OutputId>> {
    sql.prepare_cached("SELECT id FROM loose_outputs WHERE job IS NULL")?
        .query_row([], |row| row.get(0))
        .optional()
}

/// Deletes up to `limit` pieces of discarded outputs.
pub fn sweep(sql: &Connection, mut limit: usize) -> rusqlite::Result<()> {
    let mut delete = sql.prepare_cached(
        "DELETE FROM pieces WHERE rowid IN (SELECT rowid FROM pieces WHERE output = ? LIMIT ?)",
    )?;
    while limit > 0
        && let Some(output) = next_discarded(sql)?
    {
        limit -= delete.execute((output, limit))?;
        if limit > 0 {
            unlist(sql, output)?;
        }
    }
    Ok(())
}
