//! What a run writes to the stdin of a worker that is ready.
//!
//! It is a series of pieces, each behind its length. They hold the run's side of a remote worker's
//! connection. An empty piece tells the worker to finish, which may take any time. Stdin stays open
//! meanwhile, because its end means that the run has gone and that the worker must stop at once.

use std::io::{self, Read, Write};

use crate::socket::copy;

pub struct Feed<W>(pub W);

impl<W: Write> Feed<W> {
    pub fn finish(&mut self) {
        // If the worker has gone, its exit says why.
        let _ = self.0.write_all(&0u32.to_be_bytes());
    }
}

impl<W: Write> Write for Feed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !bytes.is_empty() {
            let length = u32::try_from(bytes.len()).map_err(io::Error::other)?;
            self.0.write_all(&[&length.to_be_bytes(), bytes].concat())?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Copies the pieces until the worker is told to finish, or the feed ends.
pub fn unpack(feed: &mut impl Read, to: &mut impl Write) {
    let (mut length, mut piece) = ([0; 4], Vec::new());
    while feed.read_exact(&mut length).is_ok() && length != [0; 4] {
        piece.clear();
        let read = feed.take(u32::from_be_bytes(length).into()).read_to_end(&mut piece);
        if read.and_then(|_| to.write_all(&piece)).is_err() {
            return;
        }
    }
}

pub fn await_end(feed: &mut impl Read) {
    copy(feed, &mut io::sink());
}
