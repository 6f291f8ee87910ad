//! The binary records that take the place of lines with a program of `fanpipe.map`, whose other end
//! is `python/fanpipe/_records.py`. Only the program's first line is JSON.
//!
//! Nothing here is done for each job, because a job may take a microsecond. A request holds a run of
//! consecutive jobs as their batch has them, and each answer covers a run too.

use std::io::{self, ErrorKind, Read};

use bytes::Bytes;
use fanpipe_protocol::Jobs;

/// A smaller body is copied, so that it takes one write with its header.
const LARGEST_COPIED: usize = 64 * 1024;

/// The kind, two numbers and the length of the body, each as a big-endian `u64`.
const HEADER: u64 = 32;

/// What a record means, and what its numbers and its body are.
#[derive(Clone, Copy)]
pub enum Kind {
    /// The body is the function, and all else that a program needs.
    Setup,
    /// The first job's position, and which of their tries this is. The body is their framed batch. From
    /// the caller of `fanpipe.map` it has no numbers, and an empty one ends the input.
    Jobs,
    /// The program should give back the jobs that it has not started.
    Recall,
    /// The first job's position, and how many jobs. The body holds all their results.
    Done,
    /// The same, with the reason as its body.
    Failed,
    /// The same, for jobs that have not started.
    Returned,
    /// The body says why this machine cannot do the work.
    Refusal,
    /// For the caller: the second number is the most jobs that the workers have held at once.
    Dealt,
}

impl Kind {
    const ALL: [Self; 8] = [
        Self::Setup,
        Self::Jobs,
        Self::Recall,
        Self::Done,
        Self::Failed,
        Self::Returned,
        Self::Refusal,
        Self::Dealt,
    ];
}

pub struct Record {
    pub kind: Kind,
    pub numbers: [u64; 2],
    pub body: Bytes,
}

impl Record {
    pub(super) fn new(kind: Kind, body: Bytes) -> Self {
        Self { kind, numbers: [0; 2], body }
    }

    pub(super) fn request(jobs: &Jobs) -> Self {
        let numbers = [jobs.id.position, u64::from(jobs.history.failures) + 1];
        Self { kind: Kind::Jobs, numbers, body: jobs.batch.bytes().clone() }
    }

    /// The bytes to write, in order.
    pub fn into_pieces(self) -> Vec<Bytes> {
        let Self { kind, numbers: [first, second], body } = self;
        let header = [kind as u64, first, second, body.len() as u64].map(u64::to_be_bytes).concat();
        match body.len() {
            0..=LARGEST_COPIED => vec![[&header[..], &body].concat().into()],
            _ => vec![header.into(), body],
        }
    }
}

/// Reads each body straight into the buffer in which it travels on.
pub struct RecordReader {
    longest_body: u64,
    header: Vec<u8>,
    body: Vec<u8>,
}

impl RecordReader {
    pub fn new(longest_body: u64) -> Self {
        Self { longest_body, header: Vec::new(), body: Vec::new() }
    }

    /// After `WouldBlock` it can be called again. The end of the input is `UnexpectedEof`.
    pub fn read(&mut self, input: &mut impl Read) -> io::Result<Record> {
        fill(&mut self.header, HEADER, input)?;
        let (fields, _) = self.header.as_chunks();
        let [kind, first, second, length] = [0, 1, 2, 3].map(|at| u64::from_be_bytes(fields[at]));
        let kind = Kind::ALL.get(kind as usize).filter(|_| length <= self.longest_body);
        let &kind = kind.ok_or_else(|| io::Error::new(ErrorKind::InvalidData, "a bad record"))?;
        fill(&mut self.body, length, input)?;
        self.header.clear();
        Ok(Record { kind, numbers: [first, second], body: std::mem::take(&mut self.body).into() })
    }
}

fn fill(buffer: &mut Vec<u8>, length: u64, input: &mut impl Read) -> io::Result<()> {
    let missing = length as usize - buffer.len();
    buffer.try_reserve_exact(missing)?;
    match input.take(missing as u64).read_to_end(buffer)? {
        read if read == missing => Ok(()),
        _ => Err(ErrorKind::UnexpectedEof.into()),
    }
}
