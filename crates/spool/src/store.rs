//! An open spool, and its transactions.

use std::path::Path;

use fanpipe_message::Jobs;
use rusqlite::TransactionBehavior;

use crate::database::Database;
use crate::edit::Edit;
use crate::error::explain;
use crate::rows::{self, State, Totals};

/// A spool that has been opened and checked.
pub struct Store {
    pub(crate) database: Database,
    pub(crate) max_weight: u64,
}

impl Store {
    /// Opens or creates the spool in `folder` for a device, and locks it against other devices.
    /// `max_weight` is the value of `--spool-max`.
    pub fn claim(folder: &Path, max_weight: u64) -> anyhow::Result<Self> {
        let open = || {
            let store =
                Self { database: Database::open_for_device(folder, max_weight)?, max_weight };
            // The device should not start on a spool whose first jobs it cannot read.
            store.load(State::Waiting, &mut 0)?;
            Ok(store)
        };
        open().map_err(|error| explain(error, folder))
    }

    pub(crate) fn open_existing(folder: &Path) -> anyhow::Result<Self> {
        Ok(Self { database: Database::open_existing(folder)?, max_weight: u64::MAX })
    }

    pub(crate) fn totals(&self) -> rusqlite::Result<Totals> {
        rows::totals(&self.database.connection)
    }

    /// Reads the next jobs in this state, up to the end of their batch, and moves `cursor` past
    /// them.
    pub(crate) fn load(&self, state: State, cursor: &mut u64) -> anyhow::Result<Vec<Jobs>> {
        let snapshot = self.database.connection.unchecked_transaction()?;
        let found = rows::jobs(&snapshot, state, *cursor)?;
        *cursor = found.last().map_or(*cursor, |jobs| jobs.ticket.index + jobs.len());
        Ok(found)
    }

    /// Makes the edits in one transaction. They survive a kill and, if `synced`, a power cut too.
    pub(crate) fn edit<T>(
        &mut self,
        synced: bool,
        edits: impl FnOnce(&mut Edit<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.database.keep_wal_short()?;
        let connection = &mut self.database.connection;
        connection.pragma_update(None, "synchronous", if synced { "FULL" } else { "NORMAL" })?;
        let mut edit =
            Edit::begin(connection.transaction_with_behavior(TransactionBehavior::Immediate)?)?;
        let (result, next) = (edits(&mut edit)?, edit.totals.next);
        edit.commit()?;
        if synced {
            self.database.record_synced(next);
        }
        Ok(result)
    }
}
