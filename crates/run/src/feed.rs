//! What a run writes to the stdin of a worker that is ready.
//!
//! It is a series of pieces, each behind its length. They hold the run's side of a remote worker's
//! connection. Three lengths are *marks*, which have no piece. One tells the worker to finish, which
//! may take any time. Stdin stays open meanwhile, because its end means that the run has gone and
//! that the worker must stop at once. The other two begin and end a pause.

use std::io::{self, Read, Write};
use std::process::ChildStdin;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use fanpipe_os::signals::pause_during;

const FINISH: u32 = 0;
const PAUSE: u32 = u32::MAX;
const RESUME: u32 = u32::MAX - 1;

const LONGEST_PIECE: usize = 1 << 20;

/// The worker's stdin closes when this is dropped.
pub struct Feed(Arc<Mutex<ChildStdin>>);

/// Pauses a worker, but does not keep its stdin open.
#[derive(Clone)]
pub struct Pauser(Weak<Mutex<ChildStdin>>);

impl Feed {
    pub fn new(stdin: ChildStdin) -> Self {
        Self(Arc::new(Mutex::new(stdin)))
    }

    pub fn pauser(&self) -> Pauser {
        Pauser(Arc::downgrade(&self.0))
    }

    pub fn finish(&mut self) {
        write_mark(&mut lock(&self.0), FINISH);
    }
}

impl Write for Feed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(LONGEST_PIECE)];
        if !piece.is_empty() {
            lock(&self.0).write_all(&[&(piece.len() as u32).to_be_bytes(), piece].concat())?;
        }
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Pauser {
    /// Keeps the worker paused while `wait` runs. No piece is sent meanwhile, since a paused worker
    /// could not take it, and would then never get to the end of the pause.
    pub fn pause_during(&self, wait: impl FnOnce()) {
        if let Some(stdin) = self.0.upgrade() {
            let mut stdin = lock(&stdin);
            write_mark(&mut stdin, PAUSE);
            wait();
            write_mark(&mut stdin, RESUME);
        }
    }
}

fn write_mark(stdin: &mut ChildStdin, mark: u32) {
    // If the worker has gone, its exit says why.
    let _ = stdin.write_all(&mark.to_be_bytes());
}

fn lock(stdin: &Mutex<ChildStdin>) -> MutexGuard<'_, ChildStdin> {
    stdin.lock().expect("no holder panics")
}

/// Copies the pieces, and obeys pauses, until the worker is told to finish or the feed ends. Returns
/// whether there may be more.
pub fn unpack(feed: &mut impl Read, to: &mut impl Write) -> bool {
    let mut piece = Vec::new();
    while let Some(length) = read_length(feed) {
        match length {
            FINISH => return true,
            PAUSE => pause_during(|| _ = read_length(feed)),
            _ => {
                piece.clear();
                let read = feed.take(length.into()).read_to_end(&mut piece);
                if read.and_then(|_| to.write_all(&piece)).is_err() {
                    return true;
                }
            }
        }
    }
    false
}

pub fn await_end(feed: &mut impl Read) {
    while unpack(feed, &mut io::sink()) {}
}

fn read_length(feed: &mut impl Read) -> Option<u32> {
    let mut length = [0; 4];
    feed.read_exact(&mut length).ok().map(|()| u32::from_be_bytes(length))
}
