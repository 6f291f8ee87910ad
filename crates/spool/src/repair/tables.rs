//! The columns of the tables that are worth saving, in the order of `schema/*.sql`.

use rusqlite::types::{FromSql, Value};

use super::record::Column::{Added, Blob, Count, Integer, Key, Optional, Text};
use super::tree::{Row, Table};

pub const TOTALS: Table = Table {
    name: "totals",
    is_index: false,
    columns: &[Count, Count, Count, Integer, Optional(&Integer), Optional(&Count)],
};

#[rustfmt::skip]
pub const BATCHES: Table = Table {
    name: "batches",
    is_index: false,
    columns: &[
        Key, Count, Integer, Integer, Integer, Optional(&Count), Count, Blob, Added(&Count),
        Added(&Text),
    ],
};

pub const SPANS: Table = Table {
    name: "spans",
    is_index: true,
    columns: &[Count, Count, Count, Count, Count, Count, Optional(&Text)],
};

#[rustfmt::skip]
pub const SUBMISSIONS: Table = Table {
    name: "submissions",
    is_index: false,
    columns: &[
        Key, Text, Optional(&Count), Count, Count, Count, Count, Count, Count, Count, Count, Count,
        Count, Count, Integer, Count, Integer, Added(&Count), Added(&Count), Added(&Text),
    ],
};

pub const RESULTS: Table = Table {
    name: "results",
    is_index: false,
    columns: &[
        Integer,
        Integer,
        Count,
        Count,
        Blob,
        Blob,
        Added(&Integer),
        Added(&Count),
        Added(&Count),
    ],
};

pub const PIECES: Table =
    Table { name: "pieces", is_index: false, columns: &[Integer, Count, Count, Count, Blob] };

/// The index of `UNIQUE (run, position)`. It tells which results there were.
pub const RESULT_KEYS: Table =
    Table { name: "sqlite_autoindex_results_1", is_index: true, columns: &[Integer; 3] };

impl Row {
    /// Returns `None` if the column's value does not fit the type.
    pub fn get<T: FromSql>(&self, column: usize) -> Option<T> {
        T::column_result(self.values.get(column)?.into()).ok()
    }

    /// An integer's 64 bits. SQLite stores a high run or position as a negative number.
    pub fn number(&self, column: usize) -> u64 {
        self.get(column).map_or(0, i64::cast_unsigned)
    }

    pub fn blob(&self, column: usize) -> Option<&[u8]> {
        match self.values.get(column)? {
            Value::Blob(bytes) => Some(bytes),
            _ => None,
        }
    }
}
