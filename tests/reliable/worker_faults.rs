//! Faults that are the worker's own, broken scripts, and a `--failed` file that blocks.

use std::os::unix::fs::PermissionsExt;

use super::*;

fn write_script(scene: &Scene, text: &str) {
    scene.write("new", text);
    std::fs::set_permissions(scene.path("new"), PermissionsExt::from_mode(0o755)).unwrap();
    std::fs::rename(scene.path("new"), scene.path("job")).unwrap();
}

#[test]
fn a_worker_with_a_bad_tmpdir_stops_and_another_does_the_job() {
    let (scene, port) = (scene(), free_port());
    let producer = scene.feed(format!("producer -b {port}"), "30000000\n");
    let worker = format!("consumer -c {port} -j 2 -- head -c {{}} /dev/zero");
    scene.start_under("env TMPDIR=absent", &worker).finish().exits(2).logs("TMPDIR");
    let _good = scene.start(worker);
    producer.finish().exits(0);
}

#[test]
fn a_job_waits_for_a_deleted_script_which_needs_no_interpreter_line() {
    let (scene, port) = (scene(), free_port());
    write_script(&scene, "echo got $1\n");
    let worker = scene.start(format!("consumer -c {port} -- ./job {{}}"));
    let mut producer = scene.start(format!("producer -b {port}"));
    producer.write("a\n");
    worker.await_output("got a");
    std::fs::remove_file(scene.path("job")).unwrap();
    producer.feed_and_close(&b"b\n"[..]);
    worker.await_log("it has been deleted");
    write_script(&scene, "echo got $1\n");
    worker.await_output("got b");
    producer.finish().exits(0);
}

#[test]
fn a_broken_script_is_refused_at_the_start() {
    let scene = scene();
    for (text, cause) in [
        ("#!/bin/sh\r\n", "CRLF"),
        ("#!/usr/bin/env sh\r\n", "CRLF"),
        ("\u{feff}#!/bin/sh\n", "byte-order mark"),
        ("#!/no/such\n", "/no/such"),
    ] {
        write_script(&scene, text);
        let line = format!("consumer -c {} -- ./job {{}}", free_port());
        scene.run(line).exits(2).logs("./job").logs(cause);
    }
}

#[test]
fn a_job_that_no_worker_could_start_fails() {
    let (scene, port) = (scene(), free_port());
    let _worker = scene.start(format!("consumer -c {port} -- {{}}"));
    let producer = scene.feed(format!("producer -b {port}"), "./absent\n");
    producer.finish().exits(1).logs("could not start");
}

#[test]
fn jobs_go_on_while_nobody_reads_the_failed_file() {
    let (scene, port) = (scene(), free_port());
    assert!(
        std::process::Command::new("mkfifo").arg(scene.path("fifo")).status().unwrap().success()
    );
    let worker =
        scene.start(format!("consumer -c {port} -- sh -c 'echo ran $1; [ $1 = b ]' _ {{}}"));
    let mut producer = scene.start(format!("producer -b {port} --failed fifo"));
    producer.write("a\n");
    producer.await_log("failed");
    producer.feed_and_close(&b"b\n"[..]);
    worker.await_output("ran b");
    assert_eq!(scene.read("fifo"), "a\n");
    producer.finish().exits(1);
}
