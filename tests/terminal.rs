//! What the tools show on a terminal.

use crate::support::*;

#[test]
fn control_codes_in_a_message_are_escaped() {
    let (scene, port) = (Scene::new(), free_port());
    let consumer = scene.start_on_terminal(&format!("consumer -b {port} -n 1"));
    scene.feed(format!("producer -c {port}"), b"\x1b[2J\xc2\x9b\xff\t\xc3\xa9").finish().exits(0);
    let screen = consumer.finish().exits(0).output;
    assert!(screen.contains("\\u{1b}[2J\\u{9b}\\xff\té\r\n"), "{screen}");
    assert!(!screen.contains("queue"), "no progress line among the messages: {screen}");
}

#[test]
fn the_progress_line_shows_count_rate_queue_and_a_bar() {
    let (scene, port) = (Scene::new(), free_port());
    scene.write("jobs", numbers(0..20));
    let producer = scene.start_on_terminal(&format!("producer -c {port} --hwm 7 jobs"));
    producer.await_output("] 0%");
    producer.await_output("0 sent  0.0/s  queue 7/7");
}
