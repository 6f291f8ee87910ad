//! One end of a transfer, as a stream that a thread can read or write while the main thread carries
//! its parts. A writer waits for its reader, so a large file fills no queue and holds up no job.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, Read, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::{Buf, Bytes};
use fanpipe_os::wake;
use fanpipe_protocol::{Part, Ticket, Transfer};

const PIECE: usize = 256 << 10;
/// How many pieces may be unread, in all the transfers of a process together, though each may have
/// one. It is twice as much as ssh has under way.
const WINDOW: u32 = 16;

/// All the transfers of a process.
#[derive(Default)]
pub struct Channels(Mutex<State>);

#[derive(Default)]
struct State {
    /// The number and the inbox of each attempt's latest channel.
    open: HashMap<Ticket, (u64, SyncSender<Part>)>,
    opened: u64,
    unsent: VecDeque<Transfer>,
    is_closed: bool,
}

impl Channels {
    /// An earlier channel of the same attempt is closed by this.
    pub(super) fn open(self: &Arc<Self>, attempt: Ticket) -> Channel {
        // There is room for a full window, and for the parts that end a transfer.
        let (sender, inbox) = mpsc::sync_channel(WINDOW as usize + 2);
        let mut state = self.state();
        state.opened += 1;
        let number = state.opened;
        if !state.is_closed {
            state.open.insert(attempt, (number, sender));
        }
        Channel {
            all: Arc::clone(self),
            attempt,
            number,
            inbox,
            to_read: None,
            to_send: Vec::new(),
            unread: 0,
            peer_window: 1,
        }
    }

    /// Passes on a part from the peer. One that ignores the window has its channel closed.
    pub fn receive(&self, attempt: Ticket, part: Part) {
        let (mut state, is_last) = (self.state(), matches!(part, Part::Abort(_)));
        let Some((_, inbox)) = state.open.get(&attempt) else { return };
        if inbox.try_send(part).is_err() || is_last {
            state.open.remove(&attempt);
        }
    }

    pub fn next_to_send(&self) -> Option<Transfer> {
        self.state().unsent.pop_front()
    }

    /// Ends every transfer, now and later.
    pub fn close(&self) {
        *self.state() = State { is_closed: true, ..State::default() };
    }

    pub(super) fn refuse(&self, attempt: Ticket, reason: String) {
        self.state().unsent.push_back(Transfer { attempt, part: Part::Abort(reason), job: None });
        wake();
    }

    /// Each transfer's share of the window.
    fn window(&self) -> u32 {
        (WINDOW / self.state().open.len().max(1) as u32).max(1)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no holder panics")
    }
}

pub struct Channel {
    all: Arc<Channels>,
    attempt: Ticket,
    number: u64,
    inbox: Receiver<Part>,
    /// What is left of the latest piece.
    to_read: Option<Bytes>,
    to_send: Vec<u8>,
    /// How many pieces the peer has been sent and has not read.
    unread: u32,
    peer_window: u32,
}

impl Channel {
    /// Runs one side of a transfer, and tells the peer if that fails.
    pub fn converse<T>(
        mut self,
        talk: impl FnOnce(&mut Self) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        talk(&mut self).inspect_err(|error| self.send(Part::Abort(format!("{error:#}"))))
    }

    /// Whether the peer still waits for this transfer.
    pub fn is_open(&self) -> bool {
        self.is_in(&self.all.state())
    }

    /// Does nothing once the channel is closed, which the next wait shows.
    pub fn send(&self, part: Part) {
        let mut state = self.all.state();
        if self.is_in(&state) {
            state.unsent.push_back(Transfer { attempt: self.attempt, part, job: None });
            drop(state);
            wake();
        }
    }

    /// Waits until the peer has done its share.
    pub fn await_done(&mut self) -> io::Result<()> {
        loop {
            match self.receive()? {
                Part::Read(_) => {}
                Part::Done if self.to_read.as_ref().is_none_or(Bytes::is_empty) => return Ok(()),
                _ => return Err(io::Error::other("more was sent than the job names")),
            }
        }
    }

    fn receive(&self) -> io::Result<Part> {
        match self.inbox.recv() {
            Ok(Part::Abort(reason)) => Err(io::Error::other(reason)),
            part => part.map_err(|_| io::Error::other("the transfer was broken off")),
        }
    }

    fn is_in(&self, state: &State) -> bool {
        state.open.get(&self.attempt).is_some_and(|&(number, _)| number == self.number)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        let mut state = self.all.state();
        if self.is_in(&state) {
            state.open.remove(&self.attempt);
        }
    }
}

impl Write for Channel {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.to_send.len() == PIECE {
            self.flush()?;
            self.to_send.reserve_exact(PIECE);
        }
        let length = bytes.len().min(PIECE - self.to_send.len());
        self.to_send.extend_from_slice(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        while self.unread >= self.peer_window.min(self.all.window()) {
            let Part::Read(window) = self.receive()? else { return Err(out_of_turn()) };
            (self.unread, self.peer_window) = (self.unread - 1, window.max(1));
        }
        self.unread += 1;
        let piece = std::mem::take(&mut self.to_send);
        self.send(Part::Piece(piece.into()));
        Ok(())
    }
}

impl BufRead for Channel {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.to_read.as_ref().is_none_or(Bytes::is_empty) {
            if self.to_read.take().is_some() {
                self.send(Part::Read(self.all.window()));
            }
            let Part::Piece(bytes) = self.receive()? else { return Err(out_of_turn()) };
            self.to_read = Some(bytes);
        }
        Ok(self.to_read.as_deref().unwrap_or_default())
    }

    fn consume(&mut self, length: usize) {
        self.to_read.iter_mut().for_each(|bytes| bytes.advance(length));
    }
}

impl Read for Channel {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

fn out_of_turn() -> io::Error {
    io::Error::other("a part of the transfer came out of turn")
}
