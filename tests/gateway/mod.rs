//! `fanpipe-gateway`, between web clients and ZeroMQ sockets.

mod config;
mod guard;
mod numbers;
mod queues;
mod resuming;
mod saving;
mod server;
mod topics;
mod websockets;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;
use tungstenite::WebSocket;

use crate::support::*;

const JSON: &str = "Content-Type: application/json\r\n";

const RAW: &str = "<message-factory>raw</message-factory>";

/// A running gateway with the one destination `D`.
struct Gateway {
    scene: Scene,
    tool: Tool,
    port: u16,
}

/// A configuration with `D`. A port of 0 leaves its URI out.
fn destination(kind: &str, publish: u16, subscribe: u16, more: &str) -> String {
    let uri = |name, host, port| match port {
        0 => String::new(),
        port => format!("<{name}-uri>tcp://{host}:{port}</{name}-uri>"),
    };
    let uris = uri("publish", "127.0.0.1", publish) + &uri("subscribe", "localhost", subscribe);
    format!(
        "<destination id='D'><properties><zmq><type>{kind}</type>{uris}{more}</zmq></properties></destination>"
    )
}

impl Gateway {
    fn start(config: impl AsRef<[u8]>, flags: &str) -> Self {
        let scene = Scene::new();
        scene.write("config.xml", config);
        scene.write("token", "sesame\n");
        Self::start_in(scene, flags)
    }

    /// The scene must have a `config.xml`.
    fn start_in(scene: Scene, flags: &str) -> Self {
        let port = free_port();
        let tool = scene.start(format!("gateway config.xml --listen {port} {flags}"));
        tool.await_log("serving on");
        Self { scene, tool, port }
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream
    }

    /// `start` is a method and a path. Each of `headers` ends with CRLF.
    fn request(&self, start: &str, headers: &str, body: &[u8]) -> Answer {
        let mut stream = self.connect();
        let host = if headers.contains("Host:") { "" } else { "Host: localhost\r\n" };
        // In HTTP/1.0 an answer is not chunked, and ends with its connection.
        let head =
            format!("{start} HTTP/1.0\r\n{host}{headers}Content-Length: {}\r\n\r\n", body.len());
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        let (mut body, mut head) = (BufReader::new(stream), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert!(body.read_line(&mut head).unwrap() > 0);
        }
        Answer { status: head[9..12].parse().unwrap(), head, body }
    }

    #[track_caller]
    fn post(&self, query: &str, headers: &str, body: impl AsRef<[u8]>) {
        assert_eq!(
            self.request(&format!("POST /destinations/D{query}"), headers, body.as_ref()).status,
            202
        );
    }

    /// Retries while the gateway still counts a queue's previous subscriber as connected.
    #[track_caller]
    fn subscribe(&self, query: &str) -> Answer {
        let ask = || self.request(&format!("GET /destinations/D{query}"), "", b"");
        let mut answer = ask();
        eventually("a subscription", || {
            if answer.status == 409 {
                answer = ask();
            }
            answer.status == 200
        });
        answer
    }

    /// Subscribes with a `Last-Event-ID`.
    #[track_caller]
    fn resume(&self, query: &str, id: &str) -> Answer {
        let start = format!("GET /destinations/D{query}");
        let answer = self.request(&start, &format!("Last-Event-ID: {id}\r\n"), b"");
        assert_eq!(answer.status, 200);
        answer
    }

    fn web_socket(&self, query: &str) -> WebSocket<TcpStream> {
        tungstenite::client(format!("ws://localhost/destinations/D{query}"), self.connect())
            .unwrap()
            .0
    }

    /// Waits until the gateway has noticed that a queue's subscriber has left.
    #[track_caller]
    fn await_vacancy(&self) {
        eventually("a vacancy", || self.request("HEAD /destinations/D", "", b"").status == 200);
    }
}

struct Answer {
    status: u16,
    head: String,
    body: BufReader<TcpStream>,
}

impl Answer {
    /// Reads up to the next field with this name, and returns its value.
    fn next_field(&mut self, name: &str) -> String {
        let mut lines = (&mut self.body).lines().map(Result::unwrap);
        lines.find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(": ")?.into())).unwrap()
    }

    fn next_event(&mut self) -> Value {
        serde_json::from_str(&self.next_field("data")).unwrap()
    }

    fn text(mut self) -> String {
        let mut text = String::new();
        self.body.read_to_string(&mut text).unwrap();
        text
    }
}

fn next_text(socket: &mut WebSocket<TcpStream>) -> String {
    let text = std::iter::repeat_with(|| socket.read().unwrap()).find(|message| message.is_text());
    text.unwrap().to_string()
}

fn next_event(socket: &mut WebSocket<TcpStream>) -> Value {
    serde_json::from_str(&next_text(socket)).unwrap()
}

/// Answers the ping that follows a queue's message.
fn confirm(socket: &mut WebSocket<TcpStream>) {
    assert!(socket.read().unwrap().is_ping());
    socket.flush().unwrap();
}

/// Closes a WebSocket, and waits for the gateway's answer.
fn leave(mut socket: WebSocket<TcpStream>) {
    socket.close(None).unwrap();
    while socket.read().is_ok() {}
}

/// A gateway whose web clients receive what they publish.
fn start_loop(kind: &str, more: &str) -> Gateway {
    let port = free_port();
    Gateway::start(destination(kind, port, port, more), "")
}
