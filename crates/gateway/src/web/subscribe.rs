//! Joins a web client to a destination's events, over a WebSocket or as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use fanpipe_web::{Client, Limits, Message, Upgrade};
use futures_util::{Stream, StreamExt, stream};
use serde_json::json;

use crate::destination::{Destination, RequestError, Subscribers};
use crate::subscribers::queue::{self, Transport};
use crate::subscribers::{Event, EventId, Start, topic};

/// How long a dropped event stream may take to finish the event that it is writing.
const LAST_EVENT: Duration = Duration::from_secs(3);

const GAP: &str = "the Last-Event-ID is unknown or too old, so events may be missing here";

/// Subscribes over a WebSocket, and gives the client's own messages to `receive`.
pub fn web_socket(
    destination: &Destination,
    topic: &str,
    client: &Client,
    upgrade: Upgrade,
    mut receive: impl FnMut(Message) -> Option<String> + Send + 'static,
) -> Result<Response, RequestError> {
    let prefix = match destination.check_subscriber(topic, None) {
        // The WebSocket is still of use for publishing.
        Err(RequestError::CannotSubscribe) => {
            return Ok(upgrade.serve(stream::pending::<String>(), receive));
        }
        prefix => prefix?,
    };
    Ok(match &destination.subscribers {
        Subscribers::Topic(topic) => {
            let events = topic_events(topic.subscribe(prefix, None), client, Duration::ZERO);
            // The end of the events would close it as if all were well, but they end only for a
            // subscriber that is dropped.
            upgrade.serve(events.map(|event| event.text).chain(stream::pending()), receive)
        }
        Subscribers::Queue(queue) => {
            let subscription = Arc::new(queue.subscribe(Transport::WebSocket, None));
            let (events, end) = stream::abortable(queue_events(Arc::clone(&subscription)));
            // A browser that closes a WebSocket discards the messages that its script has yet to
            // see, although it has answered their pings. So a client can ask the gateway to close.
            let receive = move |message| match message {
                Message::Text(text) if text.is_empty() => {
                    end.abort();
                    None
                }
                message => receive(message),
            };
            let upgrade = upgrade.confirming(move |count| subscription.confirm(count));
            upgrade.serve(events.map(|event| event.text), receive)
        }
    })
}

/// Subscribes with server-sent events. A client that resumes gives the event that it read last.
pub fn event_stream(
    destination: &Destination,
    topic: &str,
    client: &Client,
    last_read: Option<EventId>,
    limits: Limits,
) -> Result<Response, RequestError> {
    let prefix = destination.check_subscriber(topic, last_read)?;
    Ok(match &destination.subscribers {
        Subscribers::Topic(topic) => {
            let subscription = topic.subscribe(prefix, last_read);
            respond(subscription.start, topic_events(subscription, client, LAST_EVENT), limits)
        }
        Subscribers::Queue(queue) => {
            let subscription = Arc::new(queue.subscribe(Transport::EventStream, last_read));
            let (watched, closed) = (Arc::clone(&subscription), Arc::clone(&subscription));
            client.disconnect_when(async move { watched.replaced().await });
            client.on_orderly_close(move |missed| closed.close(missed));
            respond(subscription.start, queue_events(subscription), limits)
        }
    })
}

/// Answers `HEAD`. Even a brief subscription would make a queue fetch messages from its senders.
pub fn headers_only(limits: Limits) -> Response {
    respond(Start::default(), stream::empty(), limits)
}

/// If the subscriber is dropped for being slow, its client is disconnected after `grace`.
fn topic_events(
    subscription: topic::Subscription,
    client: &Client,
    grace: Duration,
) -> impl Stream<Item = Event> + use<> {
    let mailbox = Arc::clone(&subscription.mailbox);
    client.disconnect_when(async move {
        mailbox.closed().await;
        tokio::time::sleep(grace).await;
    });
    stream::unfold(subscription, async |subscription| {
        Some((subscription.mailbox.next().await?, subscription))
    })
}

fn queue_events(subscription: Arc<queue::Subscription>) -> impl Stream<Item = Event> {
    stream::unfold(subscription, async |subscription| {
        Some((subscription.next().await?, subscription))
    })
}

fn respond(
    start: Start,
    events: impl Stream<Item = Event> + Send + 'static,
    limits: Limits,
) -> Response {
    // Some clients show nothing, not even the headers, before the first bytes. The id lets a client
    // resume although it has had no event yet.
    let mut first = sse::Event::default().comment("subscribed").id(start.id.to_string());
    if start.has_gap {
        first = first.event("gap").data(json!({"error": GAP}).to_string());
    }
    let events = events
        .map(|Event { id, text }| sse::Event::default().id(id.to_string()).data(text.as_str()));
    let events = stream::iter([first]).chain(events).map(Ok::<_, Infallible>);
    let body = Sse::new(events).keep_alive(KeepAlive::new().interval(limits.keep_alive()));
    // nginx would otherwise hold events back until its buffer is full.
    ([("x-accel-buffering", "no")], body).into_response()
}
