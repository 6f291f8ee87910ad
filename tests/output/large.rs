//! Output that is larger than a message, and than memory.

use std::io::Read;
use std::process::Stdio;

use super::*;

/// Prints 30 MB that differ for each job. That is more than a tool holds in memory.
const LARGE: &str = "yes $1 | head -c 30000000";

fn large(job: &str) -> Vec<u8> {
    format!("{job}\n").repeat(15_000_000).into()
}

#[test]
fn large_outputs_wait_in_order_for_the_slowest_job() {
    let scene = scene_with(&format!("[ $1 = a ] && await go; {LARGE}; touch $1"));
    let run = start(&scene, "-k --max-size 1KiB", "a\nb\nc\nd\ne\n");
    ["b", "c", "d", "e"].into_iter().for_each(|job| await_file(&scene, job));
    assert!(run.peak_megabytes() < 100, "{} MB", run.peak_megabytes());
    scene.write("go", "");
    assert!(run.finish().exits(0).bytes == ["a", "b", "c", "d", "e"].map(large).concat());
}

#[test]
fn only_the_attempt_that_counts_is_printed_through_a_device() {
    let scene = scene_with(&format!(
        "[ $FANPIPE_ATTEMPT = 1 ] && {{ yes wrong | head -c 5000000; touch half; await never; }}
         [ $FANPIPE_ATTEMPT = 2 ] && {{ seq 100000; seq 100000 >&2; exit 1; }}
         {LARGE}"
    ));
    let (_device, input, output) = scene.device("");
    let worker = || scene.start(format!("consumer -c {output} -- sh job {{}}"));
    let (first, producer) =
        (worker(), scene.feed(format!("producer -q -c {input} -k --tries 2"), "a\n"));
    await_file(&scene, "half");
    drop(first);
    let _second = worker();
    let ended = producer.finish().exits(0);
    assert!(ended.bytes == large("a") && !ended.log.contains("100000"));
}

#[test]
fn commands_wait_for_a_stalled_reader_and_do_not_time_out() {
    let scene = scene_with(&format!("touch started; {LARGE}; touch finished"));
    scene.write("jobs", "a\n");
    let line = "fanpipe run jobs --line-buffer --peer-timeout 1s --timeout 3s -- sh job {}";
    let (mut reader, writer) = std::io::pipe().unwrap();
    let run = Tool::start(scene.command(line).stdin(Stdio::null()).stdout(writer));
    await_file(&scene, "started");
    // Nothing is meant to happen, for longer than either timeout.
    std::thread::sleep(std::time::Duration::from_millis(3500));
    assert!(!scene.path("finished").exists());
    let mut output = vec![0; 30_000_000];
    reader.read_exact(&mut output).unwrap();
    assert!(output == large("a"));
    run.finish().exits(0).counts("1 done");
}

#[test]
fn a_temporary_folder_that_cannot_hold_the_output_ends_the_run() {
    let scene = scene_with(LARGE);
    let port = free_port();
    let _worker = scene.start(format!("consumer -b {port} -- sh job {{}}"));
    let line = format!("producer -c {port} -k --joblog log --message a");
    let ended = scene.start_under("env TMPDIR=absent", &line).finish().exits(1);
    assert_eq!(ended.logs("cannot hold a command's output in \"absent\" (set TMPDIR)").output, "");
    assert_eq!(scene.read("log"), "");
}

#[test]
fn a_job_whose_producer_has_gone_still_ends() {
    let scene = scene_with(&format!("touch started; await go; {LARGE}; touch finished"));
    let (_device, input, output) = scene.device("");
    let _worker = scene.start(format!("consumer -c {output} -- sh job {{}}"));
    let producer = scene.feed(format!("producer -c {input} -k"), "a\n");
    await_file(&scene, "started");
    producer.signal(Signal::STOP);
    scene.write("go", "");
    drop(producer);
    await_file(&scene, "finished");
}

#[test]
fn output_of_any_size_passes_through_two_stages() {
    // The first stage prints 30 MB in lines of 1 MB. The second doubles each.
    let scene = scene_with(
        "echo note >&2; for n in $(seq 30); do printf $n; head -c 1000000 /dev/zero | tr '\\0' x; echo; done",
    );
    let (first, second) = (free_port(), free_port());
    let _first = scene
        .start(format!("consumer -b {first} --forward {second} --max-size 2MB -- sh job {{}}"));
    let _second = scene.start(format!("consumer -b {second} -j 2 --max-size 2MB -- sed p"));
    let ended =
        scene.feed(format!("producer -c {first} -k --max-size 2MB"), "a\n").finish().exits(0);
    let line = |number| format!("{number}{}\n", "x".repeat(1_000_000)).repeat(2);
    assert!(ended.logs("note\n").output == (1..=30).map(line).collect::<String>());
}

#[test]
fn what_a_job_printed_is_shown_after_a_timeout() {
    let scene = scene_with("echo before; echo aside >&2; await never");
    let ended = start(&scene, "--timeout 1s", "a\n").finish().exits(1);
    assert_eq!(ended.logs("aside\n").logs("timed out").output, "before\n");
}

#[test]
fn what_the_jobs_printed_is_shown_after_a_second_ctrl_c() {
    // Stdout is sent no later than stderr, so a job's file shows that its stdout has arrived.
    let scene = scene_with("echo $1 began; echo sent >&2; [ $1 = b ] || await never");
    let run = start(&scene, "-k --stderr {}.log", "a\nb\nc\n");
    for name in ["a.log.part", "b.log", "c.log.part"] {
        eventually(name, || scene.read(name) == "sent\n");
    }
    run.signal(Signal::INT);
    run.await_log("stopping");
    let ended = run.interrupt_again().exits(130).logs("\"c\" had not finished");
    assert_eq!(ended.output, "a began\nb began\nc began\n");
}

#[test]
fn stderr_that_a_full_disk_loses_is_not_a_success() {
    let scene = scene_with("echo note >&2");
    let full = std::fs::File::create("/dev/full").unwrap();
    let line = "fanpipe run --message a --joblog log -- sh job {}";
    Tool::start(scene.command(line).stderr(full)).finish().exits(1);
    assert_eq!(scene.read("log"), "");
}

#[test]
fn a_job_whose_output_was_lost_counts_as_left() {
    let scene = scene_with("echo $1");
    let full = std::fs::File::create("/dev/full").unwrap();
    let run = Tool::start(scene.command("fanpipe run -- sh job ::: a").stdout(full));
    run.finish().exits(1).logs("cannot write to stdout").counts("0 done, 1 left");
}
