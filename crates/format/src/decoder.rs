//! Reads messages in any format.

use std::io::Read;

use crate::csv::{Columns, CsvDecoder};
use crate::kind::{Format, Piece};
use crate::lines::LineDecoder;

/// An iterator that yields messages as soon as they have been read. It ends after the first error.
pub struct Decoder<'a>(Inner<'a>);

enum Inner<'a> {
    Lines(LineDecoder<'a>),
    Csv(Box<CsvDecoder<'a>>),
}

impl<'a> Decoder<'a> {
    /// Blocks until the input has a first byte, or for a table its first row, or ends.
    pub fn new(
        input: impl Read + Send + 'a,
        format: Format,
        max_size: u64,
    ) -> anyhow::Result<Self> {
        Ok(Self(match format {
            Format::Csv { has_header } => {
                Inner::Csv(CsvDecoder::new(input, has_header, max_size)?.into())
            }
            _ => Inner::Lines(LineDecoder::new(input, format, max_size)?),
        }))
    }

    /// Whether input that should be lines of text has a NUL in its first block, as nearly every
    /// binary file has.
    pub fn looks_binary(&self) -> bool {
        matches!(&self.0, Inner::Lines(lines) if lines.looks_binary)
    }

    /// The columns of a table that has a row. They are known before its first message.
    pub fn columns(&self) -> Option<&Columns> {
        match &self.0 {
            Inner::Lines(_) => None,
            Inner::Csv(table) => table.columns(),
        }
    }
}

impl Iterator for Decoder<'_> {
    type Item = anyhow::Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        match &mut self.0 {
            Inner::Lines(lines) => lines.next(),
            Inner::Csv(table) => table.next(),
        }
    }
}
