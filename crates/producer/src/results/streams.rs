//! Writes the jobs' output to this tool's stdout and stderr, and keeps track of unfinished lines.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};

use fanpipe_os::terminal::{ignore_unless_out_of_space, show_output, unbuffered_stdout};
use fanpipe_protocol::{JobId, Jobs, Stream};
use rustix::fs::fstat;

use super::tag::Tag;
use crate::config::ResultConfig;

/// Small results share one write of up to this size. A pipe on Linux takes that much whole or not
/// at all, so a reader that stalls has not seen results whose rows are still held back.
const SHARED_WRITE: usize = 4096;

/// A line that has no newline yet.
#[derive(Clone, Copy)]
struct OpenLine {
    writer: (JobId, Stream),
    last: u8,
}

pub struct Streams {
    stdout: BufWriter<File>,
    /// For each stream, whether it shares a terminal with the log and the progress line.
    is_on_screen: [bool; 2],
    /// Whether both streams lead to the same place, and so share their lines.
    are_one: bool,
    open_lines: [Option<OpenLine>; 2],
    has_tags: bool,
    is_line_buffered: bool,
    keeps_order: bool,
}

impl Streams {
    pub fn new(config: &ResultConfig) -> io::Result<Self> {
        let (stdout, stderr) = (io::stdout(), io::stderr());
        let [first, second] =
            [fstat(&stdout), fstat(&stderr)].map(|file| file.map(|it| (it.st_dev, it.st_ino)));
        Ok(Self {
            stdout: BufWriter::with_capacity(SHARED_WRITE, unbuffered_stdout()?),
            is_on_screen: [stdout.is_terminal() && stderr.is_terminal(), stderr.is_terminal()],
            are_one: first == second,
            open_lines: [None; 2],
            has_tags: config.tag,
            is_line_buffered: config.line_buffer,
            keeps_order: config.keep_order,
        })
    }

    /// The tag for the first of these jobs, which is empty without `--tag`.
    pub fn tag_of(&self, jobs: &Jobs) -> Tag {
        match self.has_tags {
            true => Tag::of(jobs.batch.first().label(), self.is_line_buffered),
            false => Tag::default(),
        }
    }

    /// Whether this many bytes can join those that wait for stdout, without a write.
    pub fn has_room_for(&self, size: usize) -> bool {
        // One more newline may come before them.
        size.saturating_add(1) < SHARED_WRITE - self.stdout.buffer().len()
    }

    pub fn is_flushed(&self) -> bool {
        self.stdout.buffer().is_empty()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }

    pub fn write(&mut self, job: &Jobs, stream: Stream, tag: &Tag, text: &[u8]) -> io::Result<()> {
        let Some(&last) = text.last() else { return Ok(()) };
        let writer = (job.id, stream);
        let line = (last != b'\n').then_some(OpenLine { writer, last });
        // In order, the output of blocks is one stream, to which no byte may be added.
        let is_exact =
            self.keeps_order && stream == Stream::Stdout && job.batch.starts_with_block();
        let (before, must_break) = match std::mem::replace(self.open_line(stream), line) {
            Some(open) if open.writer == writer => (open.last, false),
            Some(open) if is_exact && open.writer.1 == stream => (b'\n', false),
            open => (b'\n', open.is_some() && self.is_line_buffered),
        };
        self.emit(stream, line.is_some(), |mut out| {
            out.write_all(if must_break { b"\n" } else { b"" })?;
            tag.write(&mut out, text, before)
        })
    }

    /// The job writes no more to this stream. A tag must not come to stand in the middle of a line,
    /// and neither must a warning that follows.
    pub fn finish(&mut self, job: &Jobs, stream: Stream, warns: bool) -> io::Result<()> {
        let must_end = self.has_tags || warns;
        match self.open_line(stream).take_if(|open| must_end && open.writer == (job.id, stream)) {
            Some(_) => self.emit(stream, false, |out| out.write_all(b"\n")),
            None => Ok(()),
        }
    }

    fn open_line(&mut self, stream: Stream) -> &mut Option<OpenLine> {
        &mut self.open_lines[if self.are_one { 0 } else { stream as usize }]
    }

    fn emit(
        &mut self,
        stream: Stream,
        leaves_line_open: bool,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let (stdout, is_on_screen) = (&mut self.stdout, self.is_on_screen[stream as usize]);
        let write_out = || match stream {
            Stream::Stdout if is_on_screen => write(stdout).and_then(|()| stdout.flush()),
            Stream::Stdout => write(stdout),
            Stream::Stderr => {
                let mut stderr = BufWriter::new(io::stderr().lock());
                write(&mut stderr).and_then(|()| stderr.flush()).or_else(ignore_unless_out_of_space)
            }
        };
        if is_on_screen { show_output(leaves_line_open, write_out) } else { write_out() }
    }
}
