//! The state that the web server and the relay share for a destination: its outbox of published
//! messages, and its subscribers.

use std::sync::{Arc, Mutex, MutexGuard};

use fanpipe_core::Settings;
use fanpipe_os::{signals, wake};
use fanpipe_protocol::{Batch, BatchBuilder, JobId, Jobs, Load, Queue, Room};

use crate::config::{Config, Kind};
use crate::factory::{Body, Properties};
use crate::subscribers::EventId;
use crate::subscribers::queue::{Origin, WebQueue};
use crate::subscribers::topic::Topic;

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
    pub subscribers: Subscribers,
}

pub enum Subscribers {
    Topic(Arc<Topic>),
    Queue(Arc<WebQueue>),
}

impl Destination {
    pub fn new(config: Config, settings: &Settings) -> Self {
        let subscribers = match config.kind {
            Kind::Topic => Subscribers::Topic(Arc::new(Topic::new())),
            Kind::Queue => Subscribers::Queue(Arc::default()),
        };
        Self {
            mark: settings.mark(config.kind.mode()),
            config,
            outbox: Mutex::default(),
            subscribers,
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

    /// Returns the prefix that `topic` selects, if a client could subscribe to it now. Only the web
    /// thread subscribes, so nobody else can come between this check and the subscription.
    pub fn check_subscriber(
        &self,
        topic: &str,
        last_read: Option<EventId>,
    ) -> Result<Vec<u8>, RequestError> {
        let prefix = self.config.factory.prefix(topic).map_err(RequestError::BadRequest)?;
        match &self.subscribers {
            _ if !self.config.can_subscribe => Err(RequestError::CannotSubscribe),
            Subscribers::Queue(_) if !prefix.is_empty() => Err(RequestError::BadRequest(
                "a queue cannot filter by topic; leave out the topic".into(),
            )),
            Subscribers::Queue(queue) if !queue.admits(last_read) => {
                Err(RequestError::AlreadySubscribed)
            }
            Subscribers::Topic(topic) if topic.is_full() => {
                Err(RequestError::Busy("this destination has too many subscribers"))
            }
            Subscribers::Queue(_) | Subscribers::Topic(_) => Ok(prefix),
        }
    }

    pub fn outbox(&self) -> MutexGuard<'_, Queue> {
        self.outbox.lock().expect("no holder panics")
    }

    pub fn queue(&self) -> Option<&WebQueue> {
        match &self.subscribers {
            Subscribers::Topic(_) => None,
            Subscribers::Queue(queue) => Some(queue),
        }
    }

    /// Whether `deliver` may be called. A topic never waits for its subscribers.
    pub fn wants_more(&self) -> bool {
        self.queue().is_none_or(WebQueue::wants_more)
    }

    /// Gives the messages to the web subscribers.
    pub fn deliver(&self, mut batch: Batch, origin: Origin) {
        let Config { id, factory, serializer, .. } = &self.config;
        while !batch.is_empty() {
            let message = batch.take_front(Room::UNLIMITED.at_most(1));
            let text = factory.parse(message.first(), *serializer).into();
            match &self.subscribers {
                Subscribers::Queue(queue) => queue.push(text, message, origin),
                Subscribers::Topic(topic) => {
                    let first_frame = message.first().frames().next().unwrap_or_default();
                    for _ in 0..topic.push(first_frame, text) {
                        log::warn!("dropped a subscriber of {id} that had fallen too far behind");
                    }
                }
            }
        }
    }
}
