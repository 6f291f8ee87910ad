//! Turns a table into batches of jobs.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};
use std::sync::Once;

use anyhow::{Context, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use fanpipe_protocol::{BatchBuilder, Message};

use super::columns::{self, Columns};
use super::rows::{Row, RowParser};
use super::separator::{Detector, Finding};
use crate::kind::{BLOCK, Piece};

/// The most rows that are taken for a title above a table, if each has a single value.
pub const LONGEST_TITLE: u64 = 10;

/// A header can make a job far larger than its row, so a block of input may fill many batches.
const BATCH_BYTES: u64 = BLOCK as u64;

/// An iterator that yields jobs as soon as their rows have been read. It ends after the first error.
pub struct CsvDecoder<'a> {
    input: Box<dyn BufRead + Send + 'a>,
    is_all_read: bool,
    rows: RowParser,
    /// `None` once the separator is settled.
    detector: Option<Detector>,
    table: Table,
    ended: bool,
}

impl<'a> CsvDecoder<'a> {
    /// Blocks until the first row has been read, or the input ends.
    pub fn new(
        input: impl Read + Send + 'a,
        has_header: bool,
        max_size: u64,
    ) -> anyhow::Result<Self> {
        let mut input: Box<dyn BufRead + Send> = Box::new(BufReader::with_capacity(BLOCK, input));
        // The transcoder waits for three bytes, so it only sees what could be a byte-order mark.
        if input.fill_buf()?.first() >= Some(&0xef) {
            let text =
                DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
            input = Box::new(BufReader::with_capacity(BLOCK, text));
        }
        let mut decoder = Self {
            input,
            is_all_read: false,
            rows: RowParser::new(max_size),
            detector: Some(Detector::default()),
            table: Table {
                has_header,
                max_size,
                columns: None,
                rows_read: 0,
                jobs: BatchBuilder::default(),
                ready: VecDeque::new(),
            },
            ended: false,
        };
        while decoder.table.columns.is_none() && !decoder.ended {
            decoder.advance();
        }
        if decoder.table.columns.is_none() && matches!(decoder.table.ready.back(), Some(Err(_))) {
            decoder.table.ready.pop_back().transpose()?;
        }
        Ok(decoder)
    }

    /// The table's columns, which are known before its first job. `None` means that it has no row.
    pub fn columns(&self) -> Option<&Columns> {
        self.table.columns.as_ref()
    }

    fn advance(&mut self) {
        let result = self.decode_batch();
        self.table.finish_batch();
        if let Err(error) = result {
            self.table.ready.push_back(Err(error));
            self.ended = true;
        }
    }

    /// Waits for input only if there is nothing to yield.
    fn decode_batch(&mut self) -> anyhow::Result<()> {
        while self.table.jobs.load().bytes < BATCH_BYTES && !self.ended {
            if !self.rows.is_in_row() {
                self.table.count_empty(self.rows.skip_empty_lines());
            }
            let line = self.rows.line();
            if self.decode_row().with_context(|| format!("line {line}"))? {
                continue;
            }
            self.ended = self.is_all_read;
            let has_pieces = self.table.columns.is_some()
                && (!self.table.ready.is_empty() || self.table.jobs.load().messages > 0);
            if self.ended || has_pieces {
                break;
            }
            let block = self.input.fill_buf()?;
            let length = block.len();
            self.rows.push(block);
            self.input.consume(length);
            self.is_all_read = length == 0;
        }
        Ok(())
    }

    /// Returns whether the text that has been read held another whole row.
    fn decode_row(&mut self) -> anyhow::Result<bool> {
        if !self.rows.is_in_row() {
            let text = self.rows.unread();
            if text.is_empty() {
                return Ok(false);
            }
            if let Some(detector) = &mut self.detector {
                // Quoting can double a row's length, and the detector may need two rows.
                let is_too_long = text.len() as u64 > 4 * self.table.max_size + BLOCK as u64;
                let Some(finding) = detector.scan(text, self.is_all_read || is_too_long)? else {
                    return Ok(false);
                };
                *detector = Detector::default();
                match finding {
                    Finding::Declared { separator, length } if self.table.rows_read == 0 => {
                        self.rows.set_separator(separator);
                        self.rows.skip((length + 1).min(self.rows.unread().len()));
                        self.detector = None;
                        return Ok(true);
                    }
                    Finding::Used(separator) => self.rows.set_separator(separator),
                    _ => {}
                }
            }
        }
        let Some(row) = self.rows.parse(self.is_all_read)? else { return Ok(false) };
        self.table.add(row)?;
        // Rows of one field may be a title, which the separators in a later row then show.
        if self.table.rows_read > LONGEST_TITLE
            || self.columns().is_some_and(Columns::has_separator)
        {
            self.detector = None;
        }
        Ok(true)
    }
}

impl Iterator for CsvDecoder<'_> {
    type Item = anyhow::Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.table.ready.is_empty() && !self.ended {
            self.advance();
        }
        self.table.ready.pop_front()
    }
}

/// Checks the rows, and collects what they become.
struct Table {
    has_header: bool,
    max_size: u64,
    columns: Option<Columns>,
    /// How many rows that are not empty have been accepted, including the header.
    rows_read: u64,
    jobs: BatchBuilder,
    ready: VecDeque<anyhow::Result<Piece>>,
}

impl Table {
    fn add(&mut self, row: &Row) -> anyhow::Result<()> {
        if row.is_blank() {
            self.count_empty(1);
            return Ok(());
        }
        if row.is_oversize {
            ensure!(self.columns.is_some() || !self.has_header, "the header is over --max-size");
            self.skip_oversize(row);
            return Ok(());
        }
        let fields = row.fields().map(str::from_utf8).collect::<Result<Vec<_>, _>>().ok();
        let fields = fields
            .filter(|fields| self.rows_read > 0 || !fields.iter().any(|field| field.contains('\0')))
            .context("the text is not UTF-8; save the file as CSV in UTF-8")?;
        let is_second = self.rows_read == 1;
        self.rows_read += 1;
        let columns = match &mut self.columns {
            Some(columns) => columns,
            none if self.has_header => {
                *none = Some(Columns::named(&fields, row.line)?);
                return Ok(());
            }
            none => none.insert(Columns::unnamed(fields.len(), row.line)),
        };
        columns.check(&fields, is_second).inspect_err(|_| {
            if is_second {
                // The first row may be a title, and so no job.
                self.jobs = BatchBuilder::default();
            }
        })?;
        let Some(names) = columns.names() else {
            self.keep_unless_oversize(&fields, row);
            return Ok(());
        };
        if names.len() > 1 && names[1..] == fields[1..names.len()] {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                log::warn!(
                    "line {} looks like another header, but is sent as a job; name each file on \
                     the command line instead of joining them",
                    row.line
                );
            });
        }
        let json = columns::to_json(names, &fields)?;
        self.keep_unless_oversize(&[json], row);
        Ok(())
    }

    fn keep_unless_oversize(&mut self, frames: &[impl AsRef<[u8]>], row: &Row) {
        if Message::size_of(frames) <= self.max_size {
            self.jobs.push(frames);
        } else {
            self.skip_oversize(row);
        }
    }

    fn skip_oversize(&mut self, row: &Row) {
        self.finish_batch();
        self.ready.push_back(Ok(Piece::Oversize { line: row.line }));
    }

    fn count_empty(&mut self, lines: u64) {
        match self.ready.back_mut() {
            Some(Ok(Piece::EmptyLines(count))) => *count += lines,
            _ if lines > 0 => self.ready.push_back(Ok(Piece::EmptyLines(lines))),
            _ => {}
        }
    }

    fn finish_batch(&mut self) {
        if self.jobs.load().messages > 0 {
            self.ready.push_back(Ok(Piece::Messages(std::mem::take(&mut self.jobs).finish())));
        }
    }
}
