//! A WebSocket, which subscribes and publishes.

use std::future::pending;
use std::sync::Arc;

use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::response::Response;
use futures_util::{SinkExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at, timeout};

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

/// Reading and writing do not wait for each other, or a client that only publishes would get stuck.
async fn converse(
    socket: WebSocket,
    subscription: Option<&Subscription>,
    publish: impl Fn(Result<Body, Refusal>) -> Result<(), Refusal>,
) -> Result<(), axum::Error> {
    let (mut writer, mut reader) = socket.split();
    let (answer, mut answers) = mpsc::channel(16);
    let read = async {
        loop {
            let body = match reader.next().await.transpose()? {
                Some(Message::Text(text)) => json_body(text.as_bytes()),
                Some(Message::Binary(bytes)) => Ok(Body::Bytes(bytes)),
                Some(Message::Ping(_) | Message::Pong(_)) => continue,
                Some(Message::Close(_)) | None => return Ok(()),
            };
            if let Err(refusal) = publish(body) {
                let _ = answer.send(error_text(status_of(&refusal), &refusal.to_string())).await;
            }
        }
    };
    let write = async {
        let mut pings = interval_at(Instant::now() + KEEP_ALIVE, KEEP_ALIVE);
        loop {
            let message = tokio::select! {
                Some(event) = async { subscription?.next().await } => Message::Text(event),
                Some(text) = answers.recv() => Message::text(text),
                _ = pings.tick() => Message::Ping(Default::default()),
            };
            writer.send(message).await?;
        }
    };
    let ended: Result<(), axum::Error> =
        tokio::select! { ended = read => ended, ended = write => ended };
    let last_words = async {
        match ended {
            Ok(()) => writer.close().await,
            Err(error) => writer.send(farewell(&error)).await,
        }
    };
    timeout(KEEP_ALIVE, last_words).await.unwrap_or(Ok(()))
}

fn farewell(error: &axum::Error) -> Message {
    // A reason has at most 123 bytes.
    let reason: String = error.to_string().chars().filter(char::is_ascii).take(123).collect();
    Message::Close(Some(CloseFrame { code: close_code::POLICY, reason: reason.into() }))
}
