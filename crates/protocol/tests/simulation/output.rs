//! The output of simulated jobs. Each piece says which attempt it is from, and its number there.

use std::sync::LazyLock;

use bytes::Bytes;
use fanpipe_protocol::{Jobs, OutputPiece};

/// Two of these use up a job's first credit.
pub const PIECE_SIZE: usize = 40 << 10;

/// A piece is a window into this, whose start and length carry the two numbers. None is copied.
static PATTERN: LazyLock<Bytes> =
    LazyLock::new(|| (0..2 * PIECE_SIZE).map(|at| at as u8).collect());

pub fn piece(job: &Jobs, number: u8) -> Bytes {
    let size = PIECE_SIZE + job.history.attempt as usize % 256;
    PATTERN.slice(number.into()..usize::from(number) + size)
}

/// What a producer has received of one attempt.
#[derive(Default)]
pub struct Received {
    pub count: u8,
    pub is_garbled: bool,
}

impl Received {
    pub fn add(&mut self, OutputPiece { job, bytes, .. }: &OutputPiece) {
        let expected = piece(job, self.count);
        self.is_garbled |= (bytes[0], bytes.len()) != (expected[0], expected.len());
        self.count += 1;
    }
}
