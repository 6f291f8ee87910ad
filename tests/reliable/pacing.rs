//! `--interval`. The simulation checks the exact rate, which a busy machine would blur here.

use std::time::{Duration, Instant};

use super::*;

const INTERVAL: Duration = Duration::from_millis(100);

/// Notes each run in `runs`, and succeeds at the third attempt.
const THIRD_TIME: &str = "-- sh -c 'echo $1 >> runs; [ $FANPIPE_ATTEMPT = 3 ]' _ {}";

/// Checks that this many starts have taken at least the intervals between them.
#[track_caller]
fn assert_spaced(starts: u32, since: Instant) {
    assert!(since.elapsed() > INTERVAL * (starts - 1) - INTERVAL / 2, "{:?}", since.elapsed());
}

#[test]
fn retries_are_spaced_too() {
    let (scene, start) = (scene(), Instant::now());
    let run =
        scene.feed(format!("fanpipe run -j 4 -i 100ms --tries 3 {THIRD_TIME}"), numbers(0..3));
    run.finish().exits(0);
    assert_spaced(9, start);
}

#[test]
fn a_device_spaces_the_jobs_that_it_owns() {
    for (flags, mode) in [("--spool spool", "auto"), ("", "plain"), ("--in-mode plain", "plain")] {
        let (scene, start) = (Scene::in_default_mode(), Instant::now());
        let (_device, input, output) = scene.device(&format!("-i 100ms --tries 3 {flags}"));
        let _worker = scene.start(format!("consumer -c {output} -j 4 {THIRD_TIME}"));
        scene.feed(format!("producer -c {input} -m {mode}"), numbers(0..3)).finish().exits(0);
        await_runs(&scene, 9);
        assert_spaced(9, start);
    }
}

#[test]
fn a_device_that_does_not_own_the_jobs_says_so() {
    let scene = Scene::in_default_mode();
    let device = |flags| scene.run(format!("device --in 0 --out 0 -i 1s {flags}")).exits(2);
    device("-m reliable").logs("give --interval to the producer");
    device("-m plain").logs("--interval").logs("only in auto or reliable mode");

    let (device, input, output) = scene.device("-i 1h");
    let _consumer = scene.start(format!("consumer -c {output}"));
    scene.feed(format!("producer -c {input}"), numbers(0..3)).finish().exits(0);
    device.await_log("--interval; here they apply only to standard senders");
}

#[test]
fn jobs_that_pile_up_at_a_stopped_worker_do_not_start_together() {
    let (scene, port) = (scene(), free_port());
    let worker = scene.start(format!("consumer -b {port} -j 20 {}", noting_command(&scene)));
    let mut producer = scene.start(format!("producer -c {port} -i 100ms --echo"));
    producer.write("first\n");
    worker.await_output("first");
    worker.signal(Signal::STOP);
    producer.write(&numbers(0..10));
    producer.await_lines(11);
    let start = Instant::now();
    worker.signal(Signal::CONT);
    assert_eq!(worker.await_lines(11).lines().count(), 11);
    // The last of the pile may have been on time, and one interval may have been free.
    assert_spaced(9, start);
}

#[test]
fn input_is_not_read_ahead_of_its_time() {
    let (scene, port) = (scene(), free_port());
    let consumer = scene.start(format!("consumer -b {port}"));
    let producer = scene.start(format!("producer -c {port} --counter --echo -i 1h"));
    consumer.await_lines(1);
    assert_eq!(producer.interrupt().counts("1 done").output, "0\n");
}

#[test]
fn a_producer_that_drops_goes_on_reading_without_a_worker() {
    let line = format!("producer -c {} --counter -i 20ms --hwm 2 --when-full drop", free_port());
    let scene = Scene::in_default_mode();
    scene.start(line).await_log("being dropped");
}
