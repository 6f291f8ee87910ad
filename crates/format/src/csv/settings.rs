//! What reading and writing a table have in common.

/// The most rows that are taken for a title above a table, if each has a single value.
pub const LONGEST_TITLE: u64 = 10;

/// How the rows of a table become jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Csv {
    /// Whether the first row names the columns. A job is then one JSON object of strings, and
    /// otherwise it has a frame for each field.
    pub has_header: bool,
}
