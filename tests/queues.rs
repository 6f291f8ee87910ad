//! High-water marks, size limits and pacing.

use std::io::Read;
use std::time::{Duration, Instant};

use crate::support::*;

#[test]
fn the_mark_is_exact_while_there_is_no_receiver() {
    let (scene, port) = (Scene::new(), free_port());
    for (flags, queued) in
        [("", 1000), ("--hwm 7", 7), ("--hwm-bytes 650", 10), ("--hwm-bytes 1", 1)]
    {
        let producer =
            scene.start(format!("producer -c {port} --counter --echo --linger 0s {flags}"));
        producer.await_log("the queue is full");
        let ended = producer.interrupt().exits(130).counts(&format!("0 sent, {queued} left"));
        assert_eq!(ended.output, numbers(0..queued));
    }
}

#[test]
fn when_full_drop_keeps_the_oldest_and_counts_the_rest() {
    let (scene, port) = (Scene::new(), free_port());
    let producer =
        scene.feed(format!("producer -c {port} --hwm 5 --when-full drop"), numbers(0..20));
    producer.await_log("being dropped");
    assert_eq!(scene.run(format!("consumer -b {port} -n 5")).output, numbers(0..5));
    producer.finish().exits(1).counts("5 sent, 15 dropped");
}

#[test]
fn a_plain_worker_fills_its_slots_at_once_through_a_short_queue() {
    let (scene, port) = (Scene::new(), free_port());
    let _producer = scene.feed(format!("producer -c {port}"), "2\n".repeat(60));
    let started = Instant::now();
    scene.run(format!("consumer -b {port} --hwm 1 -j 60 -n 60 -- sleep {{}}")).exits(0);
    assert!(started.elapsed() < Duration::from_millis(4500), "{:?}", started.elapsed());
}

/// The same bytes again and again.
pub struct Endless(pub Vec<u8>, pub usize);

impl Read for Endless {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = (&self.0[self.1..]).read(buffer)?;
        self.1 = (self.1 + length) % self.0.len();
        Ok(length)
    }
}

#[test]
fn memory_levels_off_at_the_mark() {
    let scene = Scene::new();
    let mut producer = scene.start(format!("producer -c {} --hwm-bytes 32MiB", free_port()));
    producer.feed_and_close(Endless([vec![b'x'; 100_000], vec![b'\n']].concat(), 0));
    producer.await_log("the queue is full (335 messages");
    assert!(producer.peak_megabytes() < 32 + 24, "{} MB", producer.peak_megabytes());
}

#[test]
fn a_huge_line_is_skipped_and_named_in_bounded_memory() {
    let (scene, port) = (Scene::new(), free_port());
    let mut producer = scene.start(format!("producer -c {port}"));
    let huge = Endless(vec![b'x'; 1 << 20], 0).take(1 << 30);
    producer.feed_and_close(b"before\n".chain(huge).chain(&b"\nafter\n"[..]));
    producer.await_log("skipped line 2 of stdin: it is over --max-size (64.0 MiB)");
    producer.await_log("waiting for a receiver");
    assert!(producer.peak_megabytes() < 64 + 32, "{} MB", producer.peak_megabytes());

    assert_eq!(scene.run(format!("consumer -b {port} -n 2")).output, "before\nafter\n");
    producer.finish().exits(1).counts("2 sent, 1 dropped");
}

#[test]
fn an_oversize_message_from_the_network_is_dropped_alone() {
    let (scene, port) = (Scene::new(), free_port());
    let consumer = scene.start(format!("consumer -b {port} --max-size 10 -n 2"));
    let sender = socket(zmq::PUSH);
    sender.connect(&tcp(port)).unwrap();
    sender.send("0123456789", 0).unwrap();
    sender.send("0123456789a", 0).unwrap();
    sender.send_multipart(vec![""; 100_000], 0).unwrap();
    sender.send("last", 0).unwrap();
    assert_eq!(consumer.finish().exits(1).counts("2 done, 2 dropped").output, "0123456789\nlast\n");
}

#[test]
fn an_interval_paces_numbered_messages() {
    let (scene, port, start) = (Scene::new(), free_port(), Instant::now());
    let consumer = scene.start(format!("consumer -b {port} -n 4"));
    scene.run(format!("producer -c {port} --counter --message 'job {{n}}' -i 100ms -n 4")).exits(0);
    assert!(start.elapsed() >= Duration::from_millis(290));
    assert_eq!(consumer.finish().output, "job 0\njob 1\njob 2\njob 3\n");
}
