//! What the server knows about one connection: what it waits for, and until when.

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
    /// Since when the client has had no room for what we write.
    pub blocked_since: Option<Instant>,
    pub may_read_slowly: bool,
}

impl Client {
    /// Waits for this client however slowly it reads.
    ///
    /// A slow reader's TCP window can stay shut for minutes, so a streamed response then has no
    /// timeout at all. A WebSocket gets a ping after each message, and must still answer those.
    pub fn allow_slow_reading(&self) {
        self.state().may_read_slowly = true;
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
            blocked_since: None,
            may_read_slowly: false,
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

    pub(crate) fn has_stalled(&self, now: Instant) -> bool {
        let state = self.state();
        let is_expected = state.phase != Phase::Stream && !matches!(state.turn, Turn::Awaited);
        let is_blocked = state.blocked_since.is_some_and(|at| now >= at + self.0.limits.timeout);
        (is_expected && now >= state.deadline) || (is_blocked && !state.may_read_slowly)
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
