//! From bytes to messages and back.

use crate::support::*;

/// Sends `input` from a file, and returns how the producer and the consumer ended.
fn pass(input: &[u8], producer: &str, consumer: &str) -> (Ended, Ended) {
    let (scene, port) = (Scene::new(), free_port());
    scene.write("input", input);
    let consumer = scene.start(format!("consumer -b {port} {consumer}"));
    (scene.run(format!("producer -c {port} input {producer}")), consumer.finish().exits(0))
}

#[test]
fn a_list_gives_the_same_jobs_however_it_was_saved() {
    let utf16 = |encode: fn(u16) -> [u8; 2]| {
        "\u{feff}one\r\ntwö\r\n three \r\n".encode_utf16().flat_map(encode).collect()
    };
    let saved: [Vec<u8>; 7] = [
        "one\ntwö\n three ".into(),
        "one\r\ntwö\r\n three \r\n".into(),
        "\u{feff}one\ntwö\n three \n".into(),
        "\u{feff}one\n\u{feff}twö\n three \n".into(),
        "\none\n\r\n\ntwö\n three \n\n".into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    for input in saved {
        let (producer, consumer) = pass(&input, "", "-n 3");
        producer.exits(0).logs("3 sent");
        assert_eq!(consumer.output, "one\ntwö\n three \n");
    }
}

#[test]
fn empty_lines_are_counted() {
    pass(b"a\n\n\r\nb\n", "", "-n 2").0.exits(0).counts("2 sent, 2 empty lines skipped");
}

#[test]
fn a_delimiter_keeps_every_byte() {
    let (_, consumer) = pass(b"\xff\xfea\r\n\n\xff", r"--delimiter '\n'", "-0 -n 3");
    assert_eq!(consumer.bytes, b"\xff\xfea\r\0\0\xff\0");
    let (_, consumer) = pass(b"a\nb\0c\0", "-0", "--delimiter , -n 2");
    assert_eq!(consumer.output, "a\nb,c,");
}

#[test]
fn frames_carry_multipart_and_binary_messages() {
    let json = "[\"a\\nb\",\"\",{\"hex\":\"00ff\"}]\n[\"é\"]\n";
    assert_eq!(pass(json.as_bytes(), "--format frames", "--format frames -n 2").1.output, json);
}

#[test]
fn a_blurred_boundary_is_warned_of_once() {
    let (_, consumer) = pass(b"a\nb\0c\nd\0", "-0", "-n 2");
    assert_eq!(consumer.log.matches("--format frames keeps every boundary").count(), 1);
}

#[test]
fn bad_json_stops_the_producer_after_what_came_before() {
    for bad in ["oops", "[]", "[1]", r#"[{"hex":"xy"}]"#, r#"["cut"#] {
        let input = format!("[\"a\"]\n\n[\"b\"]\n{bad}\n[\"c\"]\n");
        let (producer, consumer) = pass(input.as_bytes(), "--format frames", "-n 2");
        producer.exits(2).logs("cannot read input: line 4: ").logs("2 sent");
        assert_eq!(consumer.output, "a\nb\n");
    }
}

#[test]
fn lines_flow_as_they_come_however_short() {
    let (scene, port) = (Scene::new(), free_port());
    let consumer = scene.start(format!("consumer -b {port}"));
    let mut producer = scene.start(format!("producer -c {port}"));
    producer.write("1\n");
    assert_eq!(consumer.await_lines(1), "1\n");
    producer.write("2\n");
    assert_eq!(consumer.await_lines(2), "1\n2\n");
}

#[test]
fn message_leaves_stdin_to_the_shell_loop() {
    let (scene, port) = (Scene::new(), free_port());
    let consumer = scene.start(format!("consumer -b {port} -n 3"));
    let producer = env!("CARGO_BIN_EXE_fanpipe-producer");
    let script =
        format!(r#"sh -c 'while read -r x; do "$0" -c {port} --message "$x"; done' '{producer}'"#);
    scene.feed(script, numbers(0..3)).finish().exits(0);
    assert_eq!(sorted(&consumer.finish().output), numbers(0..3));
}

#[test]
fn files_are_sent_one_after_another() {
    let (scene, port) = (Scene::new(), free_port());
    scene.write("first", "a");
    scene.write("last", "\u{feff}c\n");
    let consumer = scene.start(format!("consumer -b {port} -n 3"));
    scene.feed(format!("producer -c {port} first - last"), "b\n").finish().exits(0);
    assert_eq!(consumer.finish().output, "a\nb\nc\n");
}

#[test]
fn a_nul_delimited_list_that_is_read_as_lines_gets_a_warning() {
    Scene::new().feed("producer -b 0", "one\0two\0").await_log("use -0");
}
