//! Turns messages into bytes for a file, a pipe or a terminal.

use std::io::{self, Write};
use std::sync::Once;

use bstr::ByteSlice;
use fanpipe_protocol::{Batch, Layout, Message};

use crate::frames;
use crate::kind::Format;
use fanpipe_os::terminal::write_escaped;

/// Writes messages in a [`Format`].
pub struct Encoder {
    format: Format,
    /// Whether control codes must be escaped.
    terminal: bool,
    has_written: bool,
    keeps_blocks_apart: bool,
    /// Whether the last thing written was a block with no delimiter at its end.
    is_line_open: bool,
}

impl Encoder {
    /// For a `terminal`, it escapes control codes.
    pub fn new(format: Format, terminal: bool) -> Self {
        Self {
            format,
            terminal,
            has_written: false,
            keeps_blocks_apart: false,
            is_line_open: false,
        }
    }

    /// For output that is read again as jobs. A file's last block may lack its delimiter, and then
    /// gets one if more follows, so that two lines do not become one.
    pub fn keeping_blocks_apart(self) -> Self {
        Self { keeps_blocks_apart: true, ..self }
    }

    pub fn write_batch(&mut self, out: &mut impl Write, batch: &Batch) -> io::Result<()> {
        let already_encoded = batch.layout() == Layout::Delimited(self.format.delimiter())
            && matches!(self.format, Format::Lines | Format::Delimited(_))
            && !self.terminal;
        if already_encoded {
            return out.write_all(batch.bytes());
        }
        batch.iter().try_for_each(|message| self.write(out, message))
    }

    /// Writes the message and its delimiter, or a block as it is.
    pub fn write(&mut self, out: &mut impl Write, message: Message<'_>) -> io::Result<()> {
        let delimiter = self.format.delimiter();
        let is_first = !std::mem::replace(&mut self.has_written, true);
        if std::mem::take(&mut self.is_line_open) && self.keeps_blocks_apart {
            out.write_all(&[delimiter])?;
        }
        let bytes = match self.format {
            Format::Csv { has_header } => {
                return crate::csv::write_job(out, message, has_header, is_first);
            }
            Format::Frames => serde_json::to_vec(&frames::to_json(message))?.into(),
            Format::Lines | Format::Delimited(_) => match message.block() {
                Some(block) => return self.write_block(out, block.bytes),
                None => message.joined(),
            },
        };
        if self.format != Format::Frames && contains_separator(message, delimiter) {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                log::warn!(
                    "the message {message} holds a byte that this format uses as a boundary; \
                     --format frames keeps every boundary"
                );
            });
        }
        if self.terminal {
            write_escaped(out, &bytes)?;
            // A delimiter that is a control code would not show.
            return out.write_all(&[if delimiter.is_ascii_graphic() { delimiter } else { b'\n' }]);
        }
        out.write_all(&bytes)?;
        out.write_all(&[delimiter])
    }

    fn write_block(&mut self, out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
        self.is_line_open = bytes.last() != Some(&self.format.delimiter());
        if !self.terminal {
            return out.write_all(bytes);
        }
        bytes.lines().try_for_each(|line| write_escaped(out, line).and_then(|()| writeln!(out)))
    }
}

/// Whether the message contains a byte that a reader would take for the end of a frame or a
/// message.
fn contains_separator(message: Message<'_>, delimiter: u8) -> bool {
    let multipart = message.frames().nth(1).is_some();
    let frame_separator = if multipart { b'\t' } else { delimiter };
    message.frames().any(|frame| memchr::memchr2(delimiter, frame_separator, frame).is_some())
}
