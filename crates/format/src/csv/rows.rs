//! Cuts text into rows of fields, in bounded memory.

use anyhow::ensure;
use csv_core::{ReadFieldResult, ReaderBuilder};

/// The fields of one row, without their quoting and the blanks around them.
#[derive(Default)]
pub struct Row {
    /// The line on which the row starts, counted from 1.
    pub line: u64,
    /// Whether the row passed the size limit, so that its fields were not kept.
    pub is_oversize: bool,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Row {
    pub fn fields(&self) -> impl Iterator<Item = &[u8]> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.bytes[start..end])
    }

    pub fn is_blank(&self) -> bool {
        !self.is_oversize && self.bytes.trim_ascii().is_empty()
    }
}

/// What is needed to check a field's quoting, because `csv_core` accepts any text. A quote that is
/// never closed would otherwise swallow the rows up to the next quote.
#[derive(Default)]
struct Quoting {
    first: Option<u8>,
    /// The last byte that is not a blank, and how many blanks follow it.
    last: Option<u8>,
    padding: usize,
    read: usize,
    /// The length that the value has when it is quoted, apart from the two outer quotes.
    escaped: usize,
}

impl Quoting {
    fn add(&mut self, text: &[u8], value: &[u8], blanks: &[u8]) {
        self.first = self.first.or(text.first().copied());
        match text.iter().rposition(|byte| !blanks.contains(byte)) {
            Some(index) => (self.last, self.padding) = (Some(text[index]), text.len() - index - 1),
            None => self.padding += text.len(),
        }
        if self.first == Some(b'"') {
            self.read += text.len();
            self.escaped += value.len() + memchr::memchr_iter(b'"', value).count();
        }
    }

    fn is_valid(&self) -> bool {
        self.first != Some(b'"') || (self.last == self.first && self.read == self.escaped + 2)
    }
}

/// Is given the input piece by piece, and never waits for more.
pub struct RowParser {
    parser: csv_core::Reader,
    separator: u8,
    max_size: u64,
    text: Vec<u8>,
    position: usize,
    line: u64,
    follows_return: bool,
    is_in_row: bool,
    row: Row,
    quoting: Quoting,
    scratch: Vec<u8>,
}

impl RowParser {
    pub fn new(max_size: u64) -> Self {
        Self {
            parser: csv_core::Reader::new(),
            separator: b',',
            max_size,
            text: Vec::new(),
            position: 0,
            line: 1,
            follows_return: false,
            is_in_row: false,
            row: Row::default(),
            quoting: Quoting::default(),
            scratch: vec![0; 8192],
        }
    }

    /// May be called only between rows.
    pub fn set_separator(&mut self, separator: u8) {
        if std::mem::replace(&mut self.separator, separator) != separator {
            self.parser = ReaderBuilder::new().delimiter(separator).build();
        }
    }

    pub fn push(&mut self, text: &[u8]) {
        self.text.drain(..std::mem::take(&mut self.position));
        self.text.extend_from_slice(text);
    }

    pub fn unread(&self) -> &[u8] {
        &self.text[self.position..]
    }

    pub fn is_in_row(&self) -> bool {
        self.is_in_row
    }

    /// The line on which the current row starts, or else the next one.
    pub fn line(&self) -> u64 {
        if self.is_in_row { self.row.line } else { self.line }
    }

    pub fn skip(&mut self, length: usize) {
        for &byte in &self.text[self.position..][..length] {
            self.line += u64::from(byte == b'\r' || (byte == b'\n' && !self.follows_return));
            self.follows_return = byte == b'\r';
        }
        self.position += length;
    }

    fn skip_any(&mut self, bytes: &[u8]) {
        self.skip(self.unread().iter().take_while(|byte| bytes.contains(byte)).count());
    }

    /// Moves to the start of the next row, and returns how many empty lines came before it.
    pub fn skip_empty_lines(&mut self) -> u64 {
        let before = self.line;
        self.skip_any(b" \r\n");
        self.line - before
    }

    /// Returns `None` if the row needs more text. `is_all` says that no more will come.
    pub fn parse(&mut self, is_all: bool) -> anyhow::Result<Option<&Row>> {
        if !std::mem::replace(&mut self.is_in_row, true) {
            (self.row.line, self.row.is_oversize) = (self.line, false);
            self.row.bytes.clear();
            self.row.ends.clear();
        }
        let blanks: &[u8] = if self.separator == b'\t' { b" " } else { b" \t" };
        while is_all || !self.unread().is_empty() {
            // `csv_core` sees a quote only as the first byte of a field.
            if self.quoting.first.is_none()
                && self.unread().first().is_some_and(|byte| blanks.contains(byte))
            {
                self.skip_any(blanks);
                continue;
            }
            let text = &self.text[self.position..];
            let (result, read, written) = self.parser.read_field(text, &mut self.scratch);
            let ends_field = matches!(result, ReadFieldResult::Field { .. });
            let value = &self.scratch[..written];
            self.quoting.add(&text[..read.saturating_sub(ends_field.into())], value, blanks);

            let row = &mut self.row;
            row.is_oversize |= (row.bytes.len() + written + row.ends.len()) as u64 > self.max_size;
            if !row.is_oversize {
                row.bytes.extend_from_slice(value);
                if ends_field {
                    row.bytes.truncate(row.bytes.len().saturating_sub(self.quoting.padding));
                    row.ends.push(row.bytes.len());
                }
            }
            self.skip(read);
            ensure!(
                !ends_field || std::mem::take(&mut self.quoting).is_valid(),
                "a field starts with a quote that is not closed at the field's end; close it, and \
                 write each quote inside it twice"
            );
            if matches!(result, ReadFieldResult::Field { record_end: true } | ReadFieldResult::End)
            {
                self.is_in_row = false;
                return Ok(Some(&self.row));
            }
        }
        Ok(None)
    }
}
