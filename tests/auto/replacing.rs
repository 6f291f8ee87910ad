//! A tool follows when the peer at an address is replaced by one of another kind.

use super::*;

/// Each kind follows each other kind.
const MODES: [&str; 7] = ["plain", "auto", "reliable", "plain", "reliable", "auto", "plain"];

#[test]
fn a_consumer_follows_its_sender() {
    for (ours, theirs) in [("-c", "-b"), ("-b", "-c")] {
        let (scene, port) = (Scene::in_default_mode(), free_port());
        let consumer = scene.start(format!("consumer {ours} {port}"));
        for (number, mode) in MODES.into_iter().enumerate() {
            let ended = scene.run(format!("producer {theirs} {port} -m {mode} --message {number}"));
            ended.exits(0).counts(if mode == "plain" { "1 sent" } else { "1 done" });
            consumer.await_lines(number + 1);
        }
        let ended = consumer.interrupt().exits(0);
        assert_eq!(ended.output, numbers(0..7));
        assert!(!ended.log.contains("handshake") && !ended.log.contains("broke"), "{}", ended.log);
    }
}

#[test]
fn a_producer_follows_its_receiver() {
    for (ours, theirs) in [("-c", "-b"), ("-b", "-c")] {
        let (scene, port) = (Scene::in_default_mode(), free_port());
        let mut producer = scene.start(format!("producer -v {ours} {port}"));
        for (number, mode) in MODES.into_iter().enumerate() {
            producer.write(&format!("{number}\n"));
            let ended = scene.run(format!("consumer {theirs} {port} -m {mode} -n 1")).exits(0);
            assert_eq!(ended.output, format!("{number}\n"));
            // A message for a standard receiver is lost if that has left unnoticed.
            if mode == "plain" {
                producer.await_logs("a peer left", number + 1);
            }
        }
        producer.feed_and_close(std::io::empty());
        producer.finish().exits(0).counts("4 done, 3 sent");
    }
}

#[test]
fn the_jobs_of_a_killed_worker_go_to_the_standard_receiver_in_its_place() {
    let (scene, port) = (Scene::in_default_mode(), free_port());
    let doomed = scene.start(format!("consumer -b {port} {}", gated_command(&scene)));
    let producer = scene.feed(format!("producer -c {port}"), numbers(0..10));
    await_starts(&scene, 1);
    drop(doomed);
    assert_eq!(sorted(&receive(&bound(zmq::PULL, port), 10)), numbers(0..10));
    producer.finish().exits(0).counts("10 sent");
}

#[test]
fn a_tunnel_that_hangs_up_costs_no_message_that_is_queued_for_a_standard_receiver() {
    let (scene, port) = (Scene::in_default_mode(), free_port());
    let mut producer = scene.start(format!("producer -v -c {port} --socket-buffer 4KiB"));
    let stopped = scene.start(format!("consumer -m plain -b {port} --socket-buffer 4KiB"));
    producer.await_log("speaks standard");
    stopped.signal(Signal::STOP);
    // The last of these cannot fit in the kernel's buffers, and so wait in ZeroMQ's queue.
    producer.write(&format!("{}last\n", format!("{:0999}\n", 0).repeat(500)));
    let top = scene.start("fanpipe top --json");
    top.await_output(r#""sent":501"#);
    drop(stopped);

    let tunnel = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
    (0..2).for_each(|_| drop(tunnel.accept().unwrap()));
    drop(tunnel);
    scene.start(format!("consumer -m plain -b {port}")).await_output("last");
}

#[test]
fn a_tool_whose_first_bytes_are_held_up_is_not_taken_for_a_standard_peer() {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    let (scene, port, relay_port) = (Scene::in_default_mode(), free_port(), free_port());
    let consumer = scene.start(format!("consumer -b {port}"));
    consumer.await_log("listening");
    let relay = std::net::TcpListener::bind(("127.0.0.1", relay_port)).unwrap();
    let _producer = scene.start(format!("producer -c {relay_port} --message job"));
    let (mut near, _) = relay.accept().unwrap();
    let mut far = TcpStream::connect(("127.0.0.1", port)).unwrap();

    // The consumer greets a silent peer as a standard one. By then the producer must have hung up.
    let mut greeting = [0; 10];
    far.read_exact(&mut greeting).unwrap();
    let _ = near.write_all(&greeting);
    let mut received = Vec::new();
    near.set_read_timeout(Some(TIMEOUT)).unwrap();
    let _ = near.read_to_end(&mut received);
    assert!(received.len() <= 10, "it went on with its handshake: {received:?}");
}
