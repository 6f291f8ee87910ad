//! `--resume` with equal lines, and after the command has changed.

use crate::support::*;

/// Prints its position and its job, unless a file is named after the position.
const COMMAND: &str = "sh -c 'test ! -e bad$1 && echo $1$2' _ {#} {}";

fn resume(scene: &Scene, rest: &str, input: &str) -> Ended {
    scene.feed(format!("fanpipe run -k --joblog log --resume {rest}"), input).finish()
}

#[test]
fn of_equal_lines_the_failed_ones_run_again_in_order() {
    let (scene, command) = (Scene::new(), format!("-- {COMMAND}"));
    let input = "a\na\nb\na\na\n";
    ["bad2", "bad3"].iter().for_each(|name| scene.write(name, ""));
    // The second run repeats the successes, which must not count twice.
    for _ in 0..2 {
        scene.feed(format!("fanpipe run --joblog log {command}"), input).finish().exits(1);
    }
    ["bad2", "bad3"].iter().for_each(|name| std::fs::remove_file(scene.path(name)).unwrap());
    assert_eq!(resume(&scene, &command, input).exits(0).output, "2a\n3b\n");
    assert_eq!(resume(&scene, &command, &format!("{input}a\n")).exits(0).output, "6a\n");
    resume(&scene, &command, "b\na\na\na\na\na\n")
        .exits(0)
        .counts("0 done, 6 skipped as done before");
}

#[test]
fn of_equal_lines_one_without_a_row_runs_again() {
    let (scene, port, input) = (Scene::in_mode("reliable"), free_port(), "a\n".repeat(6));
    let _worker = scene.start(format!("consumer -b {port} -- {COMMAND}"));
    let producer = format!("producer -c {port} -k --joblog log --resume");
    scene.feed(&producer, &*input).finish().exits(0);
    let log = scene.read("log");
    scene.write(
        "log",
        String::from_iter(log.split_inclusive('\n').filter(|row| !row.contains("-2\""))),
    );
    let resumed = scene.feed(&producer, input).finish().exits(0);
    assert_eq!(resumed.counts("1 done, 5 skipped as done before").output, "2a\n");
}

#[test]
fn another_commands_successes_are_skipped_only_on_request() {
    let scene = Scene::new();
    resume(&scene, "-- echo 'old one' {}", "a\n").exits(0);
    let log = scene.read("log");
    assert!(log.contains(r#""command":["echo","old one","{}"]"#), "{log}");
    for flags in ["", "--dry-run"] {
        let refused = resume(&scene, &format!("{flags} -- echo new {{}}"), "a\nb\n").exits(2);
        let refused = refused.logs("echo 'old one'").logs("echo new").logs("a new file");
        assert_eq!((&*refused.logs("--resume-anyway").output, &scene.read("log")), ("", &log));
    }
    assert_eq!(resume(&scene, "--resume-anyway -- echo new {}", "a\nb\n").output, "new b\n");
    assert_eq!(resume(&scene, "-- echo new {}", "a\nb\nc\n").exits(0).output, "new c\n");
    resume(&scene, "-- echo 'old one' {}", "a\n").exits(2);
}

#[test]
fn resume_anyway_is_remembered_even_if_it_runs_no_job() {
    let scene = Scene::new();
    resume(&scene, "-- echo old {}", "a\n").exits(0);
    resume(&scene, "--dry-run --resume-anyway -- echo new {}", "a\n").exits(0);
    resume(&scene, "-- echo new {}", "a\n").exits(2);
    assert_eq!(resume(&scene, "--resume-anyway -- echo new {}", "a\n").exits(0).output, "");
    resume(&scene, "-- echo old {}", "a\n").exits(2);
    assert_eq!(resume(&scene, "-- echo new {}", "a\nb\n").exits(0).output, "new b\n");
}

#[test]
fn a_command_that_has_tried_every_job_again_resumes_its_own_failures() {
    let scene = Scene::new();
    resume(&scene, "-- echo old {}", "a\nb\na\n").exits(0);
    scene.write("bad3", "");
    scene.feed(format!("fanpipe run --joblog log -- {COMMAND}"), "b\na\na\n").finish().exits(1);
    std::fs::remove_file(scene.path("bad3")).unwrap();
    resume(&scene, "-- echo old {}", "a\nb\na\n").exits(2);
    assert_eq!(resume(&scene, &format!("-- {COMMAND}"), "b\na\na\n").exits(0).output, "3a\n");
}

#[test]
fn a_run_without_resume_does_not_adopt_the_earlier_successes() {
    let scene = Scene::new();
    resume(&scene, "-- echo old {}", "a\nb\n").exits(0);
    scene.feed("fanpipe run --joblog log -- echo new {}", "a\n").finish().exits(0);
    resume(&scene, "-- echo new {}", "a\nb\n").exits(2);
}

#[test]
fn a_log_resumes_if_no_other_command_has_a_success_in_it() {
    let scene = Scene::new();
    scene.write("log", include_str!("fixtures/joblog-1.jsonl"));
    resume(&scene, "-- false {}", "done\nfailed\n").exits(1);
    assert_eq!(resume(&scene, "-- echo {}", "done\nfailed\n").exits(0).output, "failed\n");
}

#[test]
fn a_stored_log_keeps_the_command_that_took_it_over() {
    let scene = Scene::new();
    scene.write("log", include_str!("fixtures/joblog-1-commands.jsonl"));
    resume(&scene, "-- echo old {}", "a\n").exits(2);
    assert_eq!(resume(&scene, "-- echo new {}", "a\nb\nc\n").exits(0).output, "new c\n");
}
