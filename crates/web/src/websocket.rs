//! WebSockets: the upgrade, pings and close codes, so that a tool only sends and receives messages.

use std::error::Error;
use std::pin::pin;

use axum::body::Bytes;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{
    CloseFrame, Message as Frame, Utf8Bytes, WebSocket, WebSocketUpgrade, close_code,
};
use axum::extract::{FromRequestParts, OptionalFromRequestParts};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, Stream, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use crate::client::{Client, Phase};
use crate::pings::Pings;
use crate::responses::error_response;

/// With the default of 128 KiB per connection, these buffers would be most of the server's memory.
const READ_BUFFER: usize = 4096;

/// The bytes of a client's ping or pong, apart from its payload.
const CONTROL_HEADER: usize = 6;

const WAITING_REPLIES: usize = 16;

/// A message from a client.
pub enum Message {
    Text(Utf8Bytes),
    Binary(Bytes),
}

enum Ending {
    /// The client has closed the WebSocket, or broken it.
    ByClient(Result<(), axum::Error>),
    /// The server closes it with this frame.
    ByServer(Frame),
}

/// Extracts a valid request for a WebSocket, and answers any other with 400 or 426.
///
/// `Option<Upgrade>` is `None` for an ordinary request, but still refuses a damaged upgrade.
pub struct Upgrade {
    upgrade: WebSocketUpgrade,
    client: Client,
    pings: Pings,
}

impl Upgrade {
    /// Sends a ping after every message, and tells `confirm` how many messages the client has shown
    /// that it has read, by answering those. It is dropped when no more answers can come.
    pub fn confirming(mut self, confirm: impl Fn(u64) + Send + Sync + 'static) -> Self {
        self.pings.confirm = Some(Box::new(confirm));
        self
    }

    /// Accepts the WebSocket. It sends each item of `outgoing` as text, and takes the next only
    /// when there is room. It gives each message from the client to `receive`, which may return a
    /// reply.
    ///
    /// The WebSocket closes when `outgoing` ends, the client leaves or stalls, or the server shuts
    /// down. Both arguments are then dropped, so a guard in either one learns of the end.
    pub fn serve(
        self,
        outgoing: impl Stream<Item: Into<Utf8Bytes> + Send> + Send + 'static,
        receive: impl FnMut(Message) -> Option<String> + Send + 'static,
    ) -> Response {
        let Self { upgrade, client, pings } = self;
        let most = client.limits().max_message;
        let upgrade =
            upgrade.read_buffer_size(READ_BUFFER).max_message_size(most).max_frame_size(most);
        let outgoing = outgoing.map(|text| Frame::Text(text.into())).boxed();
        upgrade.on_upgrade(async move |socket| {
            client.while_connected(converse(socket, &client, pings, outgoing, receive)).await;
        })
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Upgrade {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Response> {
        let upgrade = WebSocketUpgrade::from_request_parts(parts, state).await.map_err(refusal)?;
        let client = parts.extensions.get().cloned();
        let client = client.ok_or_else(|| StatusCode::INTERNAL_SERVER_ERROR.into_response())?;
        Ok(Self { upgrade, client, pings: Pings::default() })
    }
}

impl<S: Send + Sync> OptionalFromRequestParts<S> for Upgrade {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Option<Self>, Response> {
        if !is_meant_as_websocket(&parts.headers) {
            return Ok(None);
        }
        <Self as FromRequestParts<S>>::from_request_parts(parts, state).await.map(Some)
    }
}

/// An offer of another protocol, such as `Upgrade: h2c`, leaves a request an ordinary one. So does
/// `Connection: upgrade` alone, which many proxies add to every request.
fn is_meant_as_websocket(headers: &HeaderMap) -> bool {
    let mut offers =
        headers.get_all(header::UPGRADE).iter().filter_map(|value| value.to_str().ok());
    headers.contains_key(header::SEC_WEBSOCKET_KEY)
        || headers.contains_key(header::SEC_WEBSOCKET_VERSION)
        || offers.any(|offer| offer.to_ascii_lowercase().contains("websocket"))
}

fn refusal(rejection: WebSocketUpgradeRejection) -> Response {
    if let WebSocketUpgradeRejection::InvalidWebSocketVersionHeader(_) = rejection {
        let wanted = [(header::UPGRADE, "websocket"), (header::SEC_WEBSOCKET_VERSION, "13")];
        let reason = "only version 13 of the WebSocket protocol is supported";
        return (wanted, error_response(StatusCode::UPGRADE_REQUIRED, reason)).into_response();
    }
    let reason = format!(
        "this is not a valid request for a WebSocket: {}. A proxy must use HTTP/1.1, and pass on \
         the Upgrade and Connection headers",
        rejection.body_text()
    );
    error_response(StatusCode::BAD_REQUEST, &reason)
}

/// Reads and writes concurrently. Otherwise a client that sends but never reads would get stuck.
async fn converse(
    socket: WebSocket,
    client: &Client,
    pings: Pings,
    outgoing: impl Stream<Item = Frame>,
    receive: impl FnMut(Message) -> Option<String>,
) {
    let (mut writer, mut reader) = socket.split();
    let (reply_sender, replies) = mpsc::channel(WAITING_REPLIES);
    let ending = tokio::select! {
        ended = read(&mut reader, client, &pings, receive, &reply_sender) => Ending::ByClient(ended),
        // After a failed write, the client's last messages and pongs are still to be read.
        Ok(()) = write(&mut writer, client, &pings, outgoing, replies) => {
            Ending::ByServer(close(close_code::NORMAL, ""))
        }
        () = client.server_stops() => {
            Ending::ByServer(close(close_code::AWAY, "the server is stopping"))
        }
    };
    match ending {
        Ending::ByServer(farewell) => {
            // The pongs that are still to come tell how far the client has read.
            let pongs = read(&mut reader, client, &pings, |_| None, &reply_sender);
            let _ = tokio::join!(pongs, writer.send(farewell));
        }
        Ending::ByClient(ended) => {
            // The client may come back as soon as it has the answer, so its place must be free.
            drop(pings);
            let _ = match ended {
                Ok(()) => writer.close().await,
                Err(error) => writer.send(close_for(&error)).await,
            };
        }
    }
}

/// Returns when the client closes the WebSocket.
async fn read(
    reader: &mut SplitStream<WebSocket>,
    client: &Client,
    pings: &Pings,
    mut receive: impl FnMut(Message) -> Option<String>,
    replies: &mpsc::Sender<String>,
) -> Result<(), axum::Error> {
    loop {
        let message = match reader.next().await.transpose()? {
            Some(Frame::Text(text)) => Message::Text(text),
            Some(Frame::Binary(bytes)) => Message::Binary(bytes),
            Some(Frame::Ping(payload)) => {
                note_control_frame(client, &payload);
                continue;
            }
            Some(Frame::Pong(payload)) => {
                note_control_frame(client, &payload);
                pings.note_pong(&payload);
                continue;
            }
            Some(Frame::Close(_)) | None => return Ok(()),
        };
        client.begin(Phase::WebSocket);
        if let Some(reply) = receive(message) {
            let _ = replies.send(reply).await;
        }
    }
}

/// A ping or pong may come between the fragments of a message, whose bytes must still count.
fn note_control_frame(client: &Client, payload: &[u8]) {
    client.renew();
    let mut state = client.state();
    state.received = state.received.saturating_sub(CONTROL_HEADER + payload.len());
}

/// Returns when `outgoing` ends.
async fn write(
    writer: &mut SplitSink<WebSocket, Frame>,
    client: &Client,
    pings: &Pings,
    outgoing: impl Stream<Item = Frame>,
    mut replies: mpsc::Receiver<String>,
) -> Result<(), axum::Error> {
    let (mut outgoing, period) = (pin!(outgoing), client.limits().keep_alive());
    let mut ticks = interval_at(Instant::now() + period, period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            // A reply that is waiting must not be lost to the end of `outgoing`.
            biased;
            Some(reply) = replies.recv() => writer.feed(Frame::text(reply)).await?,
            _ = ticks.tick() => writer.feed(pings.ping()).await?,
            next = outgoing.next() => {
                let Some(message) = next else { return Ok(()) };
                for frame in pings.around(message) {
                    writer.feed(frame).await?;
                }
            }
        }
        writer.flush().await?;
    }
}

fn close_for(error: &axum::Error) -> Frame {
    let code = match error.source().and_then(|source| source.downcast_ref()) {
        Some(tungstenite::Error::Capacity(_)) => close_code::SIZE,
        Some(tungstenite::Error::Utf8(_)) => close_code::INVALID,
        _ => close_code::PROTOCOL,
    };
    close(code, &error.to_string())
}

fn close(code: u16, reason: &str) -> Frame {
    // The WebSocket protocol limits the reason to 123 bytes.
    let reason: String = reason.chars().filter(char::is_ascii).take(123).collect();
    Frame::Close(Some(CloseFrame { code, reason: reason.into() }))
}
