//! The table `cancellations`, through which a command reaches the jobs in a device's memory.

use rusqlite::Connection;

/// A row of the table. The files in `schema/` describe the fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cancellation {
    pub id: i64,
    pub run: u64,
    pub before: u64,
    pub kills: bool,
}

impl Cancellation {
    pub fn add(&self, sql: &Connection) -> rusqlite::Result<()> {
        let row = (self.id, self.run.cast_signed(), self.before, self.kills);
        sql.execute("INSERT INTO cancellations VALUES (?, ?, ?, ?)", row).map(drop)
    }

    pub fn remove(&self, sql: &Connection) -> rusqlite::Result<()> {
        sql.execute("DELETE FROM cancellations WHERE id = ?", [self.id]).map(drop)
    }
}

/// The cancellations that the device has not acted on yet.
pub fn pending(sql: &Connection) -> rusqlite::Result<Vec<Cancellation>> {
    sql.prepare_cached("SELECT * FROM cancellations")?
        .query_map([], |row| {
            let (id, run, before, kills): (_, i64, _, _) = row.try_into()?;
            Ok(Cancellation { id, run: run.cast_unsigned(), before, kills })
        })?
        .collect()
}
