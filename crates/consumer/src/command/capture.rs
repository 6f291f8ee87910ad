//! Reads what a command writes, and holds it or sends it on.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use bytes::Bytes;
use bytesize::ByteSize;
use fanpipe_core::Held;
use fanpipe_os::platform::widen_pipe;
use fanpipe_os::terminal::ignore_unless_out_of_space;
use fanpipe_os::wake;
use fanpipe_protocol::{Extensions, FIRST_OUTPUT_CREDIT, Jobs, LARGEST_PIECE, Stream};
use rustix::buffer::spare_capacity;

use super::outbox::Outbox;

/// Output waits this long for more. A quick job therefore sends all of it with its outcome.
const SEND_AFTER: Duration = Duration::from_millis(20);

/// If credit takes longer than this to come, the output's reader has stalled.
const STALL: Duration = Duration::from_millis(100);

/// Where one stream goes.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    /// It is held until the command ends, and then printed here.
    Print,
    /// It is held until the command ends, and then cut into jobs for the next stage.
    Forward,
    /// It goes to the job's owner while the command runs.
    Pieces,
    /// It goes in the outcome, to an owner that takes no pieces, and so `--max-size` limits it.
    Whole,
}

pub struct Capture<'a> {
    job: &'a Jobs,
    outbox: &'a Outbox,
    max_size: u64,
    routes: [Route; 2],
    /// What has been read, and is neither held nor sent yet.
    pending: [Vec<u8>; 2],
    /// Pending output is passed on when there is this much.
    piece_size: usize,
    held: [Held; 2],
    send_at: Option<Instant>,
    stalled: Duration,
}

/// What is left of a command's output once it has ended.
pub struct Rest {
    pub for_outcome: [Bytes; 2],
    pub to_forward: Held,
}

impl<'a> Capture<'a> {
    pub fn new(job: &'a Jobs, outbox: &'a Outbox, forwards: bool, max_size: u64) -> Self {
        let route = match (job.wants_output, job.extensions.contains(Extensions::OUTPUT_PIECES)) {
            (false, _) => Route::Print,
            (true, true) => Route::Pieces,
            (true, false) => Route::Whole,
        };
        // An empty piece makes the owner create the file, so that people can follow it.
        let has_file = route == Route::Pieces && job.extensions.contains(Extensions::OUTPUT_FILE);
        Self {
            job,
            outbox,
            max_size,
            routes: [if forwards { Route::Forward } else { route }, route],
            pending: Default::default(),
            piece_size: FIRST_OUTPUT_CREDIT as usize,
            held: Default::default(),
            send_at: has_file.then(|| Instant::now() + SEND_AFTER),
            stalled: Duration::ZERO,
        }
    }

    /// Reads once from a pipe, and returns how much that gave. It may wait for credit.
    pub fn read(&mut self, stream: Stream, pipe: &File) -> io::Result<usize> {
        let (route, pending) = (self.routes[stream as usize], &mut self.pending[stream as usize]);
        match route {
            Route::Whole => pending.reserve(self.piece_size),
            // A silent stream is read at every wake-up, and keeps its buffer meanwhile.
            _ if pending.is_empty() && pending.capacity() != self.piece_size => {
                *pending = Vec::with_capacity(self.piece_size);
            }
            _ => {}
        }
        let length = rustix::io::read(pipe, spare_capacity(pending))?;
        match route {
            Route::Whole if pending.len() as u64 > self.max_size => {
                *pending = Vec::new();
                let limit = ByteSize(self.max_size);
                return Err(io::Error::other(format!("its output is over --max-size ({limit})")));
            }
            Route::Whole => {}
            _ if pending.len() == pending.capacity() => {
                // Credit for the largest pieces shows that few jobs print much at present.
                if pending.len() as u64 == LARGEST_PIECE {
                    widen_pipe(pipe.as_fd());
                }
                self.pass_on(stream)?;
            }
            Route::Pieces if length > 0 => {
                self.send_at.get_or_insert_with(|| Instant::now() + SEND_AFTER);
            }
            _ => {}
        }
        Ok(length)
    }

    /// When the caller should next call `send_pending`.
    pub fn send_at(&self) -> Option<Instant> {
        self.send_at
    }

    pub fn send_pending(&mut self) {
        if self.send_at.take().is_none() {
            return;
        }
        let is_silent = self.pending.iter().all(Vec::is_empty);
        for stream in Stream::BOTH {
            let has_news = !self.pending[stream as usize].is_empty()
                || (is_silent && self.job.extensions.contains(Extensions::OUTPUT_FILE));
            if self.routes[stream as usize] == Route::Pieces && has_news {
                self.send(stream);
            }
        }
    }

    /// How long it has waited for a reader that had stalled. The job is not to blame for that time.
    pub fn stalled(&self) -> Duration {
        self.stalled
    }

    pub fn is_in_file(&self) -> bool {
        self.held.iter().any(Held::is_in_file)
    }

    pub fn discard(&mut self) {
        (self.pending, self.held) = Default::default();
    }

    /// Holds the pending output of the streams that are printed or forwarded.
    pub fn hold_pending(&mut self) -> io::Result<()> {
        Stream::BOTH.into_iter().try_for_each(|stream| match self.routes[stream as usize] {
            Route::Print | Route::Forward => self.pass_on(stream),
            Route::Pieces | Route::Whole => Ok(()),
        })
    }

    /// Prints what is to be printed. Holding stdout's lock throughout keeps other jobs' output out of
    /// both streams.
    pub fn deliver(mut self) -> io::Result<Rest> {
        let [mut stdout, stderr] = std::mem::take(&mut self.held);
        let forwards = self.routes[0] == Route::Forward;
        let to_forward = if forwards { std::mem::take(&mut stdout) } else { Held::default() };
        if !stdout.is_empty() || !stderr.is_empty() {
            let mut out = io::stdout().lock();
            print(stdout, &mut out)?;
            print(stderr, &mut io::stderr()).or_else(ignore_unless_out_of_space)?;
        }
        Ok(Rest { for_outcome: Stream::BOTH.map(|stream| self.take_pending(stream)), to_forward })
    }

    fn pass_on(&mut self, stream: Stream) -> io::Result<()> {
        if self.routes[stream as usize] == Route::Pieces {
            self.send(stream);
            return Ok(());
        }
        let bytes = self.take_pending(stream);
        self.held[stream as usize].push(bytes)
    }

    fn send(&mut self, stream: Stream) {
        let (bytes, asked) = (self.take_pending(stream), Instant::now());
        let mut sender = self.outbox.sender_with_credit(self.job.ticket);
        // Pieces grow with the credit, which is small if many jobs share it.
        let size = sender.credit(self.job.ticket).clamp(FIRST_OUTPUT_CREDIT, LARGEST_PIECE);
        self.piece_size = size as usize;
        sender.send(self.job, stream, bytes);
        drop(sender);
        wake();
        self.stalled += Some(asked.elapsed()).filter(|&waited| waited > STALL).unwrap_or_default();
    }

    /// Spare capacity is released, because nothing would count that memory.
    fn take_pending(&mut self, stream: Stream) -> Bytes {
        std::mem::take(&mut self.pending[stream as usize]).into_boxed_slice().into()
    }
}

fn print(held: Held, out: &mut impl Write) -> io::Result<()> {
    held.into_chunks().try_for_each(|chunk| out.write_all(&chunk?))?;
    out.flush()
}
