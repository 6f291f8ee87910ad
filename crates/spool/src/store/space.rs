//! Manages the disk space of a spool, so that it can still be emptied when the disk is full.
//!
//! SQLite writes each commit to its write-ahead log (WAL), and later copies the WAL into the
//! database. That is called a checkpoint. Two rules keep both steps possible on a full disk:
//!
//! - The database's new pages are allocated before each commit, so a checkpoint needs no space.
//! - The WAL keeps `WAL_RESERVE` bytes allocated, so a small commit fits after any checkpoint.

use std::fs::File;
use std::io;
use std::time::Duration;

use fanpipe_os::terminal::is_out_of_space;
use rusqlite::{ErrorCode, ffi};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::{Errno, retry_on_intr};

use super::database::{BUSY_TIMEOUT, Database, PAGE, WAL_FILE, file_size};
use super::rows;
use crate::error::{code_of, free_space};

const MAX_WAL_SIZE: u64 = 16 << 20;
const WAL_RESERVE: u64 = 1 << 20;

/// New jobs must leave this much of the disk free, because recording their outcomes needs space too.
const RESERVE: u64 = 1 << 20;

/// Unused pages are released in steps that fit SQLite's cache. Larger steps would fill the WAL.
const PAGES_PER_STEP: u64 = 32;
const STEPS_PER_SHRINK: usize = 64;

impl Database {
    /// Sets the size at which SQLite makes a checkpoint, to suit `--spool-max`.
    pub fn limit_wal(&self, max_weight: u64) -> rusqlite::Result<()> {
        let size = (max_weight / 4).clamp(WAL_RESERVE / 2, MAX_WAL_SIZE);
        self.connection.pragma_update(None, "wal_autocheckpoint", size / PAGE)?;
        self.connection.pragma_update(None, "journal_size_limit", 2 * size)
    }

    /// How many more bytes of jobs fit on the disk.
    pub fn space_for_jobs(&self) -> anyhow::Result<u64> {
        self.space_above(RESERVE)
    }

    /// How many more bytes of failures and results fit on the disk.
    pub fn space_for_outcomes(&self) -> anyhow::Result<u64> {
        self.space_above(RESERVE / 2)
    }

    /// SQLite reports a write that is over a quota as an I/O error like any other. This returns the
    /// system's own error in its place.
    pub fn reveal_quota(&self, error: anyhow::Error) -> anyhow::Error {
        // SAFETY: the handle is that of an open connection, which only this thread uses.
        let errno = unsafe { ffi::sqlite3_system_errno(self.connection.handle()) };
        let cause = io::Error::from_raw_os_error(errno);
        let is_vague = code_of(&error) == Some(ErrorCode::SystemIoFailure);
        if is_vague && is_out_of_space(&cause) { cause.into() } else { error }
    }

    /// Allocates the pages that the open transaction has added.
    pub fn allocate_pages(&self) -> anyhow::Result<()> {
        Ok(allocate(&self.file, self.pragma("page_count")? as u64 * PAGE)?)
    }

    /// Allocates the WAL's reserve, if the disk has room for it.
    pub fn reserve_wal(&self) {
        // No other process may be adding to the WAL meanwhile.
        if self.wal_size() < WAL_RESERVE
            && let Ok(_writing) = self.begin_writing()
            && let Ok(wal) = File::options().write(true).open(self.folder.join(WAL_FILE))
        {
            let _ = allocate(&wal, WAL_RESERVE);
        }
    }

    /// Keeps the WAL from taking the last of the disk's space.
    pub fn keep_wal_short(&self) -> anyhow::Result<()> {
        if self.wal_size() > WAL_RESERVE.max(free_space(&self.folder)? / 2) {
            self.empty_wal()?;
        }
        Ok(())
    }

    /// Lets the next commit reuse the WAL from its start.
    pub fn rewind_wal(&self) -> rusqlite::Result<()> {
        self.checkpoint("RESTART")
    }

    /// Frees the whole WAL, with its reserve.
    pub fn truncate_wal(&self) -> rusqlite::Result<()> {
        self.checkpoint("TRUNCATE")
    }

    /// Leaves nothing in the WAL. A spool that holds nothing has no need of the reserve.
    pub fn empty_wal(&self) -> rusqlite::Result<()> {
        self.truncate_wal()?;
        if rows::totals(&self.connection)?.weight > 0 {
            self.reserve_wal();
        }
        Ok(())
    }

    /// Gives some unused space back to the file system.
    pub fn shrink(&self) -> rusqlite::Result<()> {
        self.connection.pragma_update(None, "synchronous", "NORMAL")?;
        let may_keep = if rows::totals(&self.connection)?.weight > 0 { WAL_RESERVE } else { 0 };
        if self.reusable()? == 0 && self.wal_size() <= may_keep {
            return Ok(());
        }
        for _ in 0..STEPS_PER_SHRINK {
            if self.reusable()? == 0 {
                break;
            }
            self.connection.pragma(None, "incremental_vacuum", PAGES_PER_STEP, |_| Ok(()))?;
        }
        self.empty_wal()
    }

    /// Each byte is written twice: first to the WAL, and then to a page of the database that is
    /// either reused or new.
    fn space_above(&self, reserve: u64) -> anyhow::Result<u64> {
        // If the WAL had taken the space, no commit would fit, and so none would empty it.
        self.keep_wal_short()?;
        let (free, reusable) = (free_space(&self.folder)?, self.reusable()?);
        let for_the_wal = free + self.wal_size().min(WAL_RESERVE) / 2;
        let by_reuse = reusable.saturating_sub(reserve.saturating_sub(free));
        let by_growth = free.saturating_add(reusable).saturating_sub(reserve) / 2;
        Ok(for_the_wal.min(by_reuse.max(by_growth)))
    }

    fn checkpoint(&self, mode: &str) -> rusqlite::Result<()> {
        // The device must not stall behind a reader, so its checkpoint does not wait for one.
        if self.lock.is_some() {
            self.connection.busy_timeout(Duration::ZERO)?;
        }
        let result = self.connection.execute_batch(&format!("PRAGMA wal_checkpoint({mode})"));
        self.connection.busy_timeout(BUSY_TIMEOUT).and(result)
    }

    fn reusable(&self) -> rusqlite::Result<u64> {
        Ok(self.pragma("freelist_count")? as u64 * PAGE)
    }

    fn wal_size(&self) -> u64 {
        file_size(&self.folder.join(WAL_FILE))
    }
}

/// Makes the file at least this long. SQLite ignores zeros at the end of either of its files.
fn allocate(file: &File, size: u64) -> io::Result<()> {
    let length = file.metadata()?.len();
    if length >= size {
        return Ok(());
    }
    match retry_on_intr(|| fallocate(file, FallocateFlags::empty(), length, size - length)) {
        // Some file systems, such as ZFS, cannot promise space.
        Ok(()) | Err(Errno::NOTSUP | Errno::NOSYS | Errno::INVAL) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
