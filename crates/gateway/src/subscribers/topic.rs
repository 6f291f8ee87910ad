//! A topic gives each event to every subscriber that wants it, and waits for none of them.

use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::ws::Utf8Bytes;

use super::line::{Line, Size};
use super::mailbox::Mailbox;
use super::{Event, EventId, Start};

const MAX_SUBSCRIBERS: usize = 1000;

/// A subscriber that is this far behind is dropped.
const MAX_LAG_BYTES: usize = 16 << 20;

/// How much of the latest events is kept for clients that resume.
const HISTORY_BYTES: usize = 4 << 20;

pub struct Topic(Mutex<State>);

struct State {
    subscribers: Vec<Subscriber>,
    history: Line<Past>,
    latest: EventId,
}

struct Subscriber {
    prefix: Vec<u8>,
    mailbox: Arc<Mailbox>,
}

struct Past {
    /// The message's first frame, by which subscribers choose.
    topic: Vec<u8>,
    event: Event,
}

/// Dropping this unsubscribes the client.
pub struct Subscription {
    topic: Arc<Topic>,
    pub mailbox: Arc<Mailbox>,
    pub start: Start,
}

impl Topic {
    pub fn new() -> Self {
        let latest = EventId::of_new_series();
        Self(Mutex::new(State { subscribers: Vec::new(), history: Line::default(), latest }))
    }

    pub fn is_full(&self) -> bool {
        self.lock().subscribers.len() >= MAX_SUBSCRIBERS
    }

    pub fn has_unsent(&self) -> bool {
        self.lock().subscribers.iter().any(|subscriber| subscriber.mailbox.weight() > 0)
    }

    /// A client that resumes first gets the events after `last_read`. If that place is not in the
    /// history, it gets all of the history.
    pub fn subscribe(
        self: &Arc<Self>,
        prefix: Vec<u8>,
        last_read: Option<EventId>,
    ) -> Subscription {
        let State { subscribers, history, latest } = &mut *self.lock();
        let earliest = history.front().map_or(*latest, |past| past.event.id.previous());
        let wanted = last_read.unwrap_or(*latest);
        let has_gap = wanted.series != latest.series
            || !(earliest.number..=latest.number).contains(&wanted.number);
        let start = Start { id: if has_gap { earliest } else { wanted }, has_gap };

        let mailbox = Arc::new(Mailbox::default());
        let missed = history.range((start.id.number - earliest.number) as usize..);
        for past in missed.filter(|past| past.topic.starts_with(&prefix)) {
            mailbox.push(past.event.clone());
        }
        subscribers.push(Subscriber { prefix, mailbox: Arc::clone(&mailbox) });
        Subscription { topic: Arc::clone(self), mailbox, start }
    }

    /// Returns how many subscribers it has dropped for being too far behind.
    pub fn push(&self, topic: &[u8], text: Utf8Bytes) -> usize {
        let State { subscribers, history, latest } = &mut *self.lock();
        *latest = latest.next();
        let event = Event { id: *latest, text };
        let slow = subscribers.extract_if(.., |each| each.mailbox.weight() >= MAX_LAG_BYTES);
        let dropped = slow.inspect(|subscriber| subscriber.mailbox.close()).count();
        for subscriber in subscribers.iter().filter(|each| topic.starts_with(&each.prefix)) {
            subscriber.mailbox.push(event.clone());
        }
        history.push_back(Past { topic: topic.into(), event });
        history.keep_latest(HISTORY_BYTES);
        dropped
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no holder panics")
    }
}

impl Size for Past {
    fn size(&self) -> usize {
        self.topic.len() + self.event.size()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.topic.lock().subscribers.retain(|other| !Arc::ptr_eq(&other.mailbox, &self.mailbox));
    }
}
