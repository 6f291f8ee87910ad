//! A gateway that stops saves what it has not delivered, and says how to send that again.

use std::ops::Range;

use super::*;

fn start(publish: u16, subscribe: u16) -> Gateway {
    let scene = Scene::in_default_mode();
    scene.write("config.xml", destination("queue", publish, subscribe, RAW));
    Gateway::start_in(scene, "")
}

fn post_all(gateway: &Gateway, numbers: Range<u32>) {
    numbers.for_each(|number| gateway.post("", "", number.to_string()));
}

#[track_caller]
fn read_all(socket: &mut WebSocket<TcpStream>, numbers: Range<u32>) {
    numbers.for_each(|number| assert_eq!(next_event(socket)["frames"][0], number.to_string()));
}

/// Checks that the printed command gives exactly these numbers to a reader of `publish-uri`.
#[track_caller]
fn assert_sends_again(scene: &Scene, ended: &Ended, port: u16, range: Range<u32>) {
    assert!(
        ended.log.contains(&format!("saved {} from web clients of D", range.len())),
        "{}",
        ended.log
    );
    let reader = scene.start(format!("consumer -m plain -c {port} -n {}", range.len()));
    scene.send_again(ended).finish().exits(0);
    assert_eq!(reader.finish().output, numbers(range));
}

#[test]
fn what_web_clients_published_is_sent_again_to_the_zeromq_readers() {
    for signal in [Signal::INT, Signal::TERM] {
        let port = free_port();
        let gateway = start(port, 0);
        post_all(&gateway, 0..50);
        gateway.tool.signal(signal);
        assert_sends_again(&gateway.scene, &gateway.tool.finish().exits(1), port, 0..50);
    }
}

#[test]
fn what_a_web_socket_has_not_confirmed_is_saved() {
    let port = free_port();
    let gateway = start(port, port);
    let mut socket = gateway.web_socket("");
    post_all(&gateway, 0..10);
    read_all(&mut socket, 0..3);
    confirm(&mut socket);
    assert_sends_again(&gateway.scene, &gateway.tool.interrupt().exits(1), port, 3..10);
}

#[test]
fn an_event_stream_shows_by_closing_that_it_has_read_everything() {
    let port = free_port();
    let gateway = start(port, port);
    let stream = gateway.subscribe("");
    post_all(&gateway, 0..10);
    let reader = std::thread::spawn(|| stream.text());
    gateway.tool.interrupt().exits(0);
    assert_eq!(reader.join().unwrap().matches("data: ").count(), 10);

    let gateway = start(port, port);
    let _stuck = gateway.subscribe("");
    post_all(&gateway, 0..10);
    assert_sends_again(&gateway.scene, &gateway.tool.interrupt().exits(1), port, 0..10);
}

#[test]
fn what_a_zeromq_sender_sent_is_sent_again_to_the_next_gateway() {
    for (host, flag) in [("localhost", "-b"), ("*", "-c")] {
        let (scene, port) = (Scene::in_default_mode(), free_port());
        scene.write("config.xml", destination("queue", 0, port, RAW).replace("localhost", host));
        let gateway = Gateway::start_in(scene, "");
        let mut socket = gateway.web_socket("");
        let sender =
            gateway.scene.feed(format!("producer -m plain {flag} {port}"), numbers(0..3000));
        read_all(&mut socket, 0..5);
        confirm(&mut socket);
        sender.finish().exits(0);
        leave(socket);
        let ended = gateway.tool.interrupt().exits(1).logs("saved 2995 from ZeroMQ senders of D");

        let gateway = Gateway::start_in(gateway.scene, "");
        gateway.tool.await_log("earlier runs have saved messages");
        let mut socket = gateway.web_socket("");
        let producer = gateway.scene.send_again(&ended);
        read_all(&mut socket, 5..3000);
        producer.finish().exits(0);
    }
}

#[test]
fn a_second_signal_saves_at_once_also_what_waits_in_the_socket() {
    let port = free_port();
    let gateway = start(0, port);
    let _stuck = gateway.web_socket("");
    let job = "x".repeat(10_000) + "\n";
    gateway.scene.feed(format!("producer -m plain -b {port}"), job.repeat(800)).finish().exits(0);
    gateway.tool.signal(Signal::INT);
    gateway.tool.interrupt_again().exits(130).logs("saved 800 from ZeroMQ senders of D");
}

#[test]
fn a_file_that_cannot_be_written_is_reported() {
    let gateway = start(free_port(), 0);
    gateway.scene.write("state", "not a folder");
    post_all(&gateway, 0..3);
    gateway.tool.interrupt().exits(1).logs("3 messages from web clients of D are lost");
}
