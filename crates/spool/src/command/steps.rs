//! Splits a large change into small transactions. A running device is then not kept waiting, and
//! the change needs little disk space.

use super::check_for_signal;
use crate::error::is_disk_full;
use crate::store::Store;
use crate::store::edit::Edit;
use crate::store::pieces::{self, SWEPT_AT_ONCE};
use crate::store::rows::{self, Selection, State};

/// A transaction changes up to this many rows, and fewer if the disk has no room for that.
const MOST_ROWS: usize = 4096;

/// A transaction ends once it has copied jobs of this weight.
const MOST_COPIED: u64 = 256 * 1024;

/// What a step has done.
#[derive(Clone, Copy, Default)]
pub struct Work {
    pub jobs: u64,
    /// The weight of the jobs that it has copied.
    pub copied: u64,
}

pub struct Steps<'a> {
    store: &'a mut Store,
    /// Whether the change frees space, and so may use up the last reserve.
    is_deletion: bool,
    rows: usize,
    /// The jobs that the committed steps have changed.
    pub jobs: u64,
}

impl<'a> Steps<'a> {
    pub fn deleting(store: &'a mut Store) -> Self {
        Self { store, is_deletion: true, rows: MOST_ROWS, jobs: 0 }
    }

    pub fn copying(store: &'a mut Store) -> Self {
        Self { is_deletion: false, ..Self::deleting(store) }
    }

    /// Makes one synced transaction. `edits` is told how many rows it may change.
    pub fn commit<T>(
        &mut self,
        mut edits: impl FnMut(&mut Edit<'_>, usize) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        check_for_signal()?;
        loop {
            match self.store.edit(true, |edit| edits(edit, self.rows)) {
                Err(error) if is_disk_full(&error) && self.rows > 1 => self.rows /= 2,
                // Even a deletion can need a new page, which the log's reserve can pay for.
                Err(error) if is_disk_full(&error) && self.is_deletion => {
                    self.store.database.truncate_wal()?;
                    return self.store.edit(true, |edit| edits(edit, 1));
                }
                result => return result,
            }
        }
    }

    /// Deletes the pieces of the results that have been deleted, and those of the jobs that have.
    pub fn sweep(&mut self) -> anyhow::Result<()> {
        for (output, job) in pieces::arriving(&self.store.database.connection)? {
            if !pieces::is_awaited(&self.store.database.connection, job)? {
                self.commit(|edit, _| Ok(edit.discard(output)?))?;
            }
        }
        while pieces::next_discarded(&self.store.database.connection)?.is_some() {
            self.commit(|edit, rows| Ok(pieces::sweep(edit.sql, rows.min(SWEPT_AT_ONCE))?))?;
        }
        Ok(())
    }

    /// Calls `change` for all jobs in this state with a number below `end`, of one run or of all.
    pub fn for_each(
        &mut self,
        state: State,
        run: Option<u64>,
        end: u64,
        mut change: impl FnMut(&mut Edit<'_>, &Selection) -> anyhow::Result<Work>,
    ) -> anyhow::Result<()> {
        let mut committed = 0;
        while committed < end {
            let (cursor, work) = self.commit(|edit, mut rows| {
                let (mut cursor, mut sum) = (committed, Work::default());
                while rows > 0 && sum.copied < MOST_COPIED {
                    let found = rows::select(edit.sql, state, run, cursor, rows)?;
                    let Some(found) = found.filter(|found| found.header.first < end) else {
                        return Ok((end, sum));
                    };
                    let work = change(edit, &found)?;
                    sum = Work { jobs: sum.jobs + work.jobs, copied: sum.copied + work.copied };
                    (cursor, rows) = (found.end(), rows - found.spans.len());
                }
                Ok((cursor, sum))
            })?;
            committed = cursor;
            self.jobs += work.jobs;
        }
        Ok(())
    }
}
