//! Reads a worker's stdout with a time limit.

use std::io::{self, ErrorKind, Read};
use std::process::ChildStdout;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// Time is counted in steps of at most this, so that a pause of the run itself does not use it up.
pub const STEP: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub enum Limit {
    /// Reads may wait this long in all.
    Total(Duration),
    /// They may wait this long after each sign of life.
    Silence(Duration),
}

/// Counts the starts and the ends of the handling of lines from stderr. Each is a sign of life. So is
/// an odd count, because a line that waits for our own stderr keeps the next ones from being read.
#[derive(Default)]
pub struct Activity(AtomicU64);

impl Activity {
    pub fn during(&self, handle_line: impl FnOnce()) {
        self.0.fetch_add(1, Relaxed);
        handle_line();
        self.0.fetch_add(1, Relaxed);
    }
}

/// Once its limit is reached, every read fails until a new limit is set.
pub struct TimedPipe {
    pipe: ChildStdout,
    limit: Limit,
    waited: Duration,
    stderr: Arc<Activity>,
}

impl TimedPipe {
    pub fn new(pipe: ChildStdout, stderr: Arc<Activity>) -> Self {
        Self { pipe, limit: Limit::Total(Duration::MAX), waited: Duration::ZERO, stderr }
    }

    pub fn set_limit(&mut self, limit: Limit) {
        (self.limit, self.waited) = (limit, Duration::ZERO);
    }

    pub fn has_timed_out(&self) -> bool {
        let (Limit::Total(limit) | Limit::Silence(limit)) = self.limit;
        self.waited >= limit
    }
}

impl Read for TimedPipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let step = Timespec { tv_sec: 0, tv_nsec: STEP.subsec_nanos().into() };
        while !self.has_timed_out() {
            let (start, before) = (Instant::now(), self.stderr.0.load(Relaxed));
            let ready = poll(&mut [PollFd::new(&self.pipe, PollFlags::IN)], Some(&step));
            let is_ready = matches!(ready, Ok(1..));
            let is_alive = is_ready || before % 2 == 1 || self.stderr.0.load(Relaxed) != before;
            self.waited = match self.limit {
                Limit::Silence(_) if is_alive => Duration::ZERO,
                _ => self.waited + start.elapsed().min(STEP),
            };
            if is_ready {
                return self.pipe.read(buffer);
            }
        }
        Err(ErrorKind::TimedOut.into())
    }
}
