//! Signals, closed pipes and other endings.

use std::io::{BufRead, BufReader};

use crate::support::*;

#[test]
fn a_full_device_ends_within_linger_and_says_what_was_left() {
    let scene = Scene::new();
    let (device, input, _) = scene.device("--hwm 10 --linger 100ms");
    scene.feed(format!("producer -c {input}"), numbers(0..15)).finish().exits(0);
    device.await_log("the queue is full");
    device.signal(Signal::TERM);
    device.finish().exits(1).logs("at least 5 more").counts("0 sent, 10 left");
}

#[test]
fn a_producer_that_is_idle_on_stdin_ends_at_once() {
    let producer = Scene::new().start("producer -b 0 --linger 1h");
    producer.await_log("listening");
    producer.interrupt().exits(130).counts("0 sent");
}

#[test]
fn a_producer_whose_input_had_ended_exits_1_for_what_is_left() {
    let producer = Scene::new().feed("producer -b 0 --linger 0s --hwm 3", numbers(0..3));
    producer.await_log("waiting for a receiver");
    producer.interrupt().exits(1).counts("0 sent, 3 left");
}

#[test]
fn the_queue_drains_during_linger() {
    let (scene, port) = (Scene::new(), free_port());
    let producer = scene.start(format!("producer -c {port} --counter --hwm 5 --linger 1h"));
    producer.await_log("the queue is full");
    producer.signal(Signal::INT);
    producer.await_log("stopping");
    assert_eq!(scene.run(format!("consumer -b {port} -n 5")).output, numbers(0..5));
    producer.finish().exits(130).counts("5 sent");
}

#[test]
fn a_second_signal_does_not_wait_for_linger() {
    let producer = Scene::new().start("producer -b 0 --counter --linger 1h");
    producer.await_log("the queue is full");
    producer.signal(Signal::INT);
    producer.await_log("a second Ctrl-C stops at once");
    producer.interrupt_again().exits(130).counts("0 sent, 1000 left");
}

/// A worker that has been signalled while the first of three jobs waits for a file named `go`.
fn signalled_worker(scene: &Scene) -> Tool {
    let port = free_port();
    scene.write("job", "echo $$ > pid; until [ -e go ]; do sleep 0.01; done; echo $1");
    let worker = scene.start(format!("consumer -b {port} --linger 0s --hwm 2 -- sh job {{}}"));
    scene.feed(format!("producer -c {port}"), numbers(0..3)).finish().exits(0);
    worker.await_log("the queue is full");
    eventually("the job's start", || scene.read("pid").ends_with('\n'));
    worker.signal(Signal::INT);
    worker.await_log("stopping");
    worker
}

#[test]
fn the_first_signal_lets_a_running_command_finish() {
    let scene = Scene::new();
    let worker = signalled_worker(&scene);
    scene.write("go", "");
    assert_eq!(worker.finish().exits(1).counts("1 done, 2 left").output, "0\n");
}

#[test]
fn the_second_signal_takes_the_commands_along() {
    let scene = Scene::new();
    signalled_worker(&scene).interrupt_again().exits(130).counts("0 done, 3 left");
    eventually("the command's end", || !is_running(scene.read("pid").trim()));
}

#[test]
fn nohup_is_honoured() {
    let (scene, port) = (Scene::new(), free_port());
    let consumer =
        scene.start(format!("nohup '{}' -b {port} -n 1", env!("CARGO_BIN_EXE_fanpipe-consumer")));
    consumer.await_log("listening");
    consumer.signal(Signal::HUP);
    scene.run(format!("producer -c {port} --message alive")).exits(0);
    assert_eq!(consumer.finish().exits(0).output, "alive\n");
}

#[test]
fn a_consumer_exits_quietly_when_its_reader_goes() {
    for command in ["", "-- echo {}", "-j 2 -- echo {}"] {
        for messages in ["--message 0", "--counter --message 0"] {
            let (scene, port) = (Scene::new(), free_port());
            let (output, stdout) = std::io::pipe().unwrap();
            let consumer = Tool::start(
                scene.command(&format!("consumer -q -b {port} {command}")).stdout(stdout),
            );
            let _producer = scene.start(format!("producer -c {port} {messages}"));
            assert_eq!(BufReader::new(output).lines().next().unwrap().unwrap(), "0");
            assert_eq!(consumer.finish().exits(0).log, "");
        }
    }
}

#[test]
fn a_full_disk_is_an_error() {
    let (scene, port) = (Scene::new(), free_port());
    let full = std::fs::File::create("/dev/full").unwrap();
    let consumer = Tool::start(scene.command(&format!("consumer -b {port}")).stdout(full));
    scene.run(format!("producer -c {port} --message hello")).exits(0);
    consumer.finish().exits(1).logs("No space left").counts("0 done, 1 left");
}

#[test]
fn idle_timeout_does_not_count_time_at_work() {
    let (scene, port) = (Scene::new(), free_port());
    let producer = scene.start(format!("producer -b {port} --message 2.5"));
    producer.await_log("listening");
    scene
        .run(format!("consumer -c {port} --idle-timeout 2s -- sleep {{}}"))
        .exits(0)
        .counts("1 done");
    scene.run("device --in 0 --out 0 --idle-timeout 10ms").exits(0).counts("0 sent");
}

#[test]
fn a_stopping_worker_is_dealt_nothing_more() {
    let (scene, port) = (Scene::new(), free_port());
    let mut producer = scene.start(format!("producer -v -b {port}"));
    let stopping = scene.start(format!("consumer -c {port} -n 1 --delay 1h"));
    producer.write("first\n");
    producer.await_log("a peer left");
    producer.feed_and_close(std::io::Cursor::new(numbers(0..10)));
    assert_eq!(scene.run(format!("consumer -c {port} -n 10")).output, numbers(0..10));
    drop(stopping);
}

#[test]
fn a_producer_sends_what_it_has_taken_in_when_nobody_reads_its_echo() {
    let (scene, port) = (Scene::new(), free_port());
    let (output, stdout) = std::io::pipe().unwrap();
    let line = format!("producer -c {port} --counter --echo --hwm 5");
    let producer = Tool::start(scene.command(&line).stdout(stdout));
    producer.await_log("the queue is full");
    drop(output);
    producer.await_log("the input stops here");
    assert_eq!(scene.run(format!("consumer -b {port} -n 5")).output, numbers(0..5));
    producer.finish().exits(0).counts("5 sent");
}
