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

/// Skips other notices until this one comes.
fn await_notice(publisher: &zmq::Socket, notice: &[u8]) {
    while publisher.recv_bytes(0).unwrap() != notice {}
}

/// A stock publisher on a device's input, which shows what the device has subscribed to.
fn observer(input: u16) -> zmq::Socket {
    let publisher = socket(zmq::XPUB);
    publisher.connect(&tcp(input)).unwrap();
    publisher
}

fn assert_nobody_is_counted(scene: &Scene, input: u16) {
    let producer = scene.start(format!("producer -c {input} --wait-for 1 --topic h --message hi"));
    producer.await_log("(--wait-for); 0 so far");
}

#[test]
fn a_topic_that_is_given_twice_counts_once() {
    let (scene, port) = (Scene::in_mode("pubsub"), free_port());
    let _consumer = scene.start(format!("consumer -c {port} --topic h --topic h"));
    let producer = scene.start(format!("producer -b {port} --wait-for 2 --topic h --message hi"));
    producer.await_log("(--wait-for); 1 so far");
}

#[test]
fn a_subscriber_that_repeated_a_topic_does_not_count_once_it_has_gone() {
    let scene = Scene::in_mode("pubsub");
    let (_device, input, output) = scene.device("");
    let publisher = observer(input);
    for cancels in [true, false] {
        let subscriber = socket(zmq::SUB);
        subscriber.connect(&tcp(output)).unwrap();
        subscriber.set_subscribe(b"h").unwrap();
        subscriber.set_subscribe(b"h").unwrap();
        subscriber.set_subscribe(b"last").unwrap();
        await_notice(&publisher, b"\x01last");
        if cancels {
            for topic in ["h", "h", "last"] {
                subscriber.set_unsubscribe(topic.as_bytes()).unwrap();
            }
        } else {
            drop(subscriber);
        }
        await_notice(&publisher, b"\x00h");
        assert_nobody_is_counted(&scene, input);
    }
}

#[test]
fn subscribers_behind_two_devices_do_not_count_once_they_have_gone() {
    let scene = Scene::in_mode("pubsub");
    let ((_first, input, middle), output) = (scene.device(""), free_port());
    let _second = scene.start(format!("device --in-connect {middle} --out {output}"));
    let publisher = observer(input);
    let [one, other] = [(); 2].map(|()| scene.start(format!("consumer -c {output} --topic h")));
    scene.run(format!("producer -c {input} --wait-for 2 --topic h --message both")).exits(0);
    one.await_output("both");
    one.interrupt().exits(0);
    scene.run(format!("producer -c {input} --wait-for 1 --topic h --message still")).exits(0);
    other.await_output("still");

    await_notice(&publisher, b"\x01h");
    other.interrupt().exits(0);
    await_notice(&publisher, b"\x00h");
    assert_nobody_is_counted(&scene, input);
}

#[test]
fn a_publisher_that_connects_forgets_a_subscriber_that_has_gone() {
    let (scene, port) = (Scene::in_mode("pubsub"), free_port());
    let input = free_port();
    let _device = scene.start(format!("device --in {input} --out-connect {port}"));
    let publisher = observer(input);
    let consumer = scene.start(format!("consumer -b {port} --topic h"));
    await_notice(&publisher, b"\x01h");
    consumer.interrupt().exits(0);
    await_notice(&publisher, b"\x00h");
    assert_nobody_is_counted(&scene, input);
}
