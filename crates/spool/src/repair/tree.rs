//! Reads every row of a table that can still be read.
//!
//! A table is a tree of pages, each of which holds cells. The reader walks down from the root. If
//! it meets damage, it then searches the whole file for the pages that it could not reach.

use std::collections::HashSet;
use std::io;

use rusqlite::types::Value;

use super::pages::{PAGE, Pages, Use, u32_at};
use super::record::{self, Column, take_varint};

/// SQLite's own limits. They keep damaged numbers from exhausting the stack or the memory.
const MAX_DEPTH: usize = 20;
const MAX_RECORD: u64 = 1_000_000_000;

pub struct Table {
    pub name: &'static str,
    /// A `WITHOUT ROWID` table is stored as an index is, with rows in its interior pages too.
    pub is_index: bool,
    pub columns: &'static [Column],
}

pub struct Row {
    pub values: Vec<Value>,
    /// Whether rows may be missing just before this one, in the order of the table's key.
    pub follows_gap: bool,
    /// Whether this may be a deleted row, because nothing confirms that its space is in use.
    pub may_be_stale: bool,
}

/// How the reading of a table went.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub has_gap: bool,
    pub ends_in_gap: bool,
}

pub fn read(
    pages: &Pages,
    table: &Table,
    root: u32,
    visit: &mut dyn FnMut(Row) -> anyhow::Result<()>,
) -> anyhow::Result<Reading> {
    let (seen, reading) = (HashSet::new(), Reading::default());
    let mut reader = Reader { pages, table, visit, seen, reading, may_be_free: false };
    reader.read_page(root, Some(0))?;
    let reading = reader.reading;
    if reading.has_gap {
        for number in 2..=pages.count {
            let its_use = pages.use_of(number)?;
            if its_use != Use::NoTree {
                reader.may_be_free = its_use == Use::Unknown;
                reader.note_gap();
                reader.read_page(number, None)?;
            }
        }
    }
    Ok(reading)
}

struct Reader<'a> {
    pages: &'a Pages,
    table: &'a Table,
    visit: &'a mut dyn FnMut(Row) -> anyhow::Result<()>,
    seen: HashSet<u32>,
    reading: Reading,
    may_be_free: bool,
}

impl Reader<'_> {
    /// Visits the page's rows. With a `depth`, it visits those of the pages below it too.
    fn read_page(&mut self, number: u32, depth: Option<usize>) -> anyhow::Result<()> {
        let is_new = depth < Some(MAX_DEPTH) && self.seen.insert(number);
        let is_wanted = is_new && !self.pages.is_free(number)?;
        let page = if is_wanted { self.pages.read(number)? } else { Vec::new() };
        let (is_interior, header_size) = match (page.first(), self.table.is_index) {
            (Some(2), true) | (Some(5), false) => (true, 12),
            (Some(10), true) | (Some(13), false) => (false, 8),
            _ => {
                self.note_gap();
                return Ok(());
            }
        };
        let count = u16_at(&page, 3).unwrap_or(0);
        // The space before the cells holds the remains of deleted ones.
        let cells_start = u16_at(&page, 5);
        for index in 0..count {
            let offset = u16_at(&page, header_size + 2 * index);
            let mut cell = offset.and_then(|offset| page.get(offset..)).unwrap_or_default();
            if is_interior {
                self.read_child(cell.split_off(..4), depth)?;
            }
            if self.table.is_index || !is_interior {
                self.read_cell(cell, self.may_be_free || offset < cells_start)?;
            }
        }
        if is_interior {
            self.read_child(page.get(8..), depth)?;
        }
        Ok(())
    }

    fn read_child(&mut self, pointer: Option<&[u8]>, depth: Option<usize>) -> anyhow::Result<()> {
        match pointer.and_then(|pointer| u32_at(pointer, 0)).zip(depth) {
            Some((child, depth)) => self.read_page(child, Some(depth + 1))?,
            None => self.note_gap(),
        }
        Ok(())
    }

    fn read_cell(&mut self, mut cell: &[u8], may_be_stale: bool) -> anyhow::Result<()> {
        let size = take_varint(&mut cell).filter(|&size| size <= MAX_RECORD).unwrap_or(0);
        let id = if self.table.is_index { None } else { take_varint(&mut cell) };
        let record = self.read_record(cell, size as usize)?.unwrap_or_default();
        let Some(values) = record::decode(&record, id.map(u64::cast_signed), self.table.columns)
        else {
            self.note_gap();
            return Ok(());
        };
        drop(record);
        let follows_gap = std::mem::take(&mut self.reading.ends_in_gap);
        (self.visit)(Row { values, follows_gap, may_be_stale })
    }

    /// A long record continues in a chain of pages. Each begins with the next one's number.
    fn read_record(&self, cell: &[u8], size: usize) -> io::Result<Option<Vec<u8>>> {
        let Some((local, rest)) = cell.split_at_checked(self.size_in_cell(size)) else {
            return Ok(None);
        };
        let (mut record, mut next) = (local.to_vec(), u32_at(rest, 0));
        while record.len() < size {
            let page = self.pages.read(next.unwrap_or(0))?;
            let Some(part) = page.get(4..PAGE.min(4 + size - record.len())) else {
                return Ok(None);
            };
            record.extend_from_slice(part);
            next = u32_at(&page, 0);
        }
        Ok(Some(record))
    }

    /// How much of a record is stored in its cell. The formula is part of the file format.
    fn size_in_cell(&self, size: usize) -> usize {
        let most = if self.table.is_index { (PAGE - 12) * 64 / 255 - 23 } else { PAGE - 35 };
        let least = (PAGE - 12) * 32 / 255 - 23;
        if size <= most {
            return size;
        }
        Some(least + (size - least) % (PAGE - 4)).filter(|&size| size <= most).unwrap_or(least)
    }

    fn note_gap(&mut self) {
        self.reading = Reading { has_gap: true, ends_in_gap: true };
    }
}

fn u16_at(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u16::from_be_bytes(*bytes.get(offset..)?.first_chunk()?).into())
}
