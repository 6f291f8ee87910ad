//! A WebSocket, which subscribes and publishes.

use std::future::pending;
use std::sync::Arc;

use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::response::Response;
use tokio::time::{Instant, interval_at};

use super::routes::{KEEP_ALIVE, error_text, json_body, status_of};
use crate::destination::{Destination, Refusal, Subscription};
use crate::factory::{Body, Properties};

/// The usual 128 KiB each would be most of the gateway's memory.
const READ_BUFFER: usize = 4096;

/// A destination without a `subscribe-uri` has no `subscription`.
pub fn accept(
    upgrade: WebSocketUpgrade,
    destination: Arc<Destination>,
    subscription: Option<Subscription>,
    properties: Properties,
    max_size: usize,
) -> Response {
    let upgrade =
        upgrade.read_buffer_size(READ_BUFFER).max_message_size(max_size).max_frame_size(max_size);
    upgrade.on_upgrade(async move |socket| {
        let publish = |body: Result<Body, Refusal>| destination.publish(&properties, body?);
        let dropped = async {
            match &subscription {
                Some(subscription) => subscription.mailbox.closed().await,
                None => pending().await,
            }
        };
        // A subscriber is dropped for being slow, so its last write may never end.
        tokio::select! {
            _ = converse(socket, subscription.as_ref(), publish) => {}
            () = dropped => {}
        }
    })
}

async fn converse(
    mut socket: WebSocket,
    subscription: Option<&Subscription>,
    publish: impl Fn(Result<Body, Refusal>) -> Result<(), Refusal>,
) -> Result<(), axum::Error> {
    let mut pings = interval_at(Instant::now() + KEEP_ALIVE, KEEP_ALIVE);
    loop {
        let answer = tokio::select! {
            Some(event) = async { subscription?.next().await } => Message::Text(event),
            _ = pings.tick() => Message::Ping(Default::default()),
            said = socket.recv() => {
                let body = match said {
                    Some(Ok(Message::Text(text))) => json_body(text.as_bytes()),
                    Some(Ok(Message::Binary(bytes))) => Ok(Body::Bytes(bytes)),
                    // The library answers a ping, and a farewell.
                    Some(Ok(_)) => continue,
                    Some(Err(error)) => return socket.send(farewell(&error)).await,
                    None => return Ok(()),
                };
                let Err(refusal) = publish(body) else { continue };
                Message::text(error_text(status_of(&refusal), &refusal.to_string()))
            }
        };
        socket.send(answer).await?;
    }
}

fn farewell(error: &axum::Error) -> Message {
    // A reason has at most 123 bytes.
    let reason: String = error.to_string().chars().filter(char::is_ascii).take(123).collect();
    Message::Close(Some(CloseFrame { code: close_code::POLICY, reason: reason.into() }))
}
