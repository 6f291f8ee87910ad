//! `--columns`, `{#}` and `{%}`.

use crate::support::*;

/// Runs `input` through one reliable worker, and returns how the producer and the worker ended.
pub fn run(scene: &Scene, producer: &str, worker: &str, input: &str) -> (Ended, Ended) {
    let port = free_port();
    let worker = scene.start(format!("consumer -m reliable -b {port} --until-done {worker}"));
    let producer = scene.feed(format!("producer -m reliable -c {port} {producer}"), input);
    (producer.finish(), worker.finish())
}

#[test]
fn a_column_is_one_unchanged_argument() {
    let job = r#"{"a":"x  'y' \"z\" $(id) {b}","b":"1\n2","c":"007","d":1234567890123456789012345,"e":1.50,"f":""}"#;
    let worker = "--columns -- printf [%s] {a} {B} {3} {d} {e} {f} {{}}";
    let (producer, _) = run(&Scene::new(), "-k", worker, &format!("\u{feff}{job}\r\n"));
    assert_eq!(
        producer.exits(0).output.trim_end(),
        "[x  'y' \"z\" $(id) {b}][1\n2][007][1234567890123456789012345][1.50][][{}]"
    );
}

#[test]
fn frames_and_tabs_are_columns_in_plain_mode() {
    let (scene, port) = (Scene::new(), free_port());
    let worker =
        scene.start(format!("consumer -b {port} --columns -- printf '%s|%s\\n' {{2/.}} {{1}}"));
    let sender = socket(zmq::PUSH);
    sender.connect(&tcp(port)).unwrap();
    sender.send_multipart(["a\tb", "in/c d.txt"], 0).unwrap();
    sender.send("007\te.txt", 0).unwrap();
    assert_eq!(worker.await_lines(2), "c d|a\tb\ne|007\n");
    assert!(!worker.log().contains("several frames"));
}

#[test]
fn a_job_that_lacks_a_column_fails_and_lists_its_own() {
    let (scene, bad) = (Scene::new(), "{\"nme\":2,\"age\":3}\n");
    let input = format!("{{\"name\":1}}\n{bad}{{\" Name\":4}}\n");
    let (producer, _) = run(&scene, "-k --failed failed", "--columns -- echo {name}", &input);
    let producer = producer.exits(1).logs(r#"it has no column {name}; it has "nme", "age""#);
    assert_eq!((&*producer.output, &*scene.read("failed")), ("1\n4\n", bad));
}

#[test]
fn a_shells_script_takes_numbers_and_no_column() {
    let scene = Scene::new();
    for command in ["sh -c 'echo {1}'", "env bash -ec 'cat {file/.}'", "sh -c 'echo ${x:-{1}}'"] {
        let refused = scene.run(format!("consumer -b 0 --columns -- {command}"));
        refused.exits(2).logs("would run messages as code").logs("double them");
    }
    let worker = "--columns -- sh -c 'echo {#} {%} ${#} \"${1}\"' _ {2}";
    assert_eq!(run(&scene, "-k", worker, "a\t;b\n").0.exits(0).output, "1 1 1 ;b\n");
}

#[test]
fn without_the_flag_braces_are_literal_and_a_likely_column_gets_one_warning() {
    let scene = Scene::new();
    let (producer, worker) = run(&scene, "-k", "-- echo {1} {2} {}", "a\tb\nc\n");
    assert_eq!(producer.output, "{1} {2} a\tb\n{1} {2} c\n");
    assert_eq!(worker.log.matches("--columns").count(), 1);
    for command in ["-- grep -E a{2}", "-- awk {print}", "--stdin -- sh -c cat {1}"] {
        let (producer, worker) = run(&scene, "-k", command, "aa\n");
        assert_eq!(producer.output, "aa\n");
        assert!(!worker.log.contains("--columns"), "{command}");
    }
    let (producer, _) = run(&scene, "-k", "--stdin -- echo {#} {%}", "a\n");
    assert_eq!(producer.output, "{#} {%}\n");
}

#[test]
fn a_position_is_the_same_on_a_retry_and_under_resume() {
    let scene = Scene::new();
    let worker = "-j2 -- sh -c 'read job; test $job != c -o -e fixed -a $FANPIPE_ATTEMPT = 2 && echo {#}$job'";
    let (flags, input) = ("-k --tries 2 --joblog log --resume", "a\nb\nc\nd\n");
    assert_eq!(run(&scene, flags, worker, input).0.exits(1).output, "1a\n2b\n4d\n");
    scene.write("fixed", "");
    assert_eq!(run(&scene, flags, worker, &format!("{input}e\n")).0.exits(0).output, "3c\n5e\n");
}

#[test]
fn columns_and_positions_pass_through_a_device_and_a_spool() {
    let scene = Scene::in_mode("reliable");
    for flags in ["", "--spool spool"] {
        let (_device, input, output) = scene.device(flags);
        let worker = scene.start(format!("consumer -c {output} --columns -- echo {{#}} {{n}}"));
        for _ in 0..2 {
            scene.feed(format!("producer -c {input}"), "{\"n\":7}\n{\"n\":8}\n").finish().exits(0);
        }
        assert_eq!(worker.await_lines(4), "1 7\n2 8\n1 7\n2 8\n");
    }
}

#[test]
fn columns_work_with_forward_and_timeout() {
    let (scene, next) = (Scene::in_mode("reliable"), free_port());
    let _last = scene.start(format!("consumer -b {next} --columns -- echo {{2}}{{1}}"));
    let worker = format!(
        r#"--forward {next} --timeout 2s --columns -- sh -c 'sleep $1; printf "%s\t!\n" $2' _ {{1}} {{2}}"#
    );
    let (producer, _) = run(&scene, "-k --tries 1", &worker, "0\ta\n600\tb\n0\tc\n");
    assert_eq!(producer.exits(1).logs("timed out").output, "!a\n!c\n");
}

#[test]
fn a_position_needs_reliable_mode() {
    for mode in ["plain", "pubsub"] {
        let line = format!("consumer -m {mode} -b 0 -- cp {{}} out-{{#}}.txt");
        Scene::new().run(line).exits(2).logs("{#} does not work with -m plain or -m pubsub");
    }
}

#[test]
fn running_jobs_never_share_a_slot() {
    for mode in ["plain", "reliable"] {
        let (scene, port) = (Scene::in_mode(mode), free_port());
        // Each job holds its slot's folder, and none ends before all three slots have been used.
        let script = "mkdir held{%} && test {%} = $FANPIPE_SLOT && touch used{%} && \
            until test -e used1 -a -e used2 -a -e used3; do sleep 0.01; done && rmdir held{%} && cat";
        let worker = scene.start(format!("consumer -b {port} -j3 -- sh -c '{script}'"));
        scene.feed(format!("producer -c {port}"), numbers(0..20)).finish().exits(0);
        assert_eq!(sorted(&worker.await_lines(20)), numbers(0..20));
        assert!(!worker.log().contains("failed") && !scene.path("used4").exists());
    }
}

#[test]
fn the_fields_of_a_csv_file_are_columns() {
    let rows = "007,\"a\tb, \"\"c\"\"\nd\"\r\n1234567890123456789012345,\r\n";
    let expected = "[007][a\tb, \"c\"\nd]\n[1234567890123456789012345][]\n";
    for (flag, header, columns) in [("", "", "{1} {2}"), ("--header", "ID,Note\r\n", "{id} {2}")] {
        let producer = format!("-k --format csv {flag}");
        let worker = format!(r"--columns -- printf '[%s][%s]\n' {columns}");
        let (producer, _) = run(&Scene::new(), &producer, &worker, &format!("{header}{rows}"));
        assert_eq!(producer.exits(0).output, expected);
    }
}
