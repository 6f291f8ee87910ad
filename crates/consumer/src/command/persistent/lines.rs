//! Cuts a program's stdout into lines, in bounded memory.

/// How much is kept of each end of a line that is too long. An answer's id is near one of them.
const KEPT: usize = 256;

pub enum Piece<'a> {
    Line(&'a [u8]),
    /// The start and the end of a line that is over the limit.
    Oversize(&'a [u8]),
}

pub struct Lines {
    limit: usize,
    /// The start of a line whose end has not come yet.
    partial: Vec<u8>,
    is_oversize: bool,
}

impl Lines {
    pub fn new(limit: u64) -> Self {
        Self { limit: (limit as usize).max(2 * KEPT), partial: Vec::new(), is_oversize: false }
    }

    /// Calls `on_piece` for each line that `bytes` complete.
    pub fn push(&mut self, mut bytes: &[u8], mut on_piece: impl FnMut(Piece<'_>)) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            if self.partial.is_empty() && end <= self.limit {
                on_piece(Piece::Line(&bytes[..end]));
            } else {
                self.keep(&bytes[..end]);
                self.finish(&mut on_piece);
            }
            bytes = &bytes[end + 1..];
        }
        self.keep(bytes);
    }

    /// Ends the current line, if there is one.
    pub fn finish(&mut self, on_piece: impl FnOnce(Piece<'_>)) {
        let line = std::mem::take(&mut self.partial);
        match std::mem::take(&mut self.is_oversize) {
            true => on_piece(Piece::Oversize(&line)),
            false if line.is_empty() => {}
            false => on_piece(Piece::Line(&line)),
        }
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.partial.extend_from_slice(bytes);
        self.is_oversize |= self.partial.len() > self.limit;
        if self.is_oversize {
            self.partial.drain(KEPT..self.partial.len() - KEPT);
        }
    }
}
