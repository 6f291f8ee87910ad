//! Whether the commands are suspended, and for how long they have been.

use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Suspension {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    since: Option<Instant>,
    earlier: Duration,
}

impl Suspension {
    pub fn set(&self, is_suspended: bool) {
        let mut state = self.state();
        let elapsed = state.since.map_or(Duration::ZERO, |since| since.elapsed());
        *state = State { since: is_suspended.then(Instant::now), earlier: state.earlier + elapsed };
        self.changed.notify_all();
    }

    pub fn is_active(&self) -> bool {
        self.state().since.is_some()
    }

    pub fn wait_for_end(&self) {
        drop(self.changed.wait_while(self.state(), |state| state.since.is_some()));
    }

    /// All the time spent suspended so far.
    pub fn total(&self) -> Duration {
        let state = self.state();
        state.earlier + state.since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }
}
