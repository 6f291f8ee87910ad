//! Opens the spool's SQLite database safely, and brings it to the current format.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::ensure;
use rusqlite::config::DbConfig::{SQLITE_DBCONFIG_ENABLE_QPSG, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE};
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

use super::lock::{self, Lock};
use super::rows;
use crate::error::Damaged;

pub const VERSION: i64 = 2;
pub const APPLICATION_ID: i64 = u32::from_be_bytes(*b"fanp") as i64;

pub const FILE: &str = "spool.sqlite";
pub const WAL_FILE: &str = "spool.sqlite-wal";
pub const PAGE: u64 = 16 * 1024;

pub const NO_FILE: &str =
    "it has no spool.sqlite; name the folder that was given to fanpipe-device --spool";
pub const FOREIGN_FILE: &str = "spool.sqlite is no fanpipe spool";

const VERSION_1: &str = include_str!("../schema/1.sql");
const VERSION_2: &str = include_str!("../schema/2.sql");

/// How long one writer waits for another.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Database {
    pub connection: Connection,
    /// The database's file, for allocating space. Closing it drops SQLite's locks too, so it comes
    /// after the connection.
    pub(super) file: File,
    pub folder: PathBuf,
    /// The format version of the file.
    pub version: i64,
    /// Only a device holds it.
    pub lock: Option<Lock>,
}

impl Database {
    /// Opens the spool and locks it against other devices. Creates the spool if there is none.
    pub fn open_for_device(folder: &Path) -> anyhow::Result<Self> {
        ensure!(!folder.is_file(), "it is a file; name a folder");
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let lock = Lock::take(folder)?;
        ensure!(!lock::is_marked_damaged(folder), Damaged::Marked);
        let mut database = Self::connect(folder, OpenFlags::SQLITE_OPEN_CREATE, Some(lock))?;
        if database.is_blank()? {
            database.create()?;
        }
        database.validate()?;
        database.connection.pragma_update(None, "journal_mode", "WAL")?;
        Ok(database)
    }

    /// Opens the spool for `fanpipe spool`. It takes no lock, so a device may be running.
    pub fn open_existing(folder: &Path) -> anyhow::Result<Self> {
        ensure!(!lock::is_marked_damaged(folder), Damaged::Marked);
        Self::open_despite_mark(folder)
    }

    pub fn open_despite_mark(folder: &Path) -> anyhow::Result<Self> {
        ensure!(folder.is_dir() && folder.join(FILE).try_exists()?, NO_FILE);
        let mut database = Self::connect(folder, OpenFlags::empty(), None)?;
        database.validate()?;
        // An older device may be using the file, so the tables that it lacks are made in memory.
        if database.version < VERSION {
            database.connection.pragma_update(None, "temp_store", "MEMORY")?;
            let tables = VERSION_2.replace("CREATE TABLE", "CREATE TEMP TABLE");
            database.connection.execute_batch(&tables)?;
        }
        Ok(database)
    }

    /// Brings the file to the current format version, in one transaction.
    pub fn migrate(&mut self) -> anyhow::Result<()> {
        if self.version < VERSION {
            let sql = self.begin_writing()?;
            upgrade_to_version_2(&sql)?;
            self.allocate_pages()?;
            sql.commit()?;
            self.version = VERSION;
        }
        Ok(())
    }

    pub fn begin_writing(&self) -> rusqlite::Result<Transaction<'_>> {
        Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)
    }

    pub fn pragma(&self, name: &str) -> rusqlite::Result<i64> {
        self.connection.prepare_cached(&format!("PRAGMA {name}"))?.query_row([], |row| row.get(0))
    }

    fn connect(folder: &Path, flags: OpenFlags, lock: Option<Lock>) -> anyhow::Result<Self> {
        // SQLite cannot mistake an absolute path for a `file:` URI.
        let folder = std::path::absolute(folder)?;
        // SQLite deletes the write-ahead log of an empty database file, which would destroy what is
        // left of the jobs.
        let has_had_jobs = file_size(&folder.join(WAL_FILE)) > 0 || lock::last_synced(&folder) > 0;
        ensure!(file_size(&folder.join(FILE)) > 0 || !has_had_jobs, Damaged::From(1));
        let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE;
        let connection = Connection::open_with_flags(folder.join(FILE), flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(64);
        // Otherwise SQLite plans a query on a range anew whenever its values change.
        connection.set_db_config(SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        // On macOS a plain fsync leaves the data in the drive's cache. Linux ignores this setting.
        connection.pragma_update(None, "fullfsync", true)?;
        // A file that turns out not to be ours must stay exactly as it is. And SQLite would delete
        // its log files on closing, which it cannot make again if the disk fills up meanwhile.
        connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let may_write = !connection.is_readonly(rusqlite::MAIN_DB)?;
        let file = File::options().read(true).write(may_write).open(folder.join(FILE))?;
        Ok(Self { connection, file, folder, version: 0, lock })
    }

    fn is_blank(&self) -> rusqlite::Result<bool> {
        Ok(self.pragma("schema_version")? == 0 && self.pragma("user_version")? == 0)
    }

    /// Makes a version 1 spool, so that every spool reaches the current version in the same way.
    fn create(&self) -> anyhow::Result<()> {
        create_version_1(&self.connection)?;
        // SQLite syncs the spool's folder, but that folder may be new too, so its parent is synced
        // here.
        if let Some(Ok(parent)) = self.folder.parent().map(File::open) {
            parent.sync_all()?;
        }
        Ok(())
    }

    /// Checks that the database is a spool of a known format version, and has lost no synced job.
    fn validate(&mut self) -> anyhow::Result<()> {
        ensure!(self.pragma("application_id")? == APPLICATION_ID, FOREIGN_FILE);
        self.version = self.pragma("user_version")?;
        ensure!((1..=VERSION).contains(&self.version), too_new(self.version));
        // The lock file is read first, because a running device may store more jobs between the two
        // reads.
        let last_synced = lock::last_synced(&self.folder);
        let next = rows::totals(&self.connection)?.next;
        ensure!(next >= last_synced, Damaged::From(next));
        Ok(())
    }
}

pub fn create_version_1(sql: &Connection) -> rusqlite::Result<()> {
    sql.execute_batch(&format!(
        "PRAGMA page_size = {PAGE};
         PRAGMA auto_vacuum = INCREMENTAL;
         BEGIN;
         PRAGMA application_id = {APPLICATION_ID};
         PRAGMA user_version = 1;
         {VERSION_1}
         COMMIT;"
    ))
}

pub fn upgrade_to_version_2(sql: &Connection) -> rusqlite::Result<()> {
    sql.execute_batch(VERSION_2)?;
    sql.execute_batch("CREATE INDEX batches_by_run ON batches (run)")?;
    sql.pragma_update(None, "user_version", VERSION)
}

pub fn too_new(version: i64) -> String {
    format!(
        "it has format version {version}, and this fanpipe knows none after {VERSION}; upgrade fanpipe"
    )
}

pub fn file_size(file: &Path) -> u64 {
    file.metadata().map_or(0, |file| file.len())
}
