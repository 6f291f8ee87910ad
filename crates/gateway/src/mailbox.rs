//! The events that wait for one web subscriber.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};

use axum::extract::ws::Utf8Bytes;
use tokio::sync::Notify;

/// An event is one line of JSON. All subscribers share one copy of it.
pub type Event = Utf8Bytes;

/// An estimate of the bytes of memory that an event needs in addition to its text.
const OVERHEAD: usize = 200;

#[derive(Default)]
pub struct Mailbox {
    contents: Mutex<Contents>,
    changed: Notify,
    /// Is apart from `changed`, so that a task that waits only for the end sleeps through events.
    closing: Notify,
}

#[derive(Default)]
struct Contents {
    events: VecDeque<Event>,
    weight: usize,
    is_closed: bool,
}

impl Mailbox {
    /// The approximate memory that the waiting events take, in bytes.
    pub fn weight(&self) -> usize {
        self.lock().weight
    }

    pub fn len(&self) -> usize {
        self.lock().events.len()
    }

    pub fn push(&self, event: Event) {
        let mut contents = self.lock();
        contents.weight += event.len() + OVERHEAD;
        contents.events.push_back(event);
        self.changed.notify_waiters();
    }

    pub fn close(&self) {
        *self.lock() = Contents { is_closed: true, ..Contents::default() };
        self.closing.notify_waiters();
        self.changed.notify_waiters();
    }

    pub fn pop(&self) -> Option<Event> {
        let mut contents = self.lock();
        contents.events.pop_front().inspect(|event| contents.weight -= event.len() + OVERHEAD)
    }

    /// Waits for the next event. Returns `None` once the mailbox is closed.
    pub async fn next(&self) -> Option<Event> {
        loop {
            // Register for notification before looking, so that no change is missed.
            let changed = self.changed.notified();
            match self.pop() {
                None if !self.lock().is_closed => changed.await,
                event => return event,
            }
        }
    }

    pub async fn closed(&self) {
        let closing = self.closing.notified();
        if !self.lock().is_closed {
            closing.await;
        }
    }

    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().expect("no holder panics")
    }
}
