//! Opens the spool's SQLite database safely, and manages the disk space that it takes.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{bail, ensure};
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, OpenFlags};

use crate::error::Damaged;
use crate::rows;

const VERSION: i64 = 1;
const APPLICATION_ID: i64 = u32::from_be_bytes(*b"fanp") as i64;

const FILE: &str = "spool.sqlite";
const WAL_FILE: &str = "spool.sqlite-wal";
const LOCK: &str = "device.lock";
const PAGE: u64 = 16 * 1024;

/// SQLite copies its write-ahead log (WAL) into the database at this size. That is called a
/// checkpoint.
const MAX_WAL_SIZE: u64 = 16 << 20;

/// New jobs must leave this much of the disk free, because deleting finished jobs needs space too.
const RESERVE: u64 = 1 << 20;

/// Unused pages are released in steps that fit SQLite's cache. Larger steps would fill the WAL.
const PAGES_PER_STEP: u64 = 32;
const STEPS_PER_SHRINK: usize = 64;

/// How long one writer waits for another.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Database {
    pub connection: Connection,
    pub folder: PathBuf,
    /// The lock file, which only a device holds. It also records the next job's number as of a
    /// recent synced commit, to detect lost jobs: SQLite mistakes a damaged WAL for one that a
    /// crash cut short, and silently drops the commits in it.
    lock: Option<File>,
}

impl Database {
    /// Opens the spool and locks it against other devices. Creates the spool if there is none.
    pub fn open_for_device(folder: &Path, max_weight: u64) -> anyhow::Result<Self> {
        ensure!(!folder.is_file(), "it is a file; name a folder");
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let lock =
            File::options().write(true).create(true).truncate(false).open(folder.join(LOCK))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another device is using it; give each device a folder of its own")
            }
            result => result?,
        }
        let database = Self::connect(folder, OpenFlags::SQLITE_OPEN_CREATE, Some(lock))?;
        if database.is_blank()? {
            database.create()?;
        }
        database.validate()?;
        let wal_pages = (MAX_WAL_SIZE.min(max_weight / 4) / PAGE).max(16);
        database.connection.execute_batch(&format!(
            "PRAGMA journal_mode = WAL;
             PRAGMA wal_autocheckpoint = {wal_pages};
             PRAGMA journal_size_limit = {};",
            2 * wal_pages * PAGE
        ))?;
        Ok(database)
    }

    /// Opens the spool for `fanpipe spool`. It takes no lock, so a device may be running.
    pub fn open_existing(folder: &Path) -> anyhow::Result<Self> {
        ensure!(
            folder.is_dir() && folder.join(FILE).try_exists()?,
            "it has no {FILE}; name the folder that was given to fanpipe-device --spool"
        );
        let database = Self::connect(folder, OpenFlags::empty(), None)?;
        database.validate()?;
        Ok(database)
    }

    /// How many more bytes of jobs fit on the disk. Each byte is written twice: first to the WAL,
    /// and then to a page of the database that is either reused or new.
    pub fn space(&self) -> anyhow::Result<u64> {
        let (free, reusable, wal) = (self.free()?, self.reusable()?, self.wal_size());
        let for_the_wal = free.saturating_sub(RESERVE / 4);
        let by_reuse = reusable.saturating_sub(wal);
        let by_growth = free.saturating_add(reusable).saturating_sub(RESERVE + wal) / 2;
        Ok(for_the_wal.min(by_reuse.max(by_growth)))
    }

    /// Whether small rows may still be added. They may use up half of `RESERVE`.
    pub fn may_grow(&self) -> anyhow::Result<bool> {
        Ok(self.free()?.saturating_add(self.reusable()?) > RESERVE / 2 + self.wal_size())
    }

    /// Records in the lock file that all jobs before number `next` have been synced.
    pub fn record_synced(&self, next: u64) {
        // An error is ignored, because the jobs are safe and only the check for damage is weakened.
        let _ =
            self.lock.as_ref().map(|lock| lock.write_all_at(format!("{next:20}\n").as_bytes(), 0));
    }

    /// Empties the WAL before it fills the disk. After that a checkpoint could fail, because the
    /// database may have to grow.
    pub fn keep_wal_short(&self) -> anyhow::Result<()> {
        if self.wal_size() > self.free()? / 2 {
            self.empty_wal()?;
        }
        Ok(())
    }

    pub fn empty_wal(&self) -> rusqlite::Result<()> {
        if self.wal_size() == 0 {
            return Ok(());
        }
        // The device must not stall behind a reader, so the checkpoint does not wait for one.
        self.connection.busy_timeout(Duration::ZERO)?;
        let emptied = self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        self.connection.busy_timeout(BUSY_TIMEOUT).and(emptied)
    }

    /// Gives some unused space back to the file system.
    pub fn shrink(&self) -> rusqlite::Result<()> {
        self.connection.pragma_update(None, "synchronous", "NORMAL")?;
        for _ in 0..STEPS_PER_SHRINK {
            if self.reusable()? == 0 {
                break;
            }
            self.connection.pragma(None, "incremental_vacuum", PAGES_PER_STEP, |_| Ok(()))?;
        }
        self.empty_wal()
    }

    fn connect(folder: &Path, flags: OpenFlags, lock: Option<File>) -> anyhow::Result<Self> {
        // SQLite cannot mistake an absolute path for a `file:` URI.
        let folder = std::path::absolute(folder)?;
        // SQLite deletes the WAL of an empty database file, which would destroy what is left of the
        // jobs.
        let has_had_jobs = file_size(&folder.join(WAL_FILE)) > 0 || last_synced(&folder) > 0;
        ensure!(file_size(&folder.join(FILE)) > 0 || !has_had_jobs, Damaged(1));
        let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE;
        let connection = Connection::open_with_flags(folder.join(FILE), flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        // On macOS a plain fsync leaves the data in the drive's cache. Linux ignores this setting.
        connection.pragma_update(None, "fullfsync", true)?;
        // A file that turns out not to be ours must stay exactly as it is.
        connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        Ok(Self { connection, folder, lock })
    }

    fn is_blank(&self) -> rusqlite::Result<bool> {
        Ok(self.pragma("schema_version")? == 0 && self.pragma("user_version")? == 0)
    }

    fn create(&self) -> anyhow::Result<()> {
        self.connection.execute_batch(&format!(
            "PRAGMA page_size = {PAGE};
             PRAGMA auto_vacuum = INCREMENTAL;
             BEGIN;
             PRAGMA application_id = {APPLICATION_ID};
             PRAGMA user_version = {VERSION};
             {}
             COMMIT;",
            include_str!("schema/1.sql")
        ))?;
        // SQLite syncs the spool's folder, but that folder may be new too, so its parent is synced
        // here.
        if let Some(Ok(parent)) = self.folder.parent().map(File::open) {
            parent.sync_all()?;
        }
        Ok(())
    }

    /// Checks that the database is a spool of this format version, and has lost no synced job.
    fn validate(&self) -> anyhow::Result<()> {
        ensure!(self.pragma("application_id")? == APPLICATION_ID, "{FILE} is no fanpipe spool");
        let version = self.pragma("user_version")?;
        ensure!(
            version == VERSION,
            "it has format version {version}, and this fanpipe knows only {VERSION}; upgrade fanpipe"
        );
        // The lock file is read first, because a running device may store more jobs between the two
        // reads.
        let (last_synced, next) = (last_synced(&self.folder), rows::totals(&self.connection)?.next);
        ensure!(next >= last_synced, Damaged(next));
        self.connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        Ok(())
    }

    fn pragma(&self, name: &str) -> rusqlite::Result<i64> {
        self.connection.pragma_query_value(None, name, |row| row.get(0))
    }

    fn free(&self) -> rustix::io::Result<u64> {
        rustix::fs::statvfs(&self.folder).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    fn reusable(&self) -> rusqlite::Result<u64> {
        Ok(self.pragma("freelist_count")? as u64 * PAGE)
    }

    fn wal_size(&self) -> u64 {
        file_size(&self.folder.join(WAL_FILE))
    }
}

fn file_size(file: &Path) -> u64 {
    fs::metadata(file).map_or(0, |file| file.len())
}

/// Reads the number that `record_synced` wrote, or 0 if there is none.
fn last_synced(folder: &Path) -> u64 {
    fs::read_to_string(folder.join(LOCK))
        .ok()
        .and_then(|text| text.trim().parse().ok())
        .unwrap_or(0)
}
