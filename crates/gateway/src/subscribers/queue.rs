//! A queue has one web subscriber at a time, and keeps each message until it is known to be read.
//!
//! | what happens | where the unconfirmed messages go |
//! |---|---|
//! | a pong or a `Last-Event-ID` confirms them | nowhere: they are forgotten |
//! | an event stream is closed in an orderly way | to `received`, if they have reached the client |
//! | the subscriber leaves in any other way | back to the front of `waiting` |

use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::ws::Utf8Bytes;
use fanpipe_os::wake;
use fanpipe_protocol::Batch;
use tokio::sync::Notify;

use super::line::{Line, Size};
use super::{Event, EventId, Start};

/// The relay adds more messages while less than this is waiting.
const PREFETCH_BYTES: usize = 64 * 1024;

/// How much is kept of the messages that have been sent. It is more than a connection's buffers hold.
const KEPT_BYTES: usize = 16 << 20;

/// Where a message came from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Web,
    ZeroMq,
}

/// How a subscriber is connected.
#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    /// It confirms as it reads, so the queue waits for it when too much is unconfirmed.
    WebSocket,
    /// It confirms nothing while it is connected, so the queue forgets the oldest messages instead.
    EventStream,
}

#[derive(Default)]
pub struct WebQueue {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    waiting: Line<Entry>,
    /// What the subscriber has been sent.
    unconfirmed: Line<Entry>,
    /// What earlier event streams have read. It is sent again only to one of them that resumes,
    /// since a proxy or a library may have read further than the program behind it.
    received: Line<Entry>,
    /// The place of the last event that was sent.
    latest: EventId,
    /// The number of the current subscription.
    subscriber: Option<u64>,
    subscriptions: u64,
}

struct Entry {
    /// Its id is the one under which it was last sent.
    event: Event,
    /// The message itself, which is saved if the gateway stops.
    message: Batch,
    origin: Origin,
}

/// Dropping this unsubscribes the client, and leaves what it has not confirmed for the next one.
pub struct Subscription {
    queue: Arc<WebQueue>,
    number: u64,
    transport: Transport,
    pub start: Start,
}

impl WebQueue {
    pub fn has_subscriber(&self) -> bool {
        self.lock().subscriber.is_some()
    }

    /// A client that resumes may replace itself, because a dead connection can go unnoticed for
    /// many minutes.
    pub fn admits(&self, last_read: Option<EventId>) -> bool {
        let state = self.lock();
        state.subscriber.is_none() || last_read.is_some_and(|id| id.series == state.latest.series)
    }

    pub fn wants_more(&self) -> bool {
        let state = self.lock();
        state.subscriber.is_some() && state.waiting.weight() < PREFETCH_BYTES
    }

    pub fn waiting(&self) -> u64 {
        self.lock().waiting.len() as u64
    }

    pub fn push(&self, text: Utf8Bytes, message: Batch, origin: Origin) {
        let event = Event { id: EventId::default(), text };
        self.lock().waiting.push_back(Entry { event, message, origin });
        self.changed.notify_waiters();
    }

    pub fn subscribe(
        self: &Arc<Self>,
        transport: Transport,
        last_read: Option<EventId>,
    ) -> Subscription {
        let mut state = self.lock();
        state.hand_back();
        let resumed = last_read.filter(|&id| state.rewind(id));
        state.latest = resumed.unwrap_or_else(EventId::of_new_series);
        state.subscriptions += 1;
        state.subscriber = Some(state.subscriptions);
        self.changed.notify_waiters();
        wake();
        let start = Start { id: state.latest, has_gap: resumed != last_read };
        Subscription { queue: Arc::clone(self), number: state.subscriptions, transport, start }
    }

    /// Ends the subscription, and removes the messages that nobody is known to have read.
    pub fn take_unread(&self) -> Vec<(Origin, Batch)> {
        let mut state = self.lock();
        state.hand_back();
        let unread = std::iter::from_fn(|| state.waiting.pop_front());
        unread.map(|entry| (entry.origin, entry.message)).collect()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }
}

impl State {
    /// Ends the subscription, and puts what is unconfirmed back at the front.
    fn hand_back(&mut self) {
        self.subscriber = None;
        while let Some(entry) = self.unconfirmed.pop_back() {
            self.waiting.push_front(entry);
        }
    }

    /// Puts the messages that were sent after `last_read` first, and forgets those up to it.
    /// Returns false if it does not know that place, so that some may be missing.
    fn rewind(&mut self, last_read: EventId) -> bool {
        let mut kept = self.received.iter().chain(self.waiting.iter()).map(|entry| entry.event.id);
        let is_known = last_read != EventId::default()
            && (last_read == self.latest
                || kept.any(|id| id == last_read || id == last_read.next()));
        let is_missed = |entry: &Entry| entry.event.id.is_after(last_read);
        let (received, waiting) =
            (self.received.extract(is_missed), self.waiting.extract(is_missed));
        for mut entry in received.into_iter().chain(waiting).rev() {
            // The series goes on from `last_read`, so this id may be given to another message.
            entry.event.id = EventId::default();
            self.waiting.push_front(entry);
        }
        if is_known {
            self.waiting.extract(|entry| last_read.next().is_after(entry.event.id));
        }
        is_known
    }

    fn send_next(&mut self, transport: Transport) -> Option<Event> {
        match transport {
            Transport::WebSocket if self.unconfirmed.weight() >= KEPT_BYTES => return None,
            Transport::WebSocket => {}
            Transport::EventStream => self.unconfirmed.keep_latest(KEPT_BYTES),
        }
        let mut entry = self.waiting.pop_front()?;
        self.latest = self.latest.next();
        entry.event.id = self.latest;
        let event = entry.event.clone();
        self.unconfirmed.push_back(entry);
        if self.waiting.is_empty() {
            wake();
        }
        Some(event)
    }
}

impl Subscription {
    /// Waits for the next event. Returns `None` once the subscription has ended.
    pub async fn next(&self) -> Option<Event> {
        loop {
            // Register for notification before looking, so that no change is missed.
            let changed = self.queue.changed.notified();
            if let Some(event) = self.state()?.send_next(self.transport) {
                return Some(event);
            }
            changed.await;
        }
    }

    /// Waits until another subscription has taken its place.
    pub async fn replaced(&self) {
        loop {
            let changed = self.queue.changed.notified();
            if self.state().is_none() {
                return;
            }
            changed.await;
        }
    }

    /// Forgets the first `count` events of this subscription.
    pub fn confirm(&self, count: u64) {
        let Some(mut state) = self.state() else { return };
        let last_read = self.start.id.number + count;
        while state.unconfirmed.front().is_some_and(|entry| entry.event.id.number <= last_read) {
            state.unconfirmed.pop_front();
        }
        self.queue.changed.notify_waiters();
    }

    /// Ends the subscription of a client that has read all but the last `missed` bytes.
    pub fn close(&self, mut missed: usize) {
        let Some(mut state) = self.state() else { return };
        while missed > 0
            && let Some(entry) = state.unconfirmed.pop_back()
        {
            missed = missed.saturating_sub(entry.event.size());
            state.waiting.push_front(entry);
        }
        while let Some(entry) = state.unconfirmed.pop_front() {
            state.received.push_back(entry);
        }
        state.received.keep_latest(KEPT_BYTES);
        state.subscriber = None;
        wake();
    }

    /// The queue's state, unless this subscription has ended.
    fn state(&self) -> Option<MutexGuard<'_, State>> {
        Some(self.queue.lock()).filter(|state| state.subscriber == Some(self.number))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let Some(mut state) = self.state() {
            state.hand_back();
            wake();
        }
    }
}

impl Size for Entry {
    fn size(&self) -> usize {
        self.event.size() + self.message.bytes().len()
    }
}
