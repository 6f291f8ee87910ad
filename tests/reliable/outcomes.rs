//! `--retry-delay`, `--max-fails`, `--tag`, and what the producer says about results.

use std::time::{Duration, Instant};

use super::*;

/// A command that notes each run in `runs`, and fails unless a file named `up` exists.
fn calling_a_service(scene: &Scene) -> &'static str {
    scene.write("job", "echo $1 >> runs; [ -e up ] && echo $1");
    "-- sh job {}"
}

#[test]
fn delayed_retries_outlast_a_service_that_is_down_for_three_seconds() {
    let (scene, port) = (scene(), free_port());
    let _worker = scene.start(format!("consumer -b {port} -j 4 {}", calling_a_service(&scene)));
    let producer = format!("producer -c {port} -k --tries 5 --retry-delay 1s");
    let producer = scene.feed(producer, numbers(0..4));
    await_runs(&scene, 1);
    std::thread::sleep(Duration::from_secs(3));
    scene.write("up", "");
    assert_eq!(producer.finish().exits(0).counts("4 done").output, numbers(0..4));
}

#[test]
fn a_device_that_owns_its_jobs_delays_their_retries() {
    for (flags, mode) in [("--spool queue", "reliable"), ("--in-mode plain", "plain")] {
        let scene = scene();
        let (_device, input, output) = scene.device(&format!("{flags} --tries 2 --retry-delay 1s"));
        scene.write("job", "[ $1 = b ] || [ -e tried ] && echo $1; [ $? = 0 ] || ! touch tried");
        let worker = scene.start(format!("consumer -c {output} -- sh job {{}}"));
        let started = Instant::now();
        scene.feed(format!("producer -m {mode} -c {input}"), "a\nb\n").finish().exits(0);
        assert_eq!(sorted(&worker.await_lines(2)), sorted("a\nb\n"));
        assert!(started.elapsed() >= Duration::from_secs(1));
    }
}

#[test]
fn max_fails_lets_running_jobs_finish_and_resume_does_the_rest() {
    let scene = scene();
    let (_device, input, output) = scene.device("");
    scene.write(
        "job",
        "echo $1 >> runs
         case $1 in w) while [ ! -e go ] && [ -e job ]; do sleep 0.01; done;; *) sleep 0.05;; esac
         [ -e go ] || [ $1 != bad ] && echo $1",
    );
    let _worker = scene.start(format!("consumer -c {output} -j 2 -- sh job {{}}"));
    let line = format!("producer -c {input} -k --max-fails 1 --tries 2 --joblog log --resume");
    let jobs = "w\nbad\na\nb\nc\nd\ne\nf\ng\nh\n";
    let producer = scene.feed(format!("{line} --failed failed"), jobs);
    producer.await_log("--max-fails 1 is reached");
    scene.write("go", "");
    let first = producer.finish().exits(1).logs("1 failed").logs("left");
    assert!(first.output.starts_with("w\n") && !first.output.contains('h'), "{}", first.output);
    assert_eq!(scene.read("failed"), "bad\n");
    assert_eq!(rows(&scene).len() + 1, scene.read("runs").lines().count());

    let second = scene.feed(line, jobs).finish().exits(0);
    assert_eq!(sorted(&(first.output + &second.output)), sorted(jobs));
}

#[test]
fn max_fails_ends_an_endless_input() {
    let (scene, port) = (scene(), free_port());
    let worker = scene.start(format!("consumer -b {port} --until-done -- test {{}} -lt 20"));
    let ended = scene.run(format!("producer -c {port} --counter --max-fails 3"));
    ended.exits(1).logs("--max-fails 3 is reached").logs("20 done");
    worker.finish().exits(1);
}

#[test]
fn a_tag_goes_before_every_line_and_stays_on_it() {
    let (scene, port) = (scene(), free_port());
    scene.write("job", r"printf 'one\n\ntwo'; printf oops >&2");
    let _worker = scene.start(format!("consumer -b {port} -- sh job {{}}"));
    let input = &b"caf\xc3\xa9\0a\tb\n\x1b\xff\0"[..];
    let ended = scene.feed(format!("producer -c {port} --tag -k -0 -q"), input).finish().exits(0);
    let tags = ["café", r"a\tb\n\u{1b}\xff"];
    assert_eq!(ended.output, tags.map(|tag| format!("{tag}\tone\n{tag}\t\n{tag}\ttwo\n")).concat());
    assert_eq!(ended.log, tags.map(|tag| format!("{tag}\toops\n")).concat());
}

#[test]
fn the_output_of_a_batch_is_tagged_with_its_first_job() {
    let (scene, port) = (scene(), free_port());
    let _worker = scene.start(format!("consumer -b {port} --batch 10 -- echo {{}}"));
    let ended = scene.feed(format!("producer -c {port} --tag"), numbers(0..50)).finish().exits(0);
    let mut jobs = 0;
    for (tag, batch) in ended.output.lines().map(|line| line.split_once('\t').unwrap()) {
        assert_eq!(batch.split(' ').next(), Some(tag));
        jobs += batch.split(' ').count();
    }
    assert!(jobs == 50 && ended.output.lines().count() < 50, "{}", ended.output);
}

#[test]
fn the_stderr_of_a_failed_job_is_next_to_the_line_that_names_it() {
    let (scene, port) = (scene(), free_port());
    scene.write("job", "sleep 0.$1; printf 'trouble %s' $1 >&2; exit 3");
    let _worker = scene.start(format!("consumer -b {port} -j 3 --name w -- sh job {{}}"));
    let ended = scene.feed(format!("producer -c {port} -k"), "3\n0\n1\n").finish().exits(1);
    let lines =
        |job| format!("trouble {job}\nproducer: warning: \"{job}\" failed on w: exit status 3\n");
    ended.logs(&[3, 0, 1].map(lines).concat());
}

#[test]
fn a_consumer_without_a_command_is_named_once() {
    for (command, warnings) in [("", 1), ("-- true", 0)] {
        let scene = scene();
        let (_device, input, output) = scene.device("");
        let _consumer = scene.start(format!("consumer -c {output} --name w {command}"));
        let ended = scene.feed(format!("producer -c {input} -k"), numbers(0..20)).finish().exits(0);
        assert_eq!(ended.log.matches("-k gets no output from w,").count(), warnings);
    }
}

#[test]
fn the_flags_are_refused_where_they_have_no_meaning() {
    let scene = scene();
    for (line, message) in [
        ("producer -m plain --tag", "--tag works only in auto or reliable mode"),
        ("producer -m plain --max-fails 1", "--max-fails works only in auto or reliable mode"),
        ("producer --max-fails 0", "1 or more"),
        ("producer --retry-delay 1s", "--tries"),
        ("device --in 0 --out 0 --tries 2 --retry-delay 1s", "this device only relays"),
        ("device --max-fails 1", "give --max-fails to fanpipe-producer"),
        ("consumer --tag", "give --tag to fanpipe-producer"),
        ("producer --batch 2", "give --batch to fanpipe-consumer"),
    ] {
        scene.run(line).exits(2).logs(message);
    }
    let (_device, input, _) = scene.device("--spool queue");
    for flag in ["--tag", "--max-fails 1"] {
        let ended = scene.feed(format!("producer -c {input} {flag}"), "a\n").finish();
        ended.exits(2).logs("needs to learn how each job ends");
    }
}

#[test]
fn no_job_starts_after_the_failure_that_reaches_max_fails() {
    let scene = scene();
    scene.write("job", "echo $1 >> runs; [ $1 != 50 ]");
    let run = scene.feed("fanpipe run -j 1 --max-fails 1 -- sh job {}", numbers(1..200));
    run.finish().exits(1).logs("--max-fails 1 is reached");
    assert_eq!(scene.read("runs").lines().last(), Some("50"));
}
