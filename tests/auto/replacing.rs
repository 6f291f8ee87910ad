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
