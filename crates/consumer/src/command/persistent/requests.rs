//! A program's stdin, and the requests that are on their way to it.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Write};

use fanpipe_protocol::Message;

use super::protocol;

pub struct Requests {
    pipe: Option<PipeWriter>,
    /// The program's end of the pipe, which tells how much it has not read.
    unread: PipeReader,
    /// Whole lines. Removing each piece as it is written would copy a large job over and over.
    lines: Vec<u8>,
    written: usize,
}

impl Requests {
    pub fn new((unread, pipe): (PipeReader, PipeWriter)) -> Self {
        Self { pipe: Some(pipe), unread, lines: Vec::new(), written: 0 }
    }

    pub fn push(&mut self, id: u64, job: Message<'_>) -> io::Result<()> {
        if self.written == self.lines.len() {
            self.lines.clear();
            self.written = 0;
        }
        protocol::write_request(&mut self.lines, id, job)
    }

    /// The pipe, if something waits to be written to it.
    pub fn waiting_pipe(&self) -> Option<&PipeWriter> {
        self.pipe.as_ref().filter(|_| self.written < self.lines.len())
    }

    /// Writes as much as the pipe takes now.
    pub fn write(&mut self) -> io::Result<()> {
        match self.waiting_pipe().map(|mut pipe| pipe.write(&self.lines[self.written..])) {
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
            Some(written) => self.written += written?,
            None => {}
        }
        Ok(())
    }

    pub fn has_unread(&self) -> bool {
        self.unread_bytes() > 0
    }

    pub fn close(&mut self) {
        self.pipe = None;
    }

    /// Closes the pipe, empties it, and returns how many of the last requests the program will
    /// therefore never see. It does nothing if the program has read all, or is within a line.
    pub fn withdraw(&mut self) -> io::Result<usize> {
        let read = self.written.checked_sub(self.unread_bytes());
        let is_between_lines =
            |read: usize| matches!(self.lines[..read].last(), None | Some(b'\n'));
        if !read.is_some_and(|read| read < self.lines.len() && is_between_lines(read)) {
            return Ok(0);
        }
        // With no writer left, reading cannot block even if the program gets there first.
        self.close();
        let taken = io::copy(&mut self.unread, &mut io::sink())? as usize;
        let lines = std::mem::take(&mut self.lines);
        let read = std::mem::take(&mut self.written).saturating_sub(taken);
        Ok(memchr::memchr_iter(b'\n', &lines[read..]).count())
    }

    fn unread_bytes(&self) -> usize {
        rustix::io::ioctl_fionread(&self.unread).unwrap_or(0) as usize
    }
}
