//! Queues: each message goes to one reader, and waits until there is one.

use super::*;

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
        gateway.await_vacancy();
        leave(gateway.web_socket(""));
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
fn what_a_web_socket_has_not_confirmed_goes_to_the_next_subscriber_in_order() {
    let gateway = start_loop("queue", "");
    (0..30).for_each(|number| gateway.post("", JSON, number.to_string()));

    let mut socket = gateway.web_socket("");
    (0..10).for_each(|number| assert_eq!(next_event(&mut socket)["value"], number));
    confirm(&mut socket);
    leave(socket);

    // This one crashes while it handles message 19, so only that is repeated.
    let mut socket = gateway.web_socket("");
    socket.get_ref().set_nodelay(true).unwrap();
    (10..20).for_each(|number| assert_eq!(next_event(&mut socket)["value"], number));
    drop(socket);
    gateway.await_vacancy();

    gateway.post("", JSON, "30");
    let mut socket = gateway.web_socket("");
    (19..=30).for_each(|number| assert_eq!(next_event(&mut socket)["value"], number));
    confirm(&mut socket);
    leave(socket);
    gateway.tool.interrupt().exits(0);
}

#[test]
fn a_web_socket_that_asks_to_be_closed_confirms_all_that_it_was_sent() {
    let port = free_port();
    let gateway = Gateway::start(destination("queue", 0, port, ""), "");
    let mut sender = gateway.scene.start(format!("producer -b {port}"));
    let mut socket = gateway.web_socket("");
    sender.write(&numbers(0..2000));
    assert_eq!(next_event(&mut socket)["frames"][0], "0");
    socket.send("".into()).unwrap();
    let rest = Vec::from_iter(std::iter::from_fn(|| socket.read().ok()));
    let Some(tungstenite::Message::Close(Some(farewell))) = rest.last() else { panic!("{rest:?}") };
    assert_eq!(u16::from(farewell.code), 1000);

    let mut socket = gateway.web_socket("");
    sender.write("2000\n");
    let read = 1 + rest.iter().filter(|message| message.is_text()).count();
    assert_eq!(next_event(&mut socket)["frames"][0], read.to_string());
}

#[test]
fn a_pong_that_answers_no_ping_confirms_nothing() {
    let gateway = start_loop("queue", "");
    gateway.post("", JSON, "1");
    let mut socket = gateway.web_socket("");
    next_event(&mut socket);
    socket.send(tungstenite::Message::Pong(u64::MAX.to_be_bytes().to_vec().into())).unwrap();
    leave(socket);
    assert_eq!(next_event(&mut gateway.web_socket(""))["value"], 1);
}

#[test]
fn a_web_socket_that_answers_no_ping_is_sent_only_so_much() {
    let gateway = start_loop("queue", RAW);
    let socket = gateway.web_socket("");
    let mut connection = socket.get_ref().try_clone().unwrap();
    let reader = std::thread::spawn(move || std::io::copy(&mut connection, &mut std::io::sink()));
    // The outbox takes 64 of these, so it fills only if the subscriber's share is limited.
    let job = vec![b'x'; 1 << 20];
    let accepted =
        (0..100).take_while(|_| gateway.request("POST /destinations/D", "", &job).status == 202);
    assert!(accepted.count() < 100);
    socket.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
    assert!(reader.join().unwrap().unwrap() < 16 << 20);
}

#[test]
fn subscribers_that_come_and_go_in_a_flood_miss_nothing() {
    let port = free_port();
    let gateway = Gateway::start(destination("queue", 0, port, ""), "");
    let _sender = gateway.scene.feed(format!("producer -b {port}"), numbers(0..5000));
    for start in (0..5000).step_by(500) {
        let mut socket = gateway.web_socket("");
        for number in start..start + 500 {
            assert_eq!(next_event(&mut socket)["frames"][0], number.to_string());
        }
        confirm(&mut socket);
        leave(socket);
    }
}

#[test]
fn a_stopped_gateway_does_not_hide_what_a_stuck_reader_has_missed() {
    let (port, reader) = (free_port(), socket(zmq::PULL));
    let gateway = Gateway::start(destination("queue", port, 0, RAW), "");
    reader.set_rcvhwm(1).unwrap();
    reader.connect(&tcp(port)).unwrap();
    (0..40).for_each(|_| gateway.post("", "", vec![0; 1 << 20]));
    reader.recv_bytes(0).unwrap();
    gateway.tool.interrupt().exits(1).logs("too slow");
}

#[test]
fn a_sender_that_already_waits_is_not_dialled_at_the_start() {
    let port = free_port();
    let sender = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
    sender.set_nonblocking(true).unwrap();
    let gateway = Gateway::start(destination("queue", 0, port, ""), "");
    gateway.tool.interrupt().exits(0);
    assert!(sender.accept().is_err());

    // An address that cannot be bound is still reported at the start.
    gateway.scene.write("config.xml", destination("queue", 0, port, "").replace("localhost", "*"));
    gateway
        .scene
        .run(format!("gateway config.xml --listen {}", free_port()))
        .exits(2)
        .logs("already in use");
}
