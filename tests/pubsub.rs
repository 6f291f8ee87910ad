//! Pubsub mode, and devices that join it to plain mode.

use crate::support::*;

#[test]
fn wait_for_lets_every_subscriber_have_every_message() {
    let scene = Scene::in_mode("pubsub");
    for _ in 0..10 {
        let port = free_port();
        let producer = scene.feed(format!("producer -b {port} --wait-for 3"), numbers(0..15));
        for subscriber in [(); 3].map(|()| scene.start(format!("consumer -c {port} -n 15"))) {
            assert_eq!(subscriber.finish().exits(0).output, numbers(0..15));
        }
        producer.finish().exits(0).counts("15 sent");
    }
}

#[test]
fn wait_for_counts_the_subscribers_behind_a_device() {
    let scene = Scene::in_mode("pubsub");
    let (device, input, output) = scene.device("");
    let subscribe = || scene.start(format!("consumer -c {output} -n 15"));
    let early = [subscribe(), subscribe()];
    device.await_logs("a peer joined", 2);
    let producer = scene.feed(format!("producer -c {input} --wait-for 3"), numbers(0..15));
    producer.await_log("waiting for 3 subscriptions (--wait-for); 2 so far");

    for subscriber in early.into_iter().chain([subscribe()]) {
        assert_eq!(subscriber.finish().exits(0).output, numbers(0..15));
    }
}

#[test]
fn topics_pass_through_a_device_as_real_subscriptions() {
    let scene = Scene::in_mode("pubsub");
    let (_device, input, output) = scene.device("");
    let publisher = socket(zmq::XPUB);
    publisher.connect(&tcp(input)).unwrap();
    let consumer = scene.start(format!("consumer -c {output} --topic hex:6e65 -n 1"));
    assert_eq!(publisher.recv_bytes(0).unwrap(), b"\x01ne");

    publisher.send_multipart(["sport", "no"], 0).unwrap();
    consumer.await_log(r#"nothing matches the topic "ne""#);
    publisher.send_multipart(["news", "yes"], 0).unwrap();
    assert_eq!(consumer.finish().exits(0).output, "news\tyes\n");
    assert_eq!(publisher.recv_bytes(0).unwrap(), b"\x00ne");
}

#[test]
fn a_device_joins_plain_to_pubsub() {
    let scene = Scene::new();
    let (_device, input, output) = scene.device("--out-mode pubsub --wait-for 2");
    scene.run(format!("producer -c {input} --topic t --message hello")).exits(0);
    for subscriber in
        [(); 2].map(|()| scene.start(format!("consumer -m pubsub -c {output} --topic t -n 1")))
    {
        assert_eq!(subscriber.finish().exits(0).output, "t\thello\n");
    }
}

#[test]
fn a_device_joins_pubsub_to_plain() {
    let scene = Scene::new();
    let (_device, input, output) = scene.device("--in-mode pubsub");
    scene
        .feed(format!("producer -m pubsub -c {input} --wait-for 1"), numbers(0..15))
        .finish()
        .exits(0);
    assert_eq!(scene.run(format!("consumer -c {output} -n 15")).exits(0).output, numbers(0..15));
}

#[test]
fn a_stopped_subscriber_is_skipped_and_holds_up_nobody() {
    let (scene, port) = (Scene::in_mode("pubsub"), free_port());
    let mut producer = scene
        .start(format!("producer -b {port} --wait-for 2 --linger 100ms --socket-buffer 64KiB"));
    let [stopped, healthy] =
        [(); 2].map(|()| scene.start(format!("consumer -c {port} --socket-buffer 64KiB")));
    producer.write("first\n");
    stopped.await_lines(1);
    stopped.signal(Signal::STOP);

    producer.feed_and_close(std::io::Cursor::new(format!("{:0100}\n", 0).repeat(20_000)));
    producer.finish().exits(0).counts("20001 sent");
    // This is more than all the buffers on the way to the stopped subscriber can hold.
    healthy.await_lines(10_000);
}

#[test]
fn a_bound_publisher_does_not_wait_for_an_audience() {
    let ended = Scene::in_mode("pubsub").run("producer -b 0 --message hello");
    ended.exits(0).logs("nobody is subscribed").counts("1 sent");
}

#[test]
fn a_forwarding_subscriber_keeps_to_its_own_topic() {
    let (scene, first, second) = (Scene::in_mode("pubsub"), free_port(), free_port());
    let last = scene.start(format!("consumer -b {second} -n 2"));
    let _middle = scene.start(format!("consumer -c {first} --topic a --forward {second}"));
    let mut producer = scene.start(format!("producer -b {first} --wait-for 1"));
    producer.write("a1\n");
    last.await_lines(1);
    producer.write("b\na2\n");
    assert_eq!(last.finish().exits(0).output, "a1\na2\n");
}
