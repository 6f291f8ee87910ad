//! Opens the spool's SQLite database safely, and brings it to the current format.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::ensure;
use rusqlite::config::DbConfig::{SQLITE_DBCONFIG_ENABLE_QPSG, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE};
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

use super::lock::{self, Lock};
use super::rows;
use crate::error::Damaged;

pub const VERSION: i64 = 3;
pub const APPLICATION_ID: i64 = u32::from_be_bytes(*b"fanp") as i64;

pub const FILE: &str = "spool.sqlite";
pub const WAL_FILE: &str = "spool.sqlite-wal";
pub const PAGE: u64 = 16 * 1024;

pub const NO_FILE: &str =
    "it has no spool.sqlite; name the folder that was given to fanpipe-device --spool";
pub const FOREIGN_FILE: &str = "spool.sqlite is no fanpipe spool";

const VERSION_1: &str = include_str!("../schema/1.sql");
const VERSION_2: &str = include_str!("../schema/2.sql");
const VERSION_3: &str = include_str!("../schema/3.sql");

/// How long one writer waits for another.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a command waits for a device that has just started to begin its migration.
const START_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

const OLDER_DEVICE: &str = "it has an older format, which cannot be upgraded while an older \
                            fanpipe-device is using it; stop that device first";

pub struct Database {
    pub connection: Connection,
    /// The database's file, for allocating space. Closing it drops SQLite's locks too, so it comes
    /// after the connection.
    pub(super) file: File,
    pub folder: PathBuf,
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
        let database = Self::connect(folder, OpenFlags::SQLITE_OPEN_CREATE, Some(lock))?;
        if database.is_blank()? {
            database.create()?;
        }
        database.validate()?;
        database.connection.pragma_update(None, "journal_mode", "WAL")?;
        Ok(database)
    }

    /// Opens the spool for `fanpipe spool`, and migrates it. A device may be running.
    pub fn open_existing(folder: &Path) -> anyhow::Result<Self> {
        ensure!(!lock::is_marked_damaged(folder), Damaged::Marked);
        let database = Self::open_as_found(folder)?;
        database.migrate_between_devices()?;
        Ok(database)
    }

    /// Opens a spool that may be marked as damaged or have an older format, and writes nothing.
    pub fn open_as_found(folder: &Path) -> anyhow::Result<Self> {
        ensure!(folder.is_dir() && folder.join(FILE).try_exists()?, NO_FILE);
        let database = Self::connect(folder, OpenFlags::empty(), None)?;
        database.validate()?;
        Ok(database)
    }

    /// Brings the file to the current format version, in one transaction. The caller must keep
    /// older devices out, because they would not keep the new tables up to date.
    pub fn migrate(&self) -> anyhow::Result<()> {
        if let Some(sql) = self.begin_migration()? {
            self.allocate_pages()?;
            sql.commit()?;
        }
        Ok(())
    }

    /// Returns the migration as an open transaction, or `None` if the format is current.
    pub fn begin_migration(&self) -> rusqlite::Result<Option<Transaction<'_>>> {
        if !self.is_old()? {
            return Ok(None);
        }
        let sql = self.begin_writing()?;
        // Another command may have migrated the file while this one waited to write.
        self.is_old()?.then(|| upgrade(&sql).map(|()| sql)).transpose()
    }

    /// Whether the folder no longer holds the file that is open here.
    pub fn is_replaced(&self) -> bool {
        let [open, named] = [self.file.metadata(), self.folder.join(FILE).metadata()]
            .map(|file| file.ok().map(|file| file.ino()));
        open != named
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
        Ok(Self { connection, file, folder, lock })
    }

    /// A current device migrates its spool as it starts, so one that does not is an older one.
    fn migrate_between_devices(&self) -> anyhow::Result<()> {
        let deadline = Instant::now() + START_TIMEOUT;
        while self.is_old()? {
            if let Some(_lock) = lock::keep_devices_out(&self.folder)? {
                self.migrate()?;
                // An error loses nothing, as the commit then stays in the write-ahead log.
                let _ = self.empty_wal();
            } else if Instant::now() < deadline {
                std::thread::sleep(POLL_INTERVAL);
            } else {
                // This waits for the end of a long migration.
                let _writing = self.begin_writing()?;
                ensure!(!self.is_old()?, OLDER_DEVICE);
            }
        }
        Ok(())
    }

    fn is_old(&self) -> rusqlite::Result<bool> {
        Ok(self.pragma("user_version")? < VERSION)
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
    fn validate(&self) -> anyhow::Result<()> {
        ensure!(self.pragma("application_id")? == APPLICATION_ID, FOREIGN_FILE);
        let version = self.pragma("user_version")?;
        ensure!((1..=VERSION).contains(&version), too_new(version));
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

/// Brings a spool of any earlier format to the current one.
pub fn upgrade(sql: &Connection) -> rusqlite::Result<()> {
    if sql.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0))? < 2 {
        sql.execute_batch(VERSION_2)?;
        sql.execute_batch("CREATE INDEX batches_by_run ON batches (run)")?;
    }
    sql.execute_batch(VERSION_3)?;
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
