//! Topics: every subscriber gets every message that it asks for.

use serde_json::json;

use super::*;

#[test]
fn on_one_socket_web_clients_receive_each_other_once_and_by_prefix() {
    let port = free_port();
    let gateway = Gateway::start(destination("topic", port, port, ""), "");
    let (mut stream, mut socket) =
        (gateway.subscribe("?topic=news"), gateway.web_socket("?topic=news.eu"));
    gateway.post("?topic=sport", JSON, "1");
    gateway.post("?topic=news.eu&by=ada", JSON, r#"{"text": "a\n\ndata: b"}"#);
    let first =
        json!({"topic": "news.eu", "properties": {"by": "ada"}, "value": {"text": "a\n\ndata: b"}});
    assert_eq!([stream.next_event(), next_event(&mut socket)], [first.clone(), first]);

    socket.send(vec![0xff, 0].into()).unwrap();
    assert_eq!(stream.next_event()["frames"], json!([{"hex": "ff00"}]));
    assert_eq!(next_event(&mut socket)["frames"], json!([{"hex": "ff00"}]));
    socket.send("{bad".into()).unwrap();
    assert_eq!(next_event(&mut socket)["status"], 400);
}

#[test]
fn on_different_sockets_subscribers_receive_the_web_and_the_outside() {
    let (ours, theirs, publisher) = (free_port(), free_port(), socket(zmq::XPUB));
    publisher.bind(&tcp(theirs)).unwrap();
    let gateway = Gateway::start(destination("topic", ours, theirs, ""), "");
    let mut stream = gateway.subscribe("");
    publisher.recv_bytes(0).unwrap();

    publisher.send_multipart([&b"any"[..], b"\xff"], 0).unwrap();
    assert_eq!(stream.next_event(), json!({"frames": ["any", {"hex": "ff"}]}));
    publisher
        .send_multipart([&b"t"[..], b"{}", b"application/x-amf", b"\x09\x03\x01\x09\x00"], 0)
        .unwrap();
    assert!(stream.next_event()["error"].as_str().unwrap().contains("holds itself"));
    gateway.post("", JSON, "[true]");
    assert_eq!(stream.next_event()["value"], json!([true]));
}

#[test]
fn symbol_events_are_decoded_and_chosen_by_name() {
    let port = free_port();
    let gateway = Gateway::start(
        destination("topic", 0, port, "<message-factory>symbol</message-factory>"),
        "",
    );
    let mut stream = gateway.subscribe("?topic=finalized");
    let feed = include_str!("../../examples/symbol-feed.jsonl");
    let _node = gateway
        .scene
        .feed(format!("producer -m pubsub -b {port} --format frames --wait-for 1"), feed);
    assert_eq!(stream.next_event()["value"]["epoch"], 2318);
    assert_eq!(gateway.request("GET /destinations/D?topic=blocks", "", b"").status, 400);
    assert_eq!(gateway.request("POST /destinations/D", "", b"").status, 405);
}

#[test]
fn slow_subscribers_are_dropped_and_hold_nobody_up() {
    let port = free_port();
    let gateway = Gateway::start(destination("topic", port, port, ""), "");
    let (slow_stream, mut slow_socket, mut quick) =
        (gateway.subscribe(""), gateway.web_socket(""), gateway.subscribe(""));
    let body = "x".repeat(500_000);
    while gateway.tool.log().matches("dropped a subscriber").count() < 2 {
        gateway.post("", "", &body);
        assert!(quick.next_event()["frames"][0] == *body);
    }
    assert!(slow_stream.text().ends_with("\n\n"));
    assert!(std::iter::repeat_with(|| slow_socket.read()).any(|read| read.is_err()));
}

#[test]
fn a_socket_that_never_reads_can_publish_on() {
    let port = free_port();
    let gateway = Gateway::start(destination("topic", port, port, ""), "");
    let (mut deaf, mut stream) = (gateway.web_socket(""), gateway.subscribe(""));
    for _ in 0..24 {
        deaf.send(vec![b'x'; 500_000].into()).unwrap();
        assert!(stream.next_event()["frames"].is_array());
    }
}

#[test]
fn each_fault_has_its_status() {
    let gateway = Gateway::start(destination("topic", free_port(), 0, ""), "--max-size 1000");
    let deep = "[".repeat(100) + &"]".repeat(100);
    for (start, headers, body, status, says) in [
        ("POST /destinations/E", "", "", 404, "no such destination"),
        ("POST /destinations/D/", "", "", 404, "no such destination"),
        ("POST /destinations/D?topic=a&topic=b", "", "", 400, "one topic"),
        ("GET /destinations/D", "", "", 405, "no subscribe-uri"),
        ("POST /destinations/D", JSON, "{bad", 400, "bad JSON"),
        ("POST /destinations/D", JSON, &deep, 400, "nested over 64"),
        ("POST /destinations/D", "", &"x".repeat(1001), 413, "--max-size"),
    ] {
        let answer = gateway.request(start, headers, body.as_bytes());
        assert_eq!(answer.status, status);
        assert!(answer.text().contains(says), "{says}");
    }
    let mut socket = gateway.web_socket("");
    socket.send("1".repeat(1001).into()).unwrap();
    assert!(socket.read().unwrap().is_close());
}
