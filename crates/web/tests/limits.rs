//! Slow, stalled and numerous clients, against a server with short limits.

use std::convert::Infallible;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{scope, sleep};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::response::Response;
use axum::routing::{get, post};
use fanpipe_net::Address;
use fanpipe_web::{Access, Limits, Running, Server, Upgrade};
use futures_util::{StreamExt, stream};
use tungstenite::WebSocket;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};

const SHORT: Duration = Duration::from_millis(1500);
/// Longer than a test waits, for tests in which the timeout must play no part.
const LONG: Duration = Duration::from_secs(30);
const PATIENCE: Duration = Duration::from_secs(20);
const LARGE: usize = 200_000;

struct Site {
    address: SocketAddr,
    /// Gets an item whenever the server lets go of a subscriber.
    departures: Receiver<()>,
    _running: Running,
}

struct Departure(Sender<()>);

impl Drop for Departure {
    fn drop(&mut self) {
        let _ = self.0.send(());
    }
}

/// `/quiet` sends nothing. `/flood` and `/queue` never stop, and `/queue` tracks its reader.
async fn subscribe(
    State(departures): State<Sender<()>>,
    Path(kind): Path<String>,
    upgrade: Option<Upgrade>,
) -> Response {
    let upgrade =
        upgrade.map(|upgrade| if kind == "queue" { upgrade.confirming(drop) } else { upgrade });
    let count = if kind == "quiet" { 0 } else { usize::MAX };
    let messages = stream::repeat("x".repeat(100)).take(count).chain(stream::pending());
    let messages = messages.scan(Departure(departures), |_, text| std::future::ready(Some(text)));
    match upgrade {
        Some(upgrade) => upgrade.serve(messages, |_| Some("received".into())),
        None => Response::new(Body::from_stream(messages.map(Ok::<_, Infallible>))),
    }
}

impl Site {
    fn start(timeout: Duration, connections: usize) -> Self {
        let limits =
            Limits { max_message: LARGE, connections, bytes_in_flight: 2 * LARGE, timeout };
        let (sender, departures) = channel();
        let routes = Router::new().route("/", post(async |_: Bytes| ()));
        let routes = routes.route("/{kind}", get(subscribe)).with_state(sender);
        let server = Server::bind("--listen", &Address::loopback(0)).unwrap();
        let address = server.address();
        let _running = server.start(routes, Access::default(), limits).unwrap();
        Self { address, departures, _running }
    }

    fn web_socket(&self, kind: &str) -> WebSocket<TcpStream> {
        tungstenite::client(format!("ws://localhost/{kind}"), send(self.address, "")).unwrap().0
    }

    fn stream(&self, kind: &str) -> TcpStream {
        send(self.address, &format!("GET /{kind} HTTP/1.1\r\nHost: localhost\r\n\r\n"))
    }

    #[track_caller]
    fn await_departures(&self, count: usize) {
        (0..count).for_each(|_| self.departures.recv_timeout(PATIENCE).unwrap());
    }
}

fn send(address: SocketAddr, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

/// A request that announces `length` bytes, and holds `sent` of them.
fn upload(length: usize, sent: usize) -> String {
    format!("POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n")
        + &"x".repeat(sent)
}

fn status(mut stream: &TcpStream) -> String {
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).into()
}

#[track_caller]
fn await_end(mut stream: &TcpStream) {
    if let Err(error) = stream.read_to_end(&mut Vec::new()) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
}

#[test]
fn a_client_that_stalls_at_any_point_of_a_request_is_disconnected() {
    let site = Site::start(SHORT, 100);
    let starts =
        ["", "POST / HTTP/1.1\r\nHo", &upload(9, 1), &upload(LARGE, 50_000), &upload(1, 1)];
    starts.map(|start| send(site.address, start)).iter().for_each(await_end);
}

#[test]
fn a_trickled_body_is_cut_off_but_a_steady_one_may_outlast_the_timeout() {
    let site = Site::start(SHORT, 100);
    let [mut trickle, mut steady] = [(); 2].map(|()| send(site.address, &upload(30_000, 0)));
    for _ in 0..30 {
        let _ = trickle.write(b"x");
        steady.write_all(&[b'x'; 1000]).unwrap();
        sleep(SHORT / 15);
    }
    assert_eq!(status(&steady), "200");
    let is_cut_off = |_| {
        sleep(SHORT / 15);
        trickle.write(b"x").is_err()
    };
    assert!((0..100).any(is_cut_off));
}

#[test]
fn web_sockets_that_answer_no_ping_are_given_up() {
    let site = Site::start(SHORT, 100);
    let _held = ["quiet", "flood", "queue"].map(|kind| site.web_socket(kind));
    site.await_departures(3);
}

#[test]
fn quiet_subscribers_and_slow_readers_are_kept() {
    let site = Site::start(SHORT, 100);
    let _streams = [site.stream("quiet"), site.stream("flood")];
    let mut sockets = [site.web_socket("quiet"), site.web_socket("queue")];
    // Each read of the quiet socket waits for a ping, so this lasts for three timeouts.
    for _ in 0..9 {
        for socket in &mut sockets {
            socket.read().unwrap();
            socket.flush().unwrap();
        }
    }
    assert!(site.departures.try_recv().is_err());
}

#[test]
fn a_web_socket_that_is_far_behind_finds_a_ping_among_every_16_messages() {
    let site = Site::start(LONG, 100);
    let mut socket = site.web_socket("flood");
    assert_eq!((0..4 * 17).filter(|_| socket.read().unwrap().is_ping()).count(), 4);
}

#[test]
fn the_oldest_idle_connection_makes_way_for_a_newcomer() {
    let site = Site::start(LONG, 8);
    let mut subscriber = site.web_socket("quiet");
    let idle = [(); 20].map(|()| send(site.address, ""));
    assert_eq!(status(&send(site.address, &upload(1, 1))), "200");
    idle[..14].iter().for_each(await_end);
    (&idle[19]).write_all(upload(1, 1).as_bytes()).unwrap();
    assert_eq!(status(&idle[19]), "200");
    subscriber.send("hello".into()).unwrap();
    assert_eq!(subscriber.read().unwrap(), "received".into());
}

#[test]
fn subscribers_cannot_take_the_last_connection() {
    let site = Site::start(LONG, 8);
    let _subscribers = [(); 7].map(|()| site.web_socket("quiet"));
    assert_eq!(status(&site.stream("quiet")), "503");
    assert!(tungstenite::client("ws://localhost/quiet", send(site.address, "")).is_err());
    site.await_departures(2);
    assert_eq!(status(&send(site.address, &upload(1, 1))), "200");
}

#[test]
fn unfinished_large_messages_make_way_for_one_that_waits() {
    let site = Site::start(LONG, 100);
    let _stalled = [(); 3].map(|()| {
        let mut socket = site.web_socket("quiet");
        let start = Frame::message(vec![0; LARGE / 2], OpCode::Data(Data::Binary), false);
        socket.send(tungstenite::Message::Frame(start)).unwrap();
        // A pong between the fragments must not make the message look finished.
        socket.send(tungstenite::Message::Pong(Bytes::new())).unwrap();
        socket
    });
    assert_eq!(status(&send(site.address, &upload(1, 1))), "200");
    site.await_departures(1);
    assert_eq!(status(&send(site.address, &upload(LARGE, LARGE))), "200");
}

#[test]
fn more_large_messages_than_fit_at_once_all_arrive() {
    let site = Site::start(LONG, 100);
    let address = site.address;
    scope(|scope| {
        for _ in 0..30 {
            scope.spawn(|| assert_eq!(status(&send(address, &upload(LARGE, LARGE))), "200"));
        }
    });
}

#[test]
fn headers_have_a_limit_of_64_kib() {
    let site = Site::start(LONG, 100);
    for (size, expected) in [(60_000, "200"), (70_000, "431")] {
        let head = format!("POST / HTTP/1.1\r\nHost: localhost\r\nX: {}\r\n\r\n", "x".repeat(size));
        assert_eq!(status(&send(site.address, &head)), expected);
    }
}
