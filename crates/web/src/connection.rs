//! Serves one connection, from its first request until its socket is closed.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::http::{Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use fanpipe_os::platform::unacknowledged_bytes;
use futures_util::TryStreamExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::SockRef;
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::client::{Client, Phase};
use crate::clients::Clients;
use crate::responses::error_response;
use crate::stream::MeteredStream;

/// The most that hyper buffers for a connection, and the largest head of a request.
const HTTP_BUFFER: usize = 64 * 1024;

/// The kernel would let this grow to megabytes, which would hide a slow reader's progress.
const SEND_BUFFER: usize = 256 * 1024;

pub async fn serve(socket: TcpStream, client: Client, clients: Arc<Clients>, routes: Router) {
    // Events are small, so they should be sent at once rather than be coalesced.
    let _ = socket.set_nodelay(true);
    let _ = SockRef::from(&socket).set_send_buffer_size(SEND_BUFFER);
    let socket = Arc::new(socket);
    let (stream, dropped) =
        MeteredStream::new(socket.clone(), client.clone(), clients.turns.clone());
    client.while_connected(serve_requests(stream, &socket, &client, &clients, routes)).await;
    // After an upgrade, the WebSocket's task has the stream.
    dropped.await;
    client.begin(Phase::Request);
    // Closing a socket with unread input resets it, and the client might then miss the answer that
    // says why.
    let _ = SockRef::from(&*socket).shutdown(Shutdown::Write);
    client.while_connected(timeout(clients.limits.turn(), discard_input(&socket, &client))).await;
    client.disconnect();
}

async fn serve_requests(
    stream: MeteredStream,
    socket: &TcpStream,
    client: &Client,
    clients: &Clients,
    routes: Router,
) {
    let (routes, stream_begins) = (TowerToHyperService::new(routes), &Notify::new());
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(client.clone());
        let response = routes.call(request);
        async move {
            let response = begin_response(response.await?, client, clients);
            if client.state().phase == Phase::Stream {
                stream_begins.notify_one();
            }
            Ok::<_, Infallible>(response)
        }
    });
    // A client may close its side as soon as it has sent a request, so hyper must not take that for
    // leaving. But it is the only sign that a quiet stream's client has left.
    let stream_is_left = async {
        stream_begins.notified().await;
        discard_input(socket, client).await;
    };
    let connection = http1::Builder::new()
        .half_close(true)
        .timer(TokioTimer::new())
        .header_read_timeout(clients.limits.timeout)
        .max_buf_size(HTTP_BUFFER)
        .max_header_size(HTTP_BUFFER)
        .serve_connection(TokioIo::new(stream), service);
    tokio::select! {
        _ = connection.with_upgrades() => {}
        () = stream_is_left => {}
        // An event stream never ends, so only the way in which its client closes is worth a wait.
        () = client.server_stops() => {
            if client.state().on_orderly_close.is_none() {
                client.disconnect();
            }
        }
    }
}

/// Moves the client to the phase that `response` begins, unless there are too many subscribers.
fn begin_response(response: Response, client: &Client, clients: &Clients) -> Response {
    let phase = match response.body().size_hint().exact() {
        _ if response.status() == StatusCode::SWITCHING_PROTOCOLS => Phase::WebSocket,
        None => Phase::Stream,
        Some(_) => Phase::Request,
    };
    if phase != Phase::Request && !clients.admits_subscriber() {
        let reason = "the server has too many connections; try again later";
        let refusal = error_response(StatusCode::SERVICE_UNAVAILABLE, reason);
        return ([(header::CONNECTION, "close")], refusal).into_response();
    }
    client.begin(phase);
    if phase != Phase::Stream {
        return response;
    }
    let client = client.clone();
    let count = move |bytes: &Bytes| client.state().unflushed += bytes.len();
    let response =
        response.map(|body| Body::from_stream(body.into_data_stream().inspect_ok(count)));
    // A stream is the last response on its connection, so that the phase need never change back.
    ([(header::CONNECTION, "close")], response).into_response()
}

/// Returns when the client has closed its side, or the connection has broken.
async fn discard_input(socket: &TcpStream, client: &Client) {
    while socket.readable().await.is_ok() {
        match socket.try_read(&mut [0; 16 * 1024]) {
            Ok(0) => return client.note_closed(unacknowledged_bytes(socket.as_fd())),
            Ok(_) => tokio::task::yield_now().await,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return client.note_error(&error),
        }
    }
}
