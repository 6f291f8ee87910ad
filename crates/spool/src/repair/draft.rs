//! The two databases of a repair: the damaged one that is read, and the new one that is written.

use std::collections::BTreeMap;

use rusqlite::Connection;

use super::pages::Pages;
use super::tally::Tally;
use super::tree::{self, Reading, Row, Table};
use crate::error::check_for_signal;
use crate::store::submissions::Submission;

/// The damaged database.
#[derive(Clone, Copy)]
pub struct DamagedFile<'a> {
    pub pages: &'a Pages,
    /// Every spool makes its tables in the same order, so the new database tells where their roots
    /// are. The damaged one's own list of tables may be lost.
    pub new: &'a Connection,
}

impl DamagedFile<'_> {
    pub fn read(
        self,
        table: &Table,
        mut visit: impl FnMut(Row) -> anyhow::Result<()>,
    ) -> anyhow::Result<Reading> {
        let mut visit = |row| check_for_signal().and_then(|()| visit(row));
        tree::read(self.pages, table, self.root_of(table)?, &mut visit)
    }

    pub fn root_of(self, table: &Table) -> rusqlite::Result<u32> {
        let query = "SELECT rootpage FROM sqlite_schema WHERE name = ?";
        self.new.query_row(query, [table.name], |row| row.get(0))
    }
}

/// The new database, and the counts of what has been saved in it so far.
pub struct Draft<'a> {
    pub file: DamagedFile<'a>,
    pub sql: &'a Connection,
    /// The weight of the saved batches.
    pub weight: u64,
    pub tallies: BTreeMap<u64, Tally>,
}

impl Draft<'_> {
    pub fn tally(&mut self, run: u64) -> &mut Tally {
        let new = || Tally { before: Submission { run, ..Default::default() }, ..Tally::default() };
        self.tallies.entry(run).or_insert_with(new)
    }
}
