//! Who gets which message in plain mode.

use std::io::Read;

use crate::support::*;

#[test]
fn a_device_deals_round_robin() {
    let scene = Scene::new();
    let (_device, input, output) = scene.device("--wait-for 4");
    let producer = scene.feed(format!("producer -c {input}"), numbers(0..400));
    let consumers = [(); 4].map(|()| scene.start(format!("consumer -c {output} -n 100")));
    producer.finish().exits(0).counts("400 sent");

    let mut shares = consumers.map(|consumer| consumer.finish().exits(0).counts("100 done").output);
    shares.sort();
    for (first, share) in (0..4).zip(shares) {
        assert_eq!(share, (first..400).step_by(4).map(|n| format!("{n}\n")).collect::<String>());
    }
}

#[test]
fn each_receiver_gets_an_equal_share_whichever_side_binds() {
    let (scene, bound, connected) = (Scene::new(), free_port(), free_port());
    let consumers = [format!("-c {bound}"), format!("-c {bound}"), format!("-b {connected}")]
        .map(|endpoint| scene.start(format!("consumer {endpoint} -n 10")));
    scene.run(format!("producer -b {bound} -c {connected} --wait-for 3 --counter -n 30")).exits(0);
    let received = consumers.map(|consumer| consumer.finish().exits(0).output);
    assert_eq!(sorted(&received.concat()), numbers(0..30));
}

#[test]
fn producers_fan_in_through_chained_devices_that_start_last() {
    let (scene, first, second, last) = (Scene::new(), free_port(), free_port(), free_port());
    let producers = [0..100, 100..200, 200..300]
        .map(|range| scene.feed(format!("producer -c {first}"), numbers(range)));
    let consumer = scene.start(format!("consumer -b {last} -n 300"));
    producers[0].await_log(&format!(
        "start `fanpipe-device -m plain --in {first}` or `fanpipe-consumer -m plain -b {first}`"
    ));

    let _far = scene.start(format!("device --in-connect {second} --out-connect {last}"));
    let _near = scene.start(format!("device --in {first} --out {second}"));
    assert_eq!(sorted(&consumer.finish().exits(0).output), numbers(0..300));
    for producer in producers {
        producer.finish().exits(0).counts("100 sent");
    }
}

#[test]
fn a_trickle_is_served_in_turn_with_a_flood() {
    let (scene, port) = (Scene::new(), free_port());
    let consumer = scene.start(format!("consumer -b {port} --delay 10ms"));
    let _flood = scene.start(format!("producer -c {port} --counter --message flood"));
    consumer.await_output("flood");
    scene.run(format!("producer -c {port} --message trickle")).exits(0);
    // If it had to wait behind the flood, it would arrive minutes later.
    consumer.await_output("trickle");
}

#[test]
fn forwarding_makes_further_stages() {
    let (scene, first, second, third) = (Scene::new(), free_port(), free_port(), free_port());
    let doubler = scene.start(format!(
        r"consumer -b {first} -n 2 --forward {second} -- printf '%s-1\n%s-2\n' {{}} {{}}"
    ));
    let relay = scene.start(format!("consumer -b {second} -n 4 --forward {third}"));
    let printer = scene.start(format!("consumer -b {third} -n 4"));
    scene.run(format!("producer -c {first} --message a --message b")).exits(0);

    assert_eq!(printer.finish().exits(0).output, "a-1\na-2\nb-1\nb-2\n");
    doubler.finish().exits(0).counts("2 sent");
    relay.finish().exits(0).counts("4 sent");
}

fn slow_consumer_gets_the_tail(endpoint: &str, flags: &str) {
    let scene = Scene::new();
    let lines: String = (0..100_000).map(|n| format!("{n:063}\n")).collect();
    let (mut output, stdout) = std::io::pipe().unwrap();
    let consumer = Tool::start(
        scene.command(&format!("consumer -b {endpoint} -n 100000 {flags}")).stdout(stdout),
    );
    let producer = scene.feed(format!("producer -c {endpoint} {flags}"), lines.clone());
    let reader = std::thread::spawn(move || {
        let mut received = Vec::new();
        while output.by_ref().take(16 * 1024).read_to_end(&mut received).unwrap() > 0 {
            // This sleep simulates a slow reader. It does not wait for an event.
            std::thread::sleep(std::time::Duration::from_millis(3));
        }
        received
    });
    producer.finish().exits(0).counts("100000 sent");
    consumer.finish().exits(0);
    assert!(reader.join().unwrap() == lines.as_bytes());
}

#[test]
fn a_slow_consumer_gets_the_tail_over_tcp() {
    slow_consumer_gets_the_tail(&free_port().to_string(), "");
}

#[test]
fn a_slow_consumer_gets_the_tail_over_ipc() {
    slow_consumer_gets_the_tail("ipc://socket", "");
}

#[test]
fn a_slow_consumer_gets_the_tail_through_small_buffers() {
    slow_consumer_gets_the_tail("ipc://socket", "--socket-buffer 4KiB --hwm 100");
}

#[test]
fn messages_stranded_by_a_vanished_receiver_are_no_success() {
    let (scene, port) = (Scene::new(), free_port());
    let consumer = scene.start(format!("consumer -b {port} --socket-buffer 4KiB"));
    let mut producer = scene.start(format!("producer -c {port} --socket-buffer 4KiB --linger 0s"));
    producer.write("first\n");
    consumer.await_lines(1);
    consumer.signal(Signal::STOP);
    producer.feed_and_close(std::io::Cursor::new(format!("{:01000}\n", 0).repeat(500)));
    producer.await_log("take the last messages");
    drop(consumer);
    producer.finish().exits(1).logs("went away");
}

#[test]
fn an_absent_endpoint_gets_no_share() {
    let (scene, live, absent) = (Scene::new(), free_port(), free_port());
    let consumer = scene.start(format!("consumer -b {live} -n 5000"));
    scene.feed(format!("producer -c {absent} -c {live}"), numbers(0..5000)).finish().exits(0);
    assert_eq!(consumer.finish().exits(0).output, numbers(0..5000));
}

#[test]
fn the_others_resume_when_the_device_restarts() {
    let scene = Scene::new();
    let (device, input, output) = scene.device("");
    let consumer = scene.start(format!("consumer -c {output} -n 2"));
    let mut producer = scene.start(format!("producer -v -c {input}"));
    producer.write("before\n");
    consumer.await_lines(1);

    drop(device);
    producer.await_log("a peer left");
    producer.write("after\n");
    let _device = scene.start(format!("device --in {input} --out {output}"));
    assert_eq!(consumer.finish().exits(0).output, "before\nafter\n");
}

#[test]
fn a_peer_of_the_wrong_type_can_be_replaced() {
    for (right, wrong) in [("plain", "pubsub"), ("pubsub", "plain")] {
        let scene = Scene::in_mode(right);
        let (device, input, output) = scene.device(&format!("-m {wrong}"));
        let producer = scene.start(format!("producer -c {input} --wait-for 1 --message hello"));
        let consumer = scene.start(format!("consumer -c {output} -n 1"));
        for tool in [&producer, &consumer] {
            tool.await_log(&format!("this end is in {right} mode"));
        }

        drop(device);
        let _device = scene.start(format!("device --in {input} --out {output}"));
        assert_eq!(consumer.finish().exits(0).output, "hello\n");
        producer.finish().exits(0);
    }
}

#[test]
fn a_quiet_sender_gets_its_turn_at_once() {
    let (scene, port) = (Scene::new(), free_port());
    let consumer = scene.start(format!("consumer -v -b {port} --delay 100ms"));
    let _flood = scene.start(format!("producer -c {port} --counter"));
    let mut quiet = scene.start(format!("producer -c {port}"));
    consumer.await_logs("a peer joined", 2);
    let before = consumer.await_lines(3).lines().count();
    quiet.write("quiet\n");
    consumer.await_output("quiet");
    let turn = consumer.output().lines().position(|line| line == "quiet").unwrap();
    assert!(turn < before + 40, "{turn}");
}

#[test]
fn a_producer_fails_when_its_receiver_dies_with_messages_unsent() {
    let (scene, port) = (Scene::new(), free_port());
    let mut producer = scene.start(format!("producer -b {port} --socket-buffer 4KiB"));
    let consumer = scene.start(format!("consumer -c {port} --socket-buffer 4KiB"));
    producer.write("first\n");
    consumer.await_lines(1);
    consumer.signal(Signal::STOP);
    producer.feed_and_close(std::io::Cursor::new(format!("{:01000}\n", 0).repeat(500)));
    producer.await_log("waiting for the receivers to take the last messages");
    drop(consumer);
    producer.finish().exits(1).logs("some messages that count as sent never left");
}

#[test]
fn a_receiver_that_comes_back_during_the_flush_gets_the_last_message() {
    let scene = Scene::new();
    let receiver = |name: &str| {
        let receiver = socket(zmq::PULL);
        receiver.set_rcvhwm(1).unwrap();
        receiver.bind(&format!("ipc://{}", scene.path(name).display())).unwrap();
        receiver
    };
    let (steady, leaving) = (receiver("steady"), receiver("returning"));
    // Each share is more than the kernel holds, and less than ZeroMQ's queue does.
    let lines: String = (0..1600).map(|number| format!("{number:01000}\n")).collect();
    let producer = scene.feed("producer -v -c ipc://steady -c ipc://returning --wait-for 2", lines);
    producer.await_log("waiting for the receivers to take the last messages");
    drop(leaving);
    producer.await_log("a peer left");
    let returned = receiver("returning");
    producer.await_logs("a peer joined", 3);

    let is_last = |line: Vec<u8>| line.ends_with(b"1598") || line.ends_with(b"1599");
    while !is_last(steady.recv_bytes(0).unwrap()) {}
    // A flush that overlooked the new connection would close it now, while this receiver is slow.
    while !is_last(returned.recv_bytes(0).unwrap()) {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    producer.finish().exits(0);
}
