//! Looks up host names in the background.
//!
//! Given a name, libzmq would look it up at every attempt to connect, on its only I/O thread. A
//! resolver that hangs would then stop every socket of the process.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use fanpipe_os::wake;

use crate::address::socket_addresses;

/// The pause between two lookups of one name.
const INTERVAL: Duration = Duration::from_millis(500);

/// Every name that has been dialled. A socket that is opened again, as the gateway's are, starts
/// from the known addresses and waits for no lookup.
static NAMES: LazyLock<Mutex<HashMap<String, Arc<Name>>>> = LazyLock::new(Mutex::default);

/// A host name, and what is known of its addresses.
pub struct Name {
    host: String,
    state: Mutex<State>,
    answered: Condvar,
}

struct State {
    /// The latest addresses. A failure is kept only while no lookup has succeeded.
    answer: Option<Result<Vec<SocketAddr>, String>>,
    /// When the next lookup may start. It is `None` while one is running.
    next_lookup: Option<Instant>,
}

impl Name {
    pub fn get(host: &str, now: Instant) -> Arc<Self> {
        let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
        let name = names.entry(host.into()).or_insert_with(|| {
            let state = Mutex::new(State { answer: None, next_lookup: Some(now) });
            Arc::new(Self { host: host.into(), state, answered: Condvar::new() })
        });
        name.refresh(now);
        name.clone()
    }

    /// Starts a lookup if one is due. Its answer wakes the main thread.
    pub fn refresh(self: &Arc<Self>, now: Instant) {
        if self.state().next_lookup.take_if(|due| now >= *due).is_none() {
            return;
        }
        let name = self.clone();
        let look_up = move || name.record(socket_addresses(&name.host));
        if let Err(error) = std::thread::Builder::new().name("lookup".into()).spawn(look_up) {
            self.record(Err(anyhow!("cannot start a thread to look up {}: {error}", self.host)));
        }
    }

    /// The latest addresses, IPv4 first and with port 0. It is `None` until the first lookup ends.
    pub fn answer(&self) -> Option<Result<Vec<SocketAddr>, String>> {
        self.state().answer.clone()
    }

    /// Blocks until the first lookup has ended, or `deadline` has come.
    pub fn await_answer(&self, deadline: Instant) {
        let left = deadline.saturating_duration_since(Instant::now());
        drop(self.answered.wait_timeout_while(self.state(), left, |state| state.answer.is_none()));
    }

    fn record(&self, found: anyhow::Result<Vec<SocketAddr>>) {
        let mut state = self.state();
        if found.is_ok() || !matches!(state.answer, Some(Ok(_))) {
            state.answer = Some(found.map_err(|error| error.to_string()));
        }
        state.next_lookup = Some(Instant::now() + INTERVAL);
        self.answered.notify_all();
        wake();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
