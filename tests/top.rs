//! The operator's view: `fanpipe top --jobs` and `--metrics`, and the time in the log.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::*;

/// A command that ends at once for the job `quick`, and otherwise when the file `go` appears.
const HOLD: &str = r#"sh -c 'until [ "$1" = quick -o -e go ]; do sleep 0.1; done' sh"#;

/// The running jobs, once they are as expected.
#[track_caller]
fn await_jobs(scene: &Scene, flags: &str, expected: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    let mut jobs = Vec::new();
    eventually("the running jobs", || {
        let output = scene.run(format!("fanpipe top --jobs --json {flags}")).exits(0).output;
        jobs = output.lines().map(|line| line.parse().unwrap()).collect();
        expected(&jobs)
    });
    jobs
}

fn listing(scene: &Scene) -> String {
    scene.run("fanpipe top --jobs").exits(0).output
}

#[test]
fn jobs_are_named_longest_first_cut_short_and_escaped() {
    let (scene, port) = (Scene::in_default_mode(), free_port());
    scene.run("fanpipe top --jobs").exits(0).logs("no worker");
    let _worker = scene.start(format!("consumer -b {port} --name w -j 2 -- {HOLD} {{}}"));
    let mut producer = scene.start(format!("producer -c {port}"));
    producer.write("hung\n");
    await_jobs(&scene, "", |jobs| jobs.len() == 1);
    producer.write(&format!("\x1b[2J{}\n", "x".repeat(1000)));

    let jobs = await_jobs(&scene, "", |jobs| jobs.len() == 2);
    let (id, seconds) = (&jobs[0]["id"], &jobs[0]["seconds"]);
    let first = json!({"worker": "w", "slot": 1, "seconds": seconds, "attempt": 1, "id": id, "job": "hung"});
    assert_eq!(jobs[0], first);
    assert!(id.as_str().unwrap().ends_with("-1") && seconds.as_f64() > jobs[1]["seconds"].as_f64());
    let cut = format!(r"\u{{1b}}[2J{}...", "x".repeat(111));
    assert_eq!(jobs[1]["job"], cut);
    assert!(listing(&scene).ends_with(&format!("attempt 1  {cut}\n")));

    let screen = scene.start_on_terminal("fanpipe top");
    screen.await_output("quit");
    screen.press("j");
    screen.await_output("hung");
    screen.press("q");
    screen.finish().exits(0);

    scene.write("go", "");
    await_jobs(&scene, "", <[_]>::is_empty);
    scene.run("fanpipe top --jobs").exits(0).logs("no job is running");
}

#[test]
fn a_second_attempt_a_batch_and_a_block_are_named() {
    let scene = Scene::in_default_mode();
    scene.write("input", "first\nsecond\nthird\n");
    let second_hangs = "sh -c 'test $FANPIPE_ATTEMPT = 2 && exec sleep 60'";
    for (flags, end) in [("--batch 3", "first (and 2 more)\n"), ("--block 1MiB", "  block-0")] {
        let _run = scene.start(format!("fanpipe run -j 1 {flags} input -- sh -c 'exec sleep 60'"));
        eventually(flags, || listing(&scene).contains(end));
    }
    let _run = scene.feed(format!("fanpipe run --tries 2 -- {second_hangs}"), "again\n");
    await_jobs(&scene, "", |jobs| {
        jobs.iter().any(|job| job["job"] == "again" && job["attempt"] == 2)
    });
}

#[test]
fn a_persistent_program_is_shown_with_the_job_that_it_has_not_answered() {
    let scene = Scene::in_default_mode();
    let program = r#"echo '{"fanpipe":1}'
        while read -r line; do
            case $line in *'"500"'*) exec sleep 60; esac
            id=${line#*:}; echo "{\"id\":${id%%,*}}"
        done"#;
    scene.write("program", program);
    let _run = scene.feed("fanpipe run -j 1 --persistent -- sh program", numbers(1..1000));
    let jobs = await_jobs(&scene, "", |jobs| jobs.len() == 1 && jobs[0]["job"] == "500");
    assert!(jobs[0]["id"].as_str().unwrap().ends_with("-500"));
}

#[test]
fn a_report_to_an_address_has_the_id_of_a_job_but_not_its_text() {
    let (here, elsewhere) = (Scene::new(), Scene::in_default_mode());
    let (port, reports) = (free_port(), free_port());
    let _worker = elsewhere.start(format!("consumer -b {port} --report {reports} -- {HOLD} {{}}"));
    let _producer = elsewhere.feed(format!("producer -c {port}"), "secret\n");
    let jobs = await_jobs(&here, &format!("--bind {reports}"), |jobs| jobs.len() == 1);
    assert!(jobs[0]["job"].is_null() && jobs[0]["id"].is_string(), "{jobs:?}");

    let listener = socket(zmq::SUB);
    listener.set_subscribe(b"").unwrap();
    listener.bind(&tcp(reports)).unwrap();
    let report = listener.recv_string(0).unwrap().unwrap();
    assert!(report.contains("attempt") && !report.contains("secret"), "{report}");
}

/// The whole answer to a request.
fn request(port: u16, start: &str, headers: &str, body: &str) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let length = body.len();
    write!(stream, "{start} HTTP/1.0\r\n{headers}\r\nContent-Length: {length}\r\n\r\n{body}")
        .unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

fn start_metrics(scene: &Scene, flags: &str) -> (Tool, u16) {
    let port = free_port();
    let top = scene.start(format!("fanpipe top --metrics {port} {flags}"));
    top.await_log("serving on");
    (top, port)
}

/// Waits until the sample whose line has all of `parts` has this value.
#[track_caller]
fn await_sample(port: u16, parts: &[&str], value: u64) {
    eventually(&format!("{parts:?} is {value}"), || {
        let text = request(port, "GET /metrics", "Host: localhost", "");
        assert!(!text.contains("secret"), "{text}");
        let mut lines = text.lines().filter(|line| parts.iter().all(|part| line.contains(part)));
        lines.any(|line| line.ends_with(&format!("}} {value}")))
    });
}

#[test]
fn metrics_count_on_after_a_worker_is_killed() {
    let (scene, port) = (Scene::in_default_mode(), free_port());
    let (top, metrics) = start_metrics(&scene, "");
    let mut producer = scene.start(format!("producer -b {port}"));
    let start_worker = || scene.start(format!("consumer -c {port} --name w -j 3 -- {HOLD} {{}}"));
    let done = [r#"name="w""#, r#"outcome="done""#];

    let worker = start_worker();
    producer.write("quick\nquick\n");
    await_sample(metrics, &done, 2);
    drop(worker);
    await_sample(metrics, &[r#"name="w""#, r#"state="running""#], 0);
    await_sample(metrics, &done, 2);

    let _worker = start_worker();
    producer.write("quick\nsecret\n");
    await_sample(metrics, &done, 3);
    await_sample(metrics, &["fanpipe_slots{"], 3);
    await_sample(metrics, &["fanpipe_slots_busy{"], 1);
    await_sample(metrics, &["fanpipe_queue_jobs{", "producer"], 1);
    assert_eq!(top.interrupt().exits(0).output, "");
}

#[test]
fn the_gateway_reports_its_queue_and_its_messages() {
    let (scene, web, output) = (Scene::new(), free_port(), free_port());
    let zmq = format!("<type>queue</type><publish-uri>{}</publish-uri>", tcp(output));
    let config =
        format!("<destination id='D'><properties><zmq>{zmq}</zmq></properties></destination>");
    scene.write("config.xml", config);
    let gateway = scene.start(format!("gateway config.xml --listen {web}"));
    gateway.await_log("serving on");
    let (_top, metrics) = start_metrics(&scene, "");

    request(web, "POST /destinations/D", "Host: localhost\r\nContent-Type: application/json", "1");
    await_sample(metrics, &["fanpipe_queue_jobs{", r#"name="gateway""#], 1);
    let _consumer = scene.start(format!("consumer -c {output}"));
    await_sample(metrics, &[r#"name="gateway""#, r#"outcome="sent""#], 1);
    await_sample(metrics, &["fanpipe_queue_jobs{", r#"name="gateway""#], 0);
}

#[test]
fn metrics_follow_the_rules_of_the_gateway_on_who_may_connect() {
    let scene = Scene::new();
    scene.write("token", "sesame\n");
    scene.run("fanpipe top --metrics '*:0'").exits(2).logs("--metrics").logs("--token-file");
    scene.run("fanpipe top --token-file token").exits(2).logs("--metrics");

    let (_top, port) = start_metrics(&scene, "--token-file token --allow-host hub");
    for (headers, status) in [
        ("Host: localhost", "401"),
        ("Host: localhost\r\nAuthorization: Bearer guess", "401"),
        ("Host: hub\r\nAuthorization: Bearer sesame", "200"),
        ("Host: other.example\r\nAuthorization: Bearer sesame", "403"),
        ("Host: hub\r\nAuthorization: Bearer sesame\r\nOrigin: https://other.example", "403"),
    ] {
        assert_eq!(&request(port, "GET /metrics", headers, "")[9..12], status, "{headers}");
    }
}

#[test]
fn log_lines_have_the_time_only_with_v() {
    for (flag, start) in [("-v", "0000-00-00T00:00:00.000Z consumer: "), ("", "consumer: ")] {
        let consumer = Scene::new().start(format!("consumer -b 0 {flag}"));
        consumer.await_log("listening");
        let log = consumer.interrupt().log.replace(|c: char| c.is_ascii_digit(), "0");
        assert!(log.lines().all(|line| line.starts_with(start)), "{log}");
    }
}
