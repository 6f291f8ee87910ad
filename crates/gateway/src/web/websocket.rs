//! Serves a WebSocket, on which a client can both subscribe and publish.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::response::Response;
use futures_util::{SinkExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at, timeout};

use super::error::websocket_error;
use crate::destination::{Destination, RequestError, Subscription};
use crate::factory::{Body, Properties};

/// With the default of 128 KiB per connection, these buffers would be most of the gateway's memory.
const READ_BUFFER: usize = 4096;

/// Upgrades the connection. `subscription` is `None` if the destination has no `subscribe-uri`.
pub fn accept(
    upgrade: WebSocketUpgrade,
    destination: Arc<Destination>,
    subscription: Option<Subscription>,
    properties: Properties,
    max_size: usize,
    keep_alive: Duration,
) -> Response {
    let upgrade =
        upgrade.read_buffer_size(READ_BUFFER).max_message_size(max_size).max_frame_size(max_size);
    upgrade.on_upgrade(async move |socket| {
        let publish = |body: Result<Body, RequestError>| destination.publish(&properties, body?);
        let dropped = async {
            match &subscription {
                Some(subscription) => subscription.mailbox.closed().await,
                None => pending().await,
            }
        };
        // A subscriber is dropped for being slow, so we must not wait for its last write to finish.
        tokio::select! {
            _ = serve(socket, subscription.as_ref(), keep_alive, publish) => {}
            () = dropped => {}
        }
    })
}

/// Reads and writes concurrently. Otherwise a client that publishes but never reads would get
/// stuck.
async fn serve(
    socket: WebSocket,
    subscription: Option<&Subscription>,
    keep_alive: Duration,
    publish: impl Fn(Result<Body, RequestError>) -> Result<(), RequestError>,
) -> Result<(), axum::Error> {
    let (mut writer, mut reader) = socket.split();
    let (error_sender, mut errors) = mpsc::channel(16);
    let read = async {
        loop {
            let body = match reader.next().await.transpose()? {
                Some(Message::Text(text)) => {
                    Body::from_json(text.as_bytes()).map_err(RequestError::from)
                }
                Some(Message::Binary(bytes)) => Ok(Body::Bytes(bytes)),
                Some(Message::Ping(_) | Message::Pong(_)) => continue,
                Some(Message::Close(_)) | None => return Ok(()),
            };
            if let Err(error) = publish(body) {
                let _ = error_sender.send(websocket_error(&error)).await;
            }
        }
    };
    let write = async {
        let mut pings = interval_at(Instant::now() + keep_alive, keep_alive);
        loop {
            let message = tokio::select! {
                Some(event) = async { subscription?.next().await } => Message::Text(event),
                Some(text) = errors.recv() => Message::text(text),
                _ = pings.tick() => Message::Ping(Default::default()),
            };
            writer.send(message).await?;
        }
    };
    let ended: Result<(), axum::Error> =
        tokio::select! { ended = read => ended, ended = write => ended };
    let close = async {
        match ended {
            Ok(()) => writer.close().await,
            Err(error) => writer.send(close_message(&error)).await,
        }
    };
    timeout(keep_alive, close).await.unwrap_or(Ok(()))
}

fn close_message(error: &axum::Error) -> Message {
    // The WebSocket protocol limits the reason to 123 bytes.
    let reason: String = error.to_string().chars().filter(char::is_ascii).take(123).collect();
    Message::Close(Some(CloseFrame { code: close_code::POLICY, reason: reason.into() }))
}
