//! WebSockets: damaged upgrades, and the close codes.

use tungstenite::Message;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};

use super::*;

const KEY: &str = "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n";
const UPGRADE: &str = "Connection: upgrade\r\nUpgrade: websocket\r\n";

fn start(kind: &str, flags: &str) -> Gateway {
    let port = free_port();
    Gateway::start(destination(kind, port, port, ""), flags)
}

fn close_code(socket: &mut WebSocket<TcpStream>) -> u16 {
    loop {
        if let Message::Close(frame) = socket.read().unwrap() {
            return frame.unwrap().code.into();
        }
    }
}

#[test]
fn a_damaged_upgrade_or_a_head_request_takes_nothing_from_a_queue() {
    let gateway = start("queue", "");
    gateway.post("", JSON, "1");
    let version = |number| format!("{UPGRADE}{KEY}Sec-WebSocket-Version: {number}\r\n");
    for (method, headers, status) in [
        ("GET", KEY, 400),
        ("GET", &format!("Connection: keep-alive, Upgrade\r\n{KEY}"), 400),
        ("GET", "Upgrade: websocket\r\n", 400),
        ("GET", UPGRADE, 400),
        ("GET", &version(8), 426),
        // `request` speaks HTTP/1.0, as some proxies do, and that has no upgrades.
        ("GET", &version(13), 400),
        ("HEAD", &version(13), 400),
        ("HEAD", "", 200),
    ] {
        let answer = gateway.request(&format!("{method} /destinations/D"), headers, b"");
        assert_eq!(answer.status, status, "{method} with {headers}");
        assert_eq!(answer.head.contains("sec-websocket-version: 13"), status == 426);
    }
    // `curl --http2` offers this upgrade with an ordinary request.
    let offer = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\n";
    assert_eq!(gateway.request("GET /destinations/D", offer, b"").next_event()["value"], 1);
}

#[test]
fn a_proxy_may_add_connection_upgrade_to_a_request_for_events() {
    let gateway = start("topic", "");
    let mut stream = gateway.request("GET /destinations/D", "Connection: upgrade\r\n", b"");
    assert!(stream.head.contains("x-accel-buffering: no"));
    gateway.post("", JSON, "1");
    assert_eq!(stream.next_event()["value"], 1);
}

#[test]
fn the_close_code_names_the_fault() {
    let gateway = start("topic", "--max-size 1000");
    let frame = |bytes: Vec<u8>, kind| Frame::message(bytes, OpCode::Data(kind), true);
    for (frame, code) in [
        (frame(vec![0; 1001], Data::Binary), 1009),
        // The client is still writing this one when it is refused.
        (frame(vec![0; 8 << 20], Data::Binary), 1009),
        (frame(vec![0xff], Data::Text), 1007),
        (frame(vec![0], Data::Continue), 1002),
    ] {
        let mut socket = gateway.web_socket("");
        socket.send(Message::Frame(frame)).unwrap();
        assert_eq!(close_code(&mut socket), code);
    }
}

#[test]
fn a_stopping_gateway_sends_its_last_events_and_then_1001() {
    let gateway = start("queue", "");
    let mut socket = gateway.web_socket("");
    (0..100).for_each(|number| gateway.post("", JSON, number.to_string()));
    let reader = std::thread::spawn(move || {
        (0..100).for_each(|number| assert_eq!(next_event(&mut socket)["value"], number));
        close_code(&mut socket)
    });
    gateway.tool.interrupt().exits(0);
    assert_eq!(reader.join().unwrap(), 1001);
}
