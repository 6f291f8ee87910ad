//! The producer's `--format csv` and `--header`.

use crate::support::*;

const JOBS: &str =
    "{\"id\":\"007\",\"note\":\"a, \\\"b\\\";\\nc\"}\n{\"id\":\"2\",\"note\":\"é\"}\n";

/// Sends the files, and returns the producer, whose output is the jobs that it took in.
fn echo(files: &[&[u8]], flags: &str) -> Ended {
    let (scene, port) = (Scene::new(), free_port());
    let names: Vec<_> = (1..=files.len()).map(|number| format!("{number}.csv")).collect();
    names.iter().zip(files).for_each(|(name, contents)| scene.write(name, contents));
    let _consumer = scene.start(format!("consumer -b {port}"));
    scene.run(format!("producer -c {port} --format csv --echo {flags} {}", names.join(" ")))
}

#[test]
fn a_table_gives_the_same_jobs_however_it_was_saved() {
    let table = |sep: &str, end: &str| {
        format!("id{sep}note{end}007{sep}\"a, \"\"b\"\";\nc\"{end}2{sep}é{end}")
    };
    let plain = table(",", "\n");
    let utf16 = |encode: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{}", table("\t", "\r\n")).encode_utf16().flat_map(encode).collect()
    };
    let saved: [Vec<u8>; 13] = [
        plain.clone().into(),
        plain.trim_end().into(),
        table(";", "\r\n").into(),
        table("\t", "\r").into(),
        table(",", ",,\n").into(),
        table(";", "\n;\n\n \n").into(),
        format!("\n,,,\n{plain},,,\n").into(),
        format!("\u{feff}{plain}").into(),
        format!("\u{feff}sep=;\r\n{}", table(";", "\r\n")).into(),
        format!("sep=|\n{}", table("|", "\n")).into(),
        plain.replace("id,note", "\"id\",\"note\"").replace('é', "\"é\"").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    for input in saved {
        let producer = echo(&[&input], "--header").exits(0);
        assert_eq!(producer.output, JOBS, "{}", input.escape_ascii());
    }
}

#[test]
fn without_a_header_each_field_is_a_frame() {
    let producer =
        echo(&[b"1234567890123456789012345,\" a \",\n\n5\" disk,\"\",=1\n"], "").exits(0);
    let jobs = "[\"1234567890123456789012345\",\" a \",\"\"]\n[\"5\\\" disk\",\"\",\"=1\"]\n";
    assert_eq!(producer.output, jobs);
    producer.counts("2 sent, 1 empty line skipped");
}

#[test]
fn the_second_row_settles_a_doubtful_separator() {
    let producer = echo(&[b"a;b, c\n\n1;2\n"], "--header").exits(0);
    assert_eq!(producer.output, "{\"a\":\"1\",\"b, c\":\"2\"}\n");
}

#[test]
fn a_bad_start_of_any_file_is_refused_before_a_job_is_sent() {
    let cases: [(&[u8], &str, &str); 9] = [
        (b"Report\na,b\n1,2\n", "line 2", "if line 1 is a title"),
        (b"Report\r\n\r\na;b\r\n1;2\r\n", "line 3", "if line 1 is a title"),
        (b"Report,,\n,,\na,b,c\n1,2,3\n", "line 3", "if line 1 is a title"),
        (b",,Report\na,b,c\n", "line 1", "a title above the header"),
        (b"\na,b,a\n1,2,3\n", "line 2", "\"a\" is repeated, in columns 1 and 3"),
        (b"a;b,c\n1;2,5\n", "line 1", "`sep=;`"),
        (b"a,b\n\xe9,2\n", "line 2", "not UTF-8"),
        (b"a\0,\0b\0\n\0", "line 1", "not UTF-8"),
        (b"\"a,b\n1,2\n", "line 1", "not closed"),
    ];
    for (input, line, cause) in cases {
        let producer = echo(&[b"a,b\n1,2\n", input], "--header").exits(2);
        assert_eq!(producer.logs(&format!("2.csv: {line}:")).logs(cause).output, "");
    }
    assert_eq!(echo(&[b"Report\n1;2\n"], "").exits(2).logs("is a title").output, "");
}

#[test]
fn a_bad_row_stops_the_producer_after_what_came_before() {
    for (row, cause) in [
        ("5", "the row has 1 field, but line 1 has 2"),
        ("5,6,7", "the row has 3 fields"),
        ("5,\"6\n7,8\n", "a field starts with a quote that is not closed"),
        ("5,\"6\n7,\"8\"\n", "a field starts with a quote that is not closed"),
    ] {
        let producer = echo(&[format!("1,\"\r\n\"\r\n3,4\r\n{row}").as_bytes()], "").exits(2);
        let producer = producer.logs(&format!("line 4: {cause}"));
        assert_eq!(producer.output, "[\"1\",\"\\r\\n\"]\n[\"3\",\"4\"]\n");
    }
}

#[test]
fn doubtful_rows_are_sent_unchanged_with_a_warning() {
    let producer = echo(&[b"a,b\n1,2\na,b\n"], "--header").exits(0);
    producer.logs("line 3 looks like another header").counts("2 sent");
}

#[test]
fn several_lines_above_the_header_are_named_as_a_title() {
    for input in ["Report\nMarch\na,b\n", "Report\nMarch\n\na;b\n", "Report,\nMarch,\na,b\n"] {
        let producer = echo(&[input.as_bytes()], "--header").exits(2);
        assert_eq!(producer.logs("if line 1 is a title").output, "");
    }
}

#[test]
fn a_row_over_the_size_limit_is_skipped() {
    let input = format!("a,b\n1,\"{}\"\n3,4\n", "x\n".repeat(500_000));
    let producer = echo(&[input.as_bytes()], "--header --max-size 100").exits(1);
    assert_eq!(producer.logs("skipped line 2 of 1.csv").output, "{\"a\":\"3\",\"b\":\"4\"}\n");
}

#[test]
fn each_file_has_its_own_header() {
    let files: [&[u8]; 4] = [b"a,b\n1,2\n", b"", b"a,b\n", b"c;a\n3;4\n"];
    let producer = echo(&files, "--header").exits(0);
    assert_eq!(producer.output, "{\"a\":\"1\",\"b\":\"2\"}\n{\"c\":\"3\",\"a\":\"4\"}\n");
    echo(&files, "--header -m reliable --failed f").exits(2).logs("4.csv: its columns differ");
}

#[test]
fn a_row_from_a_slow_pipe_is_sent_at_once() {
    let (scene, port) = (Scene::new(), free_port());
    let consumer = scene.start(format!("consumer -b {port}"));
    let mut producer = scene.start(format!("producer -c {port} --format csv --header"));
    producer.write("a;b\n1;2\n3;\"x");
    consumer.await_output("{\"a\":\"1\",\"b\":\"2\"}\n");
    producer.write("\ny\"\r");
    consumer.await_output("{\"a\":\"3\",\"b\":\"x\\ny\"}\n");
}

#[test]
fn failed_rows_can_be_sent_again_and_resumed() {
    for (flags, header) in [("", ""), ("--header", "id,\"x;y\"\n")] {
        let (scene, port) = (Scene::in_mode("reliable"), free_port());
        let rows = "1\tgood\n007\t\"bad, \"\"b\"\"\nc\"\n3\tbad;\n";
        scene.write("in.csv", header.replace(',', "\t") + rows);
        let _consumer = scene.start(format!("consumer -b {port} -- sh -c '! grep -q bad'"));
        let producer = format!("producer -c {port} --format csv {flags} --topic t");
        let failed = format!("{header}007,\"bad, \"\"b\"\"\nc\"\n3,\"bad;\"\n");

        scene.run(format!("{producer} in.csv --failed 1.csv --joblog log")).exits(1);
        assert_eq!(scene.read("1.csv"), failed);
        scene.run(format!("{producer} 1.csv --failed 2.csv")).exits(1);
        assert_eq!(scene.read("2.csv"), failed);
        let resumed = scene.run(format!("{producer} in.csv --joblog log --resume --echo")).exits(1);
        assert_eq!((resumed.output.lines().count(), resumed.output.contains("good")), (2, false));
    }
}

#[test]
fn messages_are_the_lines_of_a_table() {
    let producer = echo(&[], "--header --message a,b --message '1,\"2,3\"'").exits(0);
    assert_eq!(producer.output, "{\"a\":\"1\",\"b\":\"2,3\"}\n");
    echo(&[], "--header --message a,b").exits(2).logs("no row to send");
}

#[test]
fn csv_flags_are_refused_where_they_mean_nothing() {
    let scene = Scene::new();
    scene.run("producer -b ipc://s --header").exits(2).logs("--header needs --format csv");
    scene.run("consumer -b ipc://s --format csv").exits(2).logs("possible values: lines, frames");
}
