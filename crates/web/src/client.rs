//! What the server knows about one connection: what it waits for, and until when.

use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, watch};

use crate::limits::Limits;

/// Each byte received gives its client this much more time, so a message must arrive at about
/// 1 KB a second.
const TIME_PER_BYTE: Duration = Duration::from_millis(1);

/// The connection on which a request came. A handler gets it as `Extension<Client>`.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    local_ip: IpAddr,
    limits: Limits,
    state: Mutex<State>,
    is_disconnected: watch::Sender<bool>,
    is_stopping: watch::Receiver<bool>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    /// The server waits for a request, or for the rest of one.
    Request,
    /// The server sends a response that has no known end, and expects nothing from the client.
    Stream,
    WebSocket,
}

/// A large message needs a turn, of which there are only so many. That bounds their memory.
pub(crate) enum Turn {
    NotNeeded,
    Awaited,
    Held { since: Instant, _permit: OwnedSemaphorePermit },
}

pub(crate) struct State {
    pub phase: Phase,
    /// When the client must have shown its next sign of life.
    pub deadline: Instant,
    /// How many bytes of the current request or message have arrived.
    pub received: usize,
    pub turn: Turn,
    /// How many bytes of a stream are in hyper's buffer.
    pub unflushed: usize,
    /// The argument of [`Client::on_orderly_close`], while such a close is still possible.
    pub on_orderly_close: Option<Box<dyn FnOnce(usize) + Send>>,
}

impl Client {
    /// Calls `report` if the client of a response that has no end closes its connection in an
    /// orderly way, which shows that it has read all that reached it: a socket that is closed with
    /// unread input sends a reset. After any other end, `report` is only dropped.
    ///
    /// Its argument is the most bytes at the end of the response that did not reach the client.
    pub fn on_orderly_close(&self, report: impl FnOnce(usize) + Send + 'static) {
        self.state().on_orderly_close = Some(Box::new(report));
    }

    /// Closes the connection when `event` happens, even in the middle of a write.
    pub fn disconnect_when(&self, event: impl Future<Output = ()> + Send + 'static) {
        let client = self.clone();
        tokio::spawn(async move {
            client.while_connected(event).await;
            client.disconnect();
        });
    }

    pub(crate) fn new(
        local_ip: IpAddr,
        limits: Limits,
        is_stopping: watch::Receiver<bool>,
    ) -> Self {
        let state = Mutex::new(State {
            phase: Phase::Request,
            deadline: Instant::now() + limits.timeout,
            received: 0,
            turn: Turn::NotNeeded,
            unflushed: 0,
            on_orderly_close: None,
        });
        let is_disconnected = watch::Sender::new(false);
        Self(Arc::new(Shared { local_ip, limits, state, is_disconnected, is_stopping }))
    }

    pub(crate) fn local_ip(&self) -> IpAddr {
        self.0.local_ip
    }

    pub(crate) fn limits(&self) -> Limits {
        self.0.limits
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes that a request or message is complete, and what comes next.
    pub(crate) fn begin(&self, phase: Phase) {
        self.renew();
        let mut state = self.state();
        (state.phase, state.received, state.turn) = (phase, 0, Turn::NotNeeded);
    }

    /// Gives the client the whole timeout again.
    pub(crate) fn renew(&self) {
        self.state().deadline = Instant::now() + self.0.limits.timeout;
    }

    pub(crate) fn note_received(&self, bytes: usize) {
        let mut state = self.state();
        let earned = TIME_PER_BYTE * u32::try_from(bytes).unwrap_or(u32::MAX);
        state.received += bytes;
        state.deadline = (state.deadline + earned).min(Instant::now() + self.0.limits.timeout);
    }

    /// A stream never counts as stalled, because a slow reader's TCP window can stay shut for
    /// minutes. Its handler must bound what waits for it.
    pub(crate) fn has_stalled(&self, now: Instant) -> bool {
        let state = self.state();
        let is_expected = state.phase != Phase::Stream && !matches!(state.turn, Turn::Awaited);
        is_expected && now >= state.deadline
    }

    /// Notes the end of the client's input, at which it had `unacknowledged` bytes yet to receive.
    pub(crate) fn note_closed(&self, unacknowledged: usize) {
        let mut state = self.state();
        let (report, missed) = (state.on_orderly_close.take(), state.unflushed + unacknowledged);
        drop(state);
        if let Some(report) = report {
            report(missed);
        }
    }

    /// The system reports a reset only once, and after that it looks like an orderly close. A
    /// broken pipe is no such error, because it is the result of writing after an orderly close.
    pub(crate) fn note_error(&self, error: &io::Error) {
        if error.kind() != io::ErrorKind::BrokenPipe {
            self.state().on_orderly_close = None;
        }
    }

    pub(crate) fn disconnect(&self) {
        self.0.is_disconnected.send_replace(true);
    }

    /// Runs `work`, but abandons it if the client is disconnected first.
    pub(crate) async fn while_connected(&self, work: impl Future) {
        let mut is_disconnected = self.0.is_disconnected.subscribe();
        tokio::select! {
            biased;
            _ = is_disconnected.wait_for(|&is| is) => {}
            _ = work => {}
        }
    }

    /// Waits until the server begins to shut down.
    pub(crate) async fn server_stops(&self) {
        let _ = self.0.is_stopping.clone().wait_for(|&is| is).await;
    }
}
