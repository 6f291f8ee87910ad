//! A job's output, on its way to the job's owner while the job runs.
//!
//! ```text
//!    worker          any devices        owner
//! OutputSender  -->  OutputRoutes  -->  OutputRoutes, Attempts
//! ```
//!
//! Each job has credit of its own, which only its owner grants. A device therefore stores no output,
//! and a job whose reader has stalled holds up no other.

mod attempts;
mod routes;
mod sender;

use std::sync::Arc;

use bytes::Bytes;

pub use self::attempts::{Attempts, WIDE_WINDOW};
pub(crate) use self::routes::OutputRoutes;
pub use self::sender::OutputSender;
use crate::Jobs;

/// How much output a job may send before its owner has granted any.
pub const FIRST_OUTPUT_CREDIT: u64 = 64 << 10;

/// The most bytes in one piece.
pub const LARGEST_PIECE: u64 = 512 << 10;

/// Each piece costs at least this much credit, so that the credit also bounds their number.
const LEAST_COST: u64 = 1 << 10;

/// One of a command's two outputs. Its number is its place in a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];
}

/// The next bytes of a running job's output. What is left when the job ends is in its outcome.
#[derive(Clone, Debug)]
pub struct OutputPiece {
    /// A single job. A batch's output belongs to its first.
    pub job: Arc<Jobs>,
    /// Whether this piece begins an attempt, so that any earlier pieces of the job do not count.
    pub is_first: bool,
    pub stream: Stream,
    pub bytes: Bytes,
}

/// How much output one job may still send. Its last piece may overdraw this, as a batch of jobs may.
#[derive(Clone, Copy)]
struct OutputCredit(i64);

impl OutputCredit {
    const FIRST: Self = Self(FIRST_OUTPUT_CREDIT as i64);

    fn available(self) -> u64 {
        self.0.try_into().unwrap_or(0)
    }

    fn spend(&mut self, piece: &[u8]) {
        self.0 = self.0.saturating_sub_unsigned(cost(piece));
    }

    fn add(&mut self, more: u64) {
        self.0 = self.0.saturating_add_unsigned(more);
    }
}

pub(crate) fn cost(piece: &[u8]) -> u64 {
    LEAST_COST.max(piece.len() as u64)
}
