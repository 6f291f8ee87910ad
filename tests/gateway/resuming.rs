//! Server-sent events: their ids, `Last-Event-ID`, and a queue's stream that ends.

use std::ops::Range;

use super::*;

fn post_all(gateway: &Gateway, query: &str, numbers: Range<u32>) {
    numbers.for_each(|number| gateway.post(query, JSON, number.to_string()));
}

/// Checks the next events, and returns the id of the last one.
#[track_caller]
fn read_all(stream: &mut Answer, numbers: Range<u32>) -> String {
    let (mut id, mut expected) = (String::new(), numbers.peekable());
    let mut lines = (&mut stream.body).lines().map(Result::unwrap);
    while let Some(&number) = expected.peek() {
        match lines.next().unwrap().split_once(": ") {
            Some(("id", text)) => id = text.into(),
            Some(("data", text)) => {
                assert_eq!(text.parse::<Value>().unwrap()["value"], number, "{text}");
                expected.next();
            }
            _ => {}
        }
    }
    id
}

#[track_caller]
fn read_gap(stream: &mut Answer) {
    assert_eq!(stream.next_field("event"), "gap");
    assert!(stream.next_event()["error"].as_str().unwrap().contains("may be missing"));
}

#[test]
fn a_topic_resumes_with_the_matching_events_that_were_missed() {
    let gateway = start_loop("topic", "");
    let mut witness = gateway.subscribe("?topic=a");
    post_all(&gateway, "?topic=a", 0..2);
    read_all(&mut witness, 0..2);
    // The first id comes before any event.
    let first = gateway.subscribe("?topic=a").next_field("id");
    post_all(&gateway, "?topic=a", 2..5);
    let id = read_all(&mut gateway.resume("?topic=a", &first), 2..4);
    post_all(&gateway, "?topic=b", 50..55);
    let mut stream = gateway.resume("?topic=a", &id);
    post_all(&gateway, "?topic=a", 5..7);
    read_all(&mut stream, 4..7);
}

#[test]
fn an_id_from_before_a_restart_or_any_other_unknown_one_gets_a_gap_event() {
    for kind in ["topic", "queue"] {
        let earlier = start_loop(kind, "").subscribe("").next_field("id");
        for id in [&earlier, "0-0", "x", "ffffffffffffffff-18446744073709551615"] {
            let gateway = start_loop(kind, "");
            post_all(&gateway, "", 0..3);
            let mut stream = gateway.resume("", id);
            read_gap(&mut stream);
            read_all(&mut stream, 0..3);
        }
    }
}

#[test]
fn an_id_that_is_too_old_gets_a_gap_event_and_what_is_kept() {
    for (kind, count) in [("topic", 8), ("queue", 14)] {
        let gateway = start_loop(kind, RAW);
        let mut stream = gateway.subscribe("");
        let id = stream.next_field("id");
        for number in 0..count {
            gateway.post("", "", format!("{number:02}") + &"x".repeat(1_000_000));
            stream.next_field("data");
        }
        let mut stream = gateway.resume("", &id);
        read_gap(&mut stream);
        let mut next =
            || stream.next_event()["frames"][0].as_str().unwrap()[..2].parse::<u32>().unwrap();
        let oldest = next();
        assert!((1..count - 2).contains(&oldest), "{kind}: {oldest}");
        (oldest + 1..count).for_each(|number| assert_eq!(next(), number));
    }
}

#[test]
fn a_queue_resumes_without_a_loss_or_a_repeat() {
    let gateway = start_loop("queue", "");
    post_all(&gateway, "", 0..300);
    let mut id = read_all(&mut gateway.subscribe(""), 0..10);
    for start in (10..300).step_by(10) {
        id = read_all(&mut gateway.resume("", &id), start..start + 10);
    }
}

#[test]
fn a_client_that_resumes_replaces_its_own_dead_connection() {
    let gateway = start_loop("queue", "");
    let mut dead = gateway.subscribe("");
    post_all(&gateway, "", 0..5);
    let id = read_all(&mut dead, 0..2);
    let stranger = gateway.request("GET /destinations/D", "Last-Event-ID: 1-2\r\n", b"");
    assert_eq!(stranger.status, 409);
    let mut stream = gateway.resume("", &id);
    dead.text();
    post_all(&gateway, "", 5..7);
    read_all(&mut stream, 2..7);
}

#[test]
fn what_a_stream_has_read_is_sent_again_only_if_it_asks() {
    let gateway = start_loop("queue", "");
    post_all(&gateway, "", 0..5);
    let mut stream = gateway.subscribe("");
    let id = read_all(&mut stream, 0..2);
    read_all(&mut stream, 2..5);
    drop(stream);
    gateway.await_vacancy();

    post_all(&gateway, "", 5..7);
    read_all(&mut gateway.subscribe(""), 5..7);
    gateway.await_vacancy();

    post_all(&gateway, "", 7..8);
    let mut stream = gateway.resume("", &id);
    read_all(&mut stream, 2..5);
    read_all(&mut stream, 7..8);
}

#[test]
fn a_stream_that_ends_with_events_unread_leaves_them_all_to_the_next_subscriber() {
    let gateway = start_loop("queue", "");
    let mut stream = gateway.subscribe("");
    post_all(&gateway, "", 0..1);
    read_all(&mut stream, 0..1);
    post_all(&gateway, "", 1..20);
    stream.body.get_ref().peek(&mut [0]).unwrap();
    drop(stream);
    read_all(&mut gateway.subscribe(""), 0..20);
}

#[test]
fn an_event_that_is_sent_as_its_stream_closes_is_not_lost() {
    let gateway = start_loop("queue", "");
    post_all(&gateway, "", 0..3);
    for _ in 0..20 {
        // The gateway finds the request and the close together, and writes the events to nobody.
        gateway.tool.signal(Signal::STOP);
        let stat = format!("/proc/{}/stat", gateway.tool.pid());
        eventually("the pause", || std::fs::read_to_string(&stat).unwrap().contains(") T "));
        let request = b"GET /destinations/D HTTP/1.1\r\nHost: localhost\r\n\r\n";
        gateway.connect().write_all(request).unwrap();
        gateway.tool.signal(Signal::CONT);
        gateway.await_vacancy();
    }
    read_all(&mut gateway.subscribe(""), 0..3);
}

#[test]
fn a_page_from_an_allowed_origin_may_send_the_header() {
    let gateway = Gateway::start(
        destination("topic", 0, free_port(), ""),
        "--allow-origin https://a.example",
    );
    let answer = gateway.request("OPTIONS /destinations/D", "Origin: https://a.example\r\n", b"");
    assert!(answer.head.contains("last-event-id"));
}
