//! The state that the web server and the relay share for a destination: its outbox of published
//! messages, and its subscribers.

use std::sync::{Arc, Mutex, MutexGuard};

use fanpipe_core::Settings;
use fanpipe_os::{signals, wake};
use fanpipe_protocol::{Batch, BatchBuilder, JobId, Jobs, Load, Queue, Room};

use crate::config::{Config, Kind};
use crate::factory::{Body, Properties};
use crate::mailbox::{Event, Mailbox};

const MAX_SUBSCRIBERS: usize = 1000;

/// A topic's subscriber that is this far behind is dropped.
const MAX_LAG_BYTES: usize = 16 << 20;

/// A queue's subscriber gets more messages while its mailbox holds less than this.
const QUEUE_PREFETCH_BYTES: usize = 64 * 1024;

/// The reason why a web client's request is refused.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("{0}")]
    BadRequest(String),
    #[error(
        "there is no such destination; GET /destinations lists them, and each is at /destinations/ID"
    )]
    NotFound,
    #[error("this destination has no publish-uri")]
    CannotPublish,
    #[error("this destination has no subscribe-uri")]
    CannotSubscribe,
    #[error("a queue allows only one web subscriber, and this queue already has one")]
    AlreadySubscribed,
    #[error("the body is over the gateway's --max-size")]
    TooLarge,
    #[error("{0}; try again later")]
    Busy(&'static str),
}

pub struct Destination {
    pub config: Config,
    mark: Load,
    outbox: Mutex<Queue>,
    subscribers: Mutex<Vec<Subscriber>>,
    /// A queue has one mailbox, so that messages left unread by one subscriber go to the next.
    queue_mailbox: Arc<Mailbox>,
}

struct Subscriber {
    prefix: Vec<u8>,
    mailbox: Arc<Mailbox>,
}

/// A web client's subscription. Dropping it unsubscribes the client.
pub struct Subscription {
    destination: Arc<Destination>,
    pub mailbox: Arc<Mailbox>,
}

impl Destination {
    pub fn new(config: Config, settings: &Settings) -> Self {
        Self {
            mark: settings.mark(config.kind.mode()),
            config,
            outbox: Mutex::default(),
            subscribers: Mutex::default(),
            queue_mailbox: Arc::default(),
        }
    }

    pub fn publish(&self, properties: &Properties, body: Body) -> Result<(), RequestError> {
        let Config { publish, factory, serializer, .. } = &self.config;
        publish.as_ref().ok_or(RequestError::CannotPublish)?;
        let frames = factory.create(properties, body, *serializer);
        let mut batch = BatchBuilder::default();
        batch.push(frames.map_err(|error| RequestError::BadRequest(error.to_string()))?);

        let mut outbox = self.outbox();
        if signals::received() > 0 {
            return Err(RequestError::Busy("the gateway is stopping"));
        }
        if !Room::under(self.mark, outbox.load()).admits(batch.load()) {
            return Err(RequestError::Busy("the queue is full"));
        }
        outbox.push(Jobs::new(batch.finish(), JobId::default()));
        wake();
        Ok(())
    }

    /// Returns the prefix that `topic` selects, if a client could subscribe to it now.
    pub fn check_subscriber(&self, topic: &str) -> Result<Vec<u8>, RequestError> {
        let prefix = self.config.factory.prefix(topic).map_err(RequestError::BadRequest)?;
        match self.config.kind {
            _ if !self.config.can_subscribe => Err(RequestError::CannotSubscribe),
            Kind::Queue if !prefix.is_empty() => Err(RequestError::BadRequest(
                "a queue cannot filter by topic; leave out the topic".into(),
            )),
            Kind::Queue if self.has_subscribers() => Err(RequestError::AlreadySubscribed),
            Kind::Topic if self.subscribers().len() >= MAX_SUBSCRIBERS => {
                Err(RequestError::Busy("this destination has too many subscribers"))
            }
            Kind::Queue | Kind::Topic => Ok(prefix),
        }
    }

    /// Only the web thread subscribes, so nobody else can come between the check and its effect.
    pub fn subscribe(self: &Arc<Self>, topic: &str) -> Result<Subscription, RequestError> {
        let prefix = self.check_subscriber(topic)?;
        let mailbox = match self.config.kind {
            Kind::Queue => Arc::clone(&self.queue_mailbox),
            Kind::Topic => Arc::default(),
        };
        self.subscribers().push(Subscriber { prefix, mailbox: Arc::clone(&mailbox) });
        wake();
        Ok(Subscription { destination: Arc::clone(self), mailbox })
    }

    pub fn outbox(&self) -> MutexGuard<'_, Queue> {
        self.outbox.lock().expect("no holder panics")
    }

    pub fn has_subscribers(&self) -> bool {
        !self.subscribers().is_empty()
    }

    /// Whether `deliver` may be called. A topic never waits for its subscribers.
    pub fn wants_more(&self) -> bool {
        self.config.kind == Kind::Topic
            || (self.has_subscribers() && self.queue_mailbox.weight() < QUEUE_PREFETCH_BYTES)
    }

    /// How many messages a queue holds that nobody has taken.
    pub fn undelivered(&self) -> u64 {
        self.outbox().load().messages + self.queue_mailbox.len() as u64
    }

    pub fn has_unread(&self) -> bool {
        self.subscribers().iter().any(|subscriber| subscriber.mailbox.len() > 0)
    }

    pub fn deliver(&self, batch: &Batch) {
        let Config { id, kind, factory, serializer, .. } = &self.config;
        for message in batch.iter() {
            let event = std::cell::LazyCell::new(|| {
                Event::from(factory.parse(message, *serializer).to_string())
            });
            if *kind == Kind::Queue {
                self.queue_mailbox.push(event.clone());
                continue;
            }
            let topic = message.frames().next().unwrap_or_default();
            self.subscribers().retain(|Subscriber { prefix, mailbox }| {
                let keeps_up = mailbox.weight() < MAX_LAG_BYTES;
                if !keeps_up {
                    log::warn!("dropped a subscriber of {id} that had fallen too far behind");
                    mailbox.close();
                } else if topic.starts_with(prefix) {
                    mailbox.push(event.clone());
                }
                keeps_up
            });
        }
    }

    fn subscribers(&self) -> MutexGuard<'_, Vec<Subscriber>> {
        self.subscribers.lock().expect("no holder panics")
    }
}

impl Subscription {
    /// Waits for the next event. Returns `None` once the subscriber has been dropped for being
    /// slow.
    pub async fn next(&self) -> Option<Event> {
        let event = self.mailbox.next().await;
        if self.destination.config.kind == Kind::Queue && self.mailbox.len() == 0 {
            wake();
        }
        event
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.destination.subscribers().retain(|other| !Arc::ptr_eq(&other.mailbox, &self.mailbox));
        wake();
    }
}
