//! The columns that a table's first row sets, and the jobs that the rows become.

use std::collections::HashMap;

use anyhow::{bail, ensure};
use serde::Serializer;

/// The columns of one table.
#[derive(Clone, Debug)]
pub struct Columns {
    /// `None` if the table has no header.
    names: Option<Vec<String>>,
    /// The number of fields in the first row. Those past the last name must stay empty.
    width: usize,
    line: u64,
}

impl Columns {
    pub(super) fn unnamed(width: usize, line: u64) -> Self {
        Self { names: None, width, line }
    }

    pub(super) fn named(header: &[&str], line: u64) -> anyhow::Result<Self> {
        // A spreadsheet also saves the empty columns that were once used or formatted.
        let used = header.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |i| i + 1);
        let mut seen = HashMap::new();
        for (name, number) in header[..used].iter().zip(1..) {
            match seen.insert(name, number) {
                None => {}
                Some(first) if name.is_empty() => bail!(
                    "columns {first} and {number} have no name; name them, or remove this line if \
                     it is a title above the header"
                ),
                Some(first) => bail!(
                    "the column name {name:.60?} is repeated, in columns {first} and {number}; \
                     rename one of them"
                ),
            }
        }
        let names = header[..used].iter().map(|&name| name.into()).collect();
        Ok(Self { names: Some(names), width: header.len(), line })
    }

    /// The names from the header, in order, if there is one.
    pub fn names(&self) -> Option<&[String]> {
        self.names.as_deref()
    }

    /// How many columns each job has.
    pub fn count(&self) -> usize {
        self.names().map_or(self.width, <[_]>::len)
    }

    pub(super) fn has_separator(&self) -> bool {
        self.width > 1
    }

    /// Fails unless the row fits these columns. The first row is as likely to be the wrong one if
    /// this is the second, or if it has a single field.
    pub(super) fn check(&self, fields: &[&str], is_second: bool) -> anyhow::Result<()> {
        let Self { width, line, .. } = *self;
        let title = || match is_second || self.count() == 1 {
            true => format!("if line {line} is a title, remove it; otherwise "),
            false => String::new(),
        };
        ensure!(
            (self.count()..=width).contains(&fields.len()),
            "the row has {} field{}, but line {line} has {width}; {}give every row the same \
             number, and quote each value that holds a separator",
            fields.len(),
            if fields.len() == 1 { "" } else { "s" },
            title()
        );
        if let Some(index) = (self.count()..fields.len()).find(|&i| !fields[i].trim().is_empty()) {
            bail!(
                "column {} has a value, but no name on line {line}; {}name the column",
                index + 1,
                title()
            );
        }
        Ok(())
    }
}

/// Writes a row as a JSON object of strings, in the order of the columns.
pub(super) fn to_json(names: &[String], fields: &[&str]) -> serde_json::Result<Vec<u8>> {
    let mut json = Vec::with_capacity(128);
    serde_json::Serializer::new(&mut json).collect_map(names.iter().zip(fields))?;
    Ok(json)
}
