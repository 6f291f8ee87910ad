//! Queues: each message goes to one reader, and waits until there is one.

use super::*;

const RAW: &str = "<message-factory>raw</message-factory>";

#[test]
fn messages_wait_for_the_one_subscriber() {
    let port = free_port();
    let gateway = Gateway::start(destination("queue", port, port, ""), "");
    for round in 0..3 {
        gateway.post("", JSON, round.to_string());
        let mut stream = gateway.subscribe("");
        assert_eq!(stream.next_event()["value"], round);
        assert_eq!(gateway.request("GET /destinations/D", "", b"").status, 409);
        drop(stream);
        // What is sent to a subscriber that is just leaving is lost, so wait until it has left.
        let mut socket = None;
        eventually("the next subscription", || {
            socket = tungstenite::client("ws://localhost/destinations/D", gateway.connect()).ok();
            socket.is_some()
        });
        let (mut socket, _) = socket.unwrap();
        socket.close(None).unwrap();
        while socket.read().is_ok() {}
        assert_eq!(socket.get_mut().read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn nothing_is_pulled_while_there_is_no_subscriber() {
    let port = free_port();
    let gateway = Gateway::start(destination("queue", 0, port, ""), "");
    let mut sender = gateway.scene.start(format!("producer -v -b {port}"));
    sender.write("first\n");
    let mut stream = gateway.subscribe("");
    assert_eq!(stream.next_event()["frames"][0], "first");
    let departures = sender.log().matches("a peer left").count();
    drop(stream);
    sender.await_logs("a peer left", departures + 1);

    sender.write(&numbers(0..100));
    assert_eq!(gateway.scene.run(format!("consumer -c {port} -n 100")).output, numbers(0..100));
}

#[test]
fn a_flood_from_outside_reaches_the_subscriber_whole() {
    let port = free_port();
    let gateway = Gateway::start(destination("queue", 0, port, ""), "");
    let _sender = gateway.scene.feed(format!("producer -b {port}"), numbers(0..20_000));
    let mut stream = gateway.subscribe("");
    (0..20_000).for_each(|number| assert_eq!(stream.next_event()["frames"][0], number.to_string()));
}

#[test]
fn a_full_queue_says_so_and_all_that_it_accepted_reaches_a_device() {
    let port = free_port();
    let gateway = Gateway::start(destination("queue", port, 0, RAW), "--hwm 5");
    (0..5).for_each(|number| gateway.post("", "", number.to_string()));
    let refused = gateway.request("POST /destinations/D", "", b"5");
    assert!(refused.status == 503 && refused.head.contains("retry-after: 1"));
    assert_eq!(gateway.request("POST /destinations/D?topic=t", "", b"5").status, 400);

    let _device = gateway.scene.start(format!("device --in-connect {port} --out ipc://out"));
    assert_eq!(gateway.scene.run("consumer -c ipc://out -n 5").output, numbers(0..5));
    gateway.tool.interrupt().exits(0);
}

#[test]
fn the_job_that_a_departed_reader_had_no_room_for_goes_to_the_subscriber() {
    let (port, reader) = (free_port(), socket(zmq::PULL));
    let gateway = Gateway::start(destination("queue", port, port, RAW), "--hwm 2");
    reader.set_rcvhwm(1).unwrap();
    reader.connect(&tcp(port)).unwrap();
    gateway.post("", "", "first");
    reader.recv_bytes(0).unwrap();
    // One refusal may only mean that the relay has not had its turn yet.
    let mut refusals = 0;
    while refusals < 50 {
        let answer = gateway.request("POST /destinations/D", "", &[b'x'; 1 << 18]);
        refusals = if answer.status == 503 { refusals + 1 } else { 0 };
    }
    drop(reader);

    let mut stream = gateway.subscribe("");
    let subscriber =
        std::thread::spawn(move || while stream.next_event()["frames"][0] != "last" {});
    eventually("room for the last job", || {
        gateway.request("POST /destinations/D", "", b"last").status == 202
    });
    subscriber.join().unwrap();
    gateway.tool.interrupt().exits(0);
}

#[test]
fn a_stopped_gateway_counts_what_nobody_took() {
    let gateway = Gateway::start(destination("queue", free_port(), 0, RAW), "");
    gateway.post("", "", "job");
    gateway.tool.interrupt().exits(1).logs("1 left");
}

#[test]
fn a_stopped_gateway_does_not_hide_what_a_stuck_reader_has_missed() {
    let (port, reader) = (free_port(), socket(zmq::PULL));
    let gateway = Gateway::start(destination("queue", port, 0, RAW), "");
    reader.set_rcvhwm(1).unwrap();
    reader.connect(&tcp(port)).unwrap();
    (0..40).for_each(|_| gateway.post("", "", vec![0; 1 << 20]));
    reader.recv_bytes(0).unwrap();
    gateway.tool.interrupt().exits(1);
}
