//! The events that wait for one subscriber of a topic.

use std::sync::{Mutex, MutexGuard};

use tokio::sync::Notify;

use super::Event;
use super::line::{Line, Size};

#[derive(Default)]
pub struct Mailbox {
    contents: Mutex<Contents>,
    changed: Notify,
    /// Is apart from `changed`, so that a task that waits only for the end sleeps through events.
    closing: Notify,
}

#[derive(Default)]
struct Contents {
    events: Line<Event>,
    is_closed: bool,
}

impl Size for Event {
    fn size(&self) -> usize {
        self.text.len()
    }
}

impl Mailbox {
    /// The approximate memory that the waiting events take, in bytes.
    pub fn weight(&self) -> usize {
        self.lock().events.weight()
    }

    pub fn push(&self, event: Event) {
        self.lock().events.push_back(event);
        self.changed.notify_waiters();
    }

    pub fn close(&self) {
        *self.lock() = Contents { is_closed: true, ..Contents::default() };
        self.closing.notify_waiters();
        self.changed.notify_waiters();
    }

    /// Waits for the next event. Returns `None` once the mailbox is closed.
    pub async fn next(&self) -> Option<Event> {
        loop {
            // Register for notification before looking, so that no change is missed.
            let changed = self.changed.notified();
            let event = self.lock().events.pop_front();
            match event {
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
