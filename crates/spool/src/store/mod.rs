//! An open spool, and its transactions.

pub mod cancellations;
pub mod database;
pub mod edit;
pub mod lock;
pub mod pieces;
pub mod queues;
pub mod results;
pub mod rows;
pub mod running;
mod space;
pub mod submissions;
pub mod unsaved;
pub mod write;

use std::path::Path;

use anyhow::ensure;
use rusqlite::Transaction;

use self::database::Database;
use self::edit::Edit;
use self::rows::{State, Totals};
use crate::error::{explain, is_disk_full, is_transient};

/// A spool that has been opened and checked.
pub struct Store {
    pub(crate) database: Database,
    pub(crate) max_weight: u64,
    has_written: bool,
}

impl Store {
    /// Opens or creates the spool in `folder` for a device, and locks it against other devices.
    /// `max_weight` is the value of `--spool-max`.
    pub fn claim(folder: &Path, max_weight: u64) -> anyhow::Result<Self> {
        let open = || {
            let database = Database::open_for_device(folder)?;
            // The device should not start on a spool whose first jobs it cannot read.
            if let Some(first) = rows::select(&database.connection, State::Waiting, None, 0, 1)? {
                first.read(&database.connection)?;
            }
            database.limit_wal(max_weight)?;
            database.migrate()?;
            database.reserve_wal();
            Ok(Self { database, max_weight, has_written: true })
        };
        open().map_err(|error| explain(error, folder))
    }

    pub(crate) fn open_existing(folder: &Path) -> anyhow::Result<Self> {
        let database = Database::open_existing(folder)?;
        Ok(Self { database, max_weight: u64::MAX, has_written: false })
    }

    pub(crate) fn totals(&self) -> rusqlite::Result<Totals> {
        rows::totals(&self.database.connection)
    }

    /// A transaction for reading. Keep it short: the device cannot empty its write-ahead log
    /// meanwhile.
    pub(crate) fn snapshot(&self) -> rusqlite::Result<Transaction<'_>> {
        self.database.connection.unchecked_transaction()
    }

    pub(crate) fn has_device(&self) -> bool {
        lock::is_held(&self.database.folder)
    }

    /// Makes the edits in one transaction. They survive a kill and, if `synced`, a power cut too.
    /// `edits` is called again if its first transaction did not fit on the disk.
    pub(crate) fn edit<T>(
        &mut self,
        synced: bool,
        mut edits: impl FnMut(&mut Edit<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.has_written = true;
        self.database.keep_wal_short()?;
        let mut commit =
            || self.commit(synced, &mut edits).map_err(|error| self.database.reveal_quota(error));
        match commit() {
            Err(error) if is_disk_full(&error) => {
                self.database.rewind_wal()?;
                commit()
            }
            result => result,
        }
    }

    /// Deletes these batches in a transaction that is then undone. That finds the damage which
    /// would keep their jobs from being recorded as done, before any of them has run.
    pub(crate) fn check_deletable(&self, batches: &[u64]) -> anyhow::Result<()> {
        let delete = || {
            let sql = self.database.begin_writing()?;
            let mut delete = sql.prepare_cached("DELETE FROM batches WHERE first = ?")?;
            batches.iter().try_for_each(|first| delete.execute([first]).map(drop))?;
            Ok(())
        };
        delete().or_else(|error| if is_transient(&error) { Ok(()) } else { Err(error) })
    }

    fn commit<T>(
        &self,
        synced: bool,
        edits: impl FnOnce(&mut Edit<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let database = &self.database;
        let synchronous = if synced { "FULL" } else { "NORMAL" };
        database.connection.pragma_update(None, "synchronous", synchronous)?;
        let sql = database.begin_writing()?;
        ensure!(
            database.pragma("user_version")? == database::VERSION,
            "a later fanpipe has just changed its format; run this command again with that one"
        );
        let mut edit = Edit::begin(&sql)?;
        let (result, next) = (edits(&mut edit)?, edit.totals.next);
        edit.finish()?;
        database.allocate_pages()?;
        sql.commit()?;
        if synced && let Some(lock) = &database.lock {
            lock.record_synced(next);
        }
        Ok(result)
    }
}

impl Drop for Store {
    /// Leaves everything in the database's own file. An error loses nothing, as the commits then
    /// stay in the write-ahead log.
    fn drop(&mut self) {
        if self.has_written {
            let _ = self.database.empty_wal();
        }
    }
}
