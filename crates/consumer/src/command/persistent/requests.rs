//! A program's stdin, and the requests that are on their way to it.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Write};
use std::os::fd::AsFd;

use bytes::Bytes;
use fanpipe_os::platform::widen_pipe;

pub struct Requests {
    pipe: Option<PipeWriter>,
    /// The program's end of the pipe, which tells how much it has not read.
    unread: PipeReader,
    /// What is being written, or was written last.
    current: Bytes,
    written: usize,
    later: VecDeque<Bytes>,
}

impl Requests {
    pub fn new((unread, pipe): (PipeReader, PipeWriter)) -> Self {
        Self { pipe: Some(pipe), unread, current: Bytes::new(), written: 0, later: VecDeque::new() }
    }

    /// Writes as much of these as the pipe takes now, and keeps the rest.
    pub fn send(&mut self, pieces: impl IntoIterator<Item = Bytes>) -> io::Result<()> {
        self.later.extend(pieces);
        self.write()
    }

    /// The pipe, if something waits to be written to it.
    pub fn waiting_pipe(&self) -> Option<&PipeWriter> {
        self.pipe.as_ref().filter(|_| self.written < self.current.len() || !self.later.is_empty())
    }

    /// Writes as much as the pipe takes now.
    pub fn write(&mut self) -> io::Result<()> {
        if self.written == self.current.len()
            && let Some(next) = self.later.pop_front()
        {
            (self.current, self.written) = (next, 0);
        }
        match self.waiting_pipe().map(|mut pipe| pipe.write(&self.current[self.written..])) {
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
            Some(written) => self.written += written?,
            None => {}
        }
        Ok(())
    }

    pub fn widen(&self) {
        widen_pipe(self.unread.as_fd());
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
            |read: usize| matches!(self.current[..read].last(), None | Some(b'\n'));
        if !read.is_some_and(|read| read < self.current.len() && is_between_lines(read)) {
            return Ok(0);
        }
        // With no writer left, reading cannot block even if the program gets there first.
        self.close();
        let taken = io::copy(&mut self.unread, &mut io::sink())? as usize;
        let lines = std::mem::take(&mut self.current);
        let read = std::mem::take(&mut self.written).saturating_sub(taken);
        Ok(memchr::memchr_iter(b'\n', &lines[read..]).count())
    }

    fn unread_bytes(&self) -> usize {
        rustix::io::ioctl_fionread(&self.unread).unwrap_or(0) as usize
    }
}
