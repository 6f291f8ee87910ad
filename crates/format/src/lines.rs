//! Cuts a stream of bytes at its delimiters into batches of messages, in bounded memory.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::sync::Once;

use anyhow::{Context, ensure};
use bytes::Bytes;
use fanpipe_protocol::{Batch, BatchBuilder, Layout, Message};
use memchr::{memchr, memchr2, memmem, memrchr};

use crate::frames;
use crate::kind::{BLOCK, Format, Piece};
use crate::pool::Pool;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// JSON needs up to six bytes to write one, as in `\u0000`.
const JSON_GROWTH: u64 = 6;

/// An iterator that yields messages as soon as they have been read. It ends after the first error.
pub struct LineDecoder<'a> {
    input: Box<dyn Read + Send + 'a>,
    format: Format,
    max_size: u64,
    lines_read: u64,
    /// The input is read straight into this, and a full one becomes a batch without being copied.
    buffer: Vec<u8>,
    /// How much of the buffer holds the start of a line whose end has not been read.
    partial: usize,
    pool: Pool,
    /// Whether the rest of the current line is being thrown away.
    skipping: bool,
    ready: VecDeque<anyhow::Result<Piece>>,
    ended: bool,
    pub looks_binary: bool,
}

impl<'a> LineDecoder<'a> {
    /// Blocks until the input has a first byte or ends.
    pub fn new(
        input: impl Read + Send + 'a,
        format: Format,
        max_size: u64,
    ) -> std::io::Result<Self> {
        let mut input = BufReader::with_capacity(BLOCK, input);
        let (is_text, start) = (!matches!(format, Format::Delimited(_)), input.fill_buf()?);
        let is_utf16 = matches!(start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        let may_have_mark = is_text && start.first() >= Some(&0xfe);
        let looks_binary = is_text && !is_utf16 && memchr(0, start).is_some();
        // The later blocks should not be copied through that buffer.
        let input = Cursor::new(start.to_vec()).chain(input.into_inner());
        // The transcoder waits for three bytes, which would hold back a first line such as "1\n".
        // So it only sees input that could start with a byte-order mark.
        let input: Box<dyn Read + Send> = match may_have_mark {
            true => Box::new(encoding_rs_io::DecodeReaderBytes::new(input)),
            false => Box::new(input),
        };
        Ok(Self {
            input,
            format,
            max_size,
            lines_read: 0,
            buffer: Vec::new(),
            partial: 0,
            pool: Pool::new(),
            skipping: false,
            ready: VecDeque::new(),
            ended: false,
            looks_binary,
        })
    }

    fn read_block(&mut self) -> anyhow::Result<()> {
        let (delimiter, start) = (self.format.delimiter(), self.partial);
        self.buffer.resize(BLOCK.max(start + BLOCK / 2), 0);
        let length = self.input.read(&mut self.buffer[start..])?;
        if length == 0 {
            return self.finish();
        }
        self.partial += length;
        if self.skipping {
            let end = memchr(delimiter, &self.buffer[..length]);
            self.skipping = end.is_none();
            self.take_start(end.map_or(length, |end| end + 1));
        }
        if let Some(end) = memrchr(delimiter, &self.buffer[start..self.partial]) {
            let lines = self.take_start(start + end + 1);
            self.decode(lines)?;
        } else if self.partial as u64 > self.longest_line() {
            self.check_line_ends()?;
            (self.buffer, self.partial, self.skipping) = (Vec::new(), 0, true);
            self.lines_read += 1;
            self.ready.push_back(Ok(Piece::Oversize { line: self.lines_read }));
        }
        Ok(())
    }

    /// Decodes a last line that lacks its delimiter.
    fn finish(&mut self) -> anyhow::Result<()> {
        self.ended = true;
        // The transcoder leaves the byte-order mark in a UTF-16 file that holds nothing else.
        let only_a_mark = self.lines_read == 0
            && self.format == Format::Lines
            && matches!(self.buffer[..self.partial], [0xff, 0xfe] | [0xfe, 0xff]);
        if self.partial == 0 || only_a_mark {
            return Ok(());
        }
        self.check_line_ends()?;
        self.buffer[self.partial] = self.format.delimiter();
        self.partial += 1;
        let line = self.take_start(self.partial);
        self.decode(line)
    }

    /// Removes this many bytes from the start of the buffer.
    fn take_start(&mut self, length: usize) -> Bytes {
        let rest = length..self.partial;
        self.partial = rest.len();
        // No high-water mark would count the unused part of a buffer.
        if length < self.buffer.len() / 8 * 7 {
            let start = Bytes::copy_from_slice(&self.buffer[..length]);
            self.buffer.copy_within(rest, 0);
            self.buffer.truncate(BLOCK.max(self.partial));
            self.buffer.shrink_to_fit();
            return start;
        }
        let mut next = self.pool.take();
        next.splice(..rest.len().min(next.len()), self.buffer[rest].iter().copied());
        self.pool.lend(std::mem::replace(&mut self.buffer, next), length)
    }

    /// Refuses input that has come this far with carriage returns and without a line feed. A return
    /// inside a line that ends properly is part of that line.
    fn check_line_ends(&self) -> anyhow::Result<()> {
        let is_first_line = self.lines_read == 0 && self.format == Format::Lines;
        ensure!(
            !is_first_line || !self.buffer[..self.partial].trim_ascii_end().contains(&b'\r'),
            "its lines end with a carriage return alone; use --delimiter '\\r', or save it with LF \
             or CRLF line ends"
        );
        Ok(())
    }

    /// The length beyond which a line cannot hold a message within `max_size`.
    fn longest_line(&self) -> u64 {
        let growth = if self.format == Format::Frames { JSON_GROWTH } else { 1 };
        self.max_size * growth + 64
    }

    /// Decodes bytes that end with a delimiter.
    fn decode(&mut self, bytes: Bytes) -> anyhow::Result<()> {
        let lines = Batch::parse(bytes, Layout::Delimited(self.format.delimiter()))
            .expect("the bytes end with a delimiter");
        if self.lines_read == 0 && self.format == Format::Lines && lines.bytes().contains(&0) {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                log::warn!("the input holds NUL bytes; if they end its jobs, use -0")
            });
        }
        if self.is_clean(&lines) {
            self.lines_read += lines.len();
            self.ready.push_back(Ok(Piece::Messages(lines)));
            return Ok(());
        }

        let mut messages = BatchBuilder::default();
        let decoded =
            lines.iter().try_for_each(|line| self.decode_line(&line.joined(), &mut messages));
        self.ready.push_back(Ok(Piece::Messages(messages.finish())));
        decoded
    }

    /// Whether every line is a message just as it stands.
    fn is_clean(&self, lines: &Batch) -> bool {
        let bytes = lines.bytes();
        let needs_no_tidying = match self.format {
            Format::Frames | Format::Csv { .. } => false,
            Format::Delimited(_) => true,
            Format::Lines => {
                memchr2(b'\r', BYTE_ORDER_MARK[0], bytes).is_none()
                    && !bytes.starts_with(b"\n")
                    && memmem::find(bytes, b"\n\n").is_none()
            }
        };
        needs_no_tidying && lines.count_within(self.max_size) == lines.len()
    }

    fn decode_line(&mut self, mut line: &[u8], messages: &mut BatchBuilder) -> anyhow::Result<()> {
        self.lines_read += 1;
        if !matches!(self.format, Format::Delimited(_)) {
            // Files that were joined with `cat` have byte-order marks in the middle.
            line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
            while let [start @ .., b'\r'] = line {
                line = start;
            }
            if line.is_empty() || (self.format == Format::Frames && line.trim_ascii().is_empty()) {
                match self.ready.back_mut() {
                    Some(Ok(Piece::EmptyLines(count))) => *count += 1,
                    _ => self.ready.push_back(Ok(Piece::EmptyLines(1))),
                }
                return Ok(());
            }
        }
        if self.format == Format::Frames {
            let frames = frames::from_json(line, self.max_size)
                .with_context(|| format!("line {}", self.lines_read))?;
            self.keep_unless_oversize(&frames, messages);
        } else {
            if self.format == Format::Lines && line.contains(&b'\r') {
                static WARNED: Once = Once::new();
                WARNED.call_once(|| {
                    log::warn!(
                        "line {} holds a carriage return; if those end its lines, use --delimiter '\\r'",
                        self.lines_read
                    );
                });
            }
            self.keep_unless_oversize(&[line], messages);
        }
        Ok(())
    }

    fn keep_unless_oversize(&mut self, frames: &[impl AsRef<[u8]>], messages: &mut BatchBuilder) {
        if Message::size_of(frames) <= self.max_size {
            return messages.push(frames);
        }
        // The earlier messages go first, so that a tool which stops before this line does not count
        // it.
        self.ready.push_back(Ok(Piece::Messages(std::mem::take(messages).finish())));
        self.ready.push_back(Ok(Piece::Oversize { line: self.lines_read }));
    }
}

impl Iterator for LineDecoder<'_> {
    type Item = anyhow::Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() && !self.ended {
            if let Err(error) = self.read_block() {
                self.ready.push_back(Err(error));
                self.ended = true;
            }
        }
        self.ready.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::encoder::Encoder;

    /// Gives its bytes a few at a time, as a pipe may.
    struct Trickle<'a>(&'a [u8], u64);

    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            (&mut self.0).take(self.1).read(buffer)
        }
    }

    fn decode(input: Trickle, format: Format, max_size: u64) -> Vec<Vec<Vec<u8>>> {
        let mut messages = Vec::new();
        for piece in LineDecoder::new(input, format, max_size).unwrap() {
            if let Piece::Messages(batch) = piece.unwrap() {
                messages
                    .extend(batch.iter().map(|message| message.frames().map(Vec::from).collect()));
            }
        }
        messages
    }

    #[test]
    fn lines_survive_the_reuse_of_buffers() {
        let lengths = (0..4000).map(|line| if line == 2000 { 3 * BLOCK } else { line % 1500 + 1 });
        let lines = Vec::from_iter(lengths.zip((b'a'..=b'z').cycle()).map(|(n, it)| vec![it; n]));
        let text = lines.join(&b'\n');
        for step in [BLOCK as u64 / 3, u64::MAX] {
            let decoded = decode(Trickle(&text, step), Format::Lines, 1 << 30);
            assert!(decoded.concat() == lines, "in reads of {step} bytes");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn frames_are_lossless(messages in vec(vec(vec(any::<u8>(), 0..6), 1..4), 0..9), step in 1..99u64) {
            let mut builder = BatchBuilder::default();
            messages.iter().for_each(|frames| builder.push(frames));
            let mut text = Vec::new();
            Encoder::new(Format::Frames, false).write_batch(&mut text, &builder.finish()).unwrap();
            prop_assert_eq!(decode(Trickle(&text, step), Format::Frames, 99), messages);
        }

        #[test]
        fn lines_do_not_depend_on_how_they_arrive(text in "([aé]{0,90}\r?\n){0,9}a?", step in 1..400u64, utf16: bool) {
            let kept = text.lines().filter(|line| (1..=50).contains(&line.len()));
            let expected: Vec<_> = kept.map(|line| vec![Vec::from(line)]).collect();
            let marked = format!("\u{feff}{text}");
            let bytes = match utf16 {
                true => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
                false => marked.into_bytes(),
            };
            prop_assert_eq!(decode(Trickle(&bytes, step), Format::Lines, 50), expected);
        }
    }
}
