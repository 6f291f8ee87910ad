//! Devices between reliable mode and the others.

use super::*;

#[test]
fn a_device_joins_every_mode_to_every_other() {
    let modes = ["plain", "pubsub", "reliable"];
    for (from, to) in modes.iter().flat_map(|from| modes.map(|to| (from, to))) {
        let scene = scene();
        let (_device, input, output) =
            scene.device(&format!("--in-mode {from} --out-mode {to} --wait-for 1"));
        let consumer = scene.start(format!("consumer -m {to} -c {output} -n 50"));
        let producer =
            scene.feed(format!("producer -m {from} -c {input} --wait-for 1"), numbers(0..50));
        let word = if (*from, to) == ("reliable", "reliable") { "done" } else { "sent" };
        producer.finish().exits(0).counts(&format!("50 {word}"));
        assert_eq!(consumer.finish().exits(0).output, numbers(0..50), "{from} to {to}");
    }
}

#[test]
fn a_device_owns_what_a_stock_program_pushes() {
    let scene = scene();
    let (device, input, output) = scene.device("--in-mode plain --tries 2 --failed failed -n 2");
    let worker = scene.start(format!("consumer -c {output} --until-done -- grep -q good"));
    let sender = socket(zmq::PUSH);
    sender.connect(&tcp(input)).unwrap();
    sender.send("good", 0).unwrap();
    sender.send_multipart([&b"bad"[..], b"\xff"], 0).unwrap();

    device.finish().exits(1).counts("1 done, 1 failed");
    worker.finish().exits(0).counts("1 done, 2 failed");
    assert_eq!(scene.read("failed"), "[\"bad\",{\"hex\":\"ff\"}]\n");
}

#[test]
fn a_producer_refuses_to_ask_for_outcomes_that_a_device_cannot_know() {
    let scene = scene();
    let (_last, middle, _) = scene.device("--out-mode plain");
    let first = free_port();
    let _relay = scene.start(format!("device --in {first} --out-connect {middle}"));
    for flag in ["--results", "-k", "--tries 2", "--failed f"] {
        let name = flag.split(' ').next().unwrap();
        let ended = scene.run(format!("producer -c {first} --message job {flag}"));
        ended.exits(2).logs(&format!("{name} needs to learn how each job ends"));
    }
}

#[test]
fn flags_are_refused_where_they_cannot_work() {
    let scene = scene();
    for (line, cause) in [
        ("device --in 0 --out 0 --tries 2", "give --tries to the producer"),
        ("device --in 0 --out 0 --failed f", "give --failed to the producer"),
        ("device --in 0 --out 0 --in-mode plain --until-done", "only in auto or reliable mode"),
        ("producer -b 0 -m plain -k", "-k works only in auto or reliable mode"),
        ("producer -b 0 -m plain --joblog f", "--joblog works only in auto or reliable mode"),
        ("producer -b 0 -m pubsub --tries 2", "--tries works only in auto or reliable mode"),
        ("producer -b 0 --when-full drop", "only in auto or plain mode"),
        ("consumer -b 0 --tries 2 -- true", "give --tries to fanpipe-producer"),
        ("consumer -b 0 gzip {}", "put -- before the command"),
        ("producer -b 0 --failed -", "name a file"),
        ("producer -b 0 --resume", "--joblog"),
        ("producer -b 0 --peer-timeout 1ms", "the least is 100ms"),
    ] {
        scene.run(line).exits(2).logs(cause);
        assert!(!scene.path("f").exists(), "{line}");
    }
}

#[test]
fn a_waiting_producer_says_why() {
    let scene = scene();
    let (_plain, wrong, _) = scene.device("-m plain");
    let (_device, input, output) = scene.device("");
    let waits = [
        (wrong, "this end is in reliable mode"),
        (input, "the device has no consumer yet"),
        (output, "both ends are senders"),
    ];
    let start = |(port, why)| (scene.start(format!("producer -c {port} --message job")), why);
    waits.map(start).iter().for_each(|(producer, why)| producer.await_log(why));
}

#[test]
fn a_device_that_has_left_is_not_blamed_on_the_mode() {
    let scene = scene();
    let (device, input, _) = scene.device("--linger 0s");
    let producer = scene.start(format!("producer -c {input}"));
    device.await_log("is here");
    device.interrupt().exits(0);
    producer.await_log("start `fanpipe-device -m reliable");
}
