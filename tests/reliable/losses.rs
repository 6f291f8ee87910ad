//! Workers, devices and producers that die or stall.

use std::io::Read;
use std::time::Duration;

use super::*;

#[test]
fn only_the_jobs_of_a_killed_or_stopped_worker_run_twice() {
    for signal in [Signal::KILL, Signal::STOP] {
        let scene = scene();
        let timeout = if signal == Signal::STOP { "2s" } else { "1h" };
        let (_device, input, output) = scene.device(&format!("--peer-timeout {timeout}"));
        let worker = format!("consumer -c {output} -j 2 {}", noting_command(&scene));
        let doomed = scene.start(&worker);
        let jobs = format!("w1\nw2\n{}", numbers(100..120));
        let producer = scene.feed(format!("producer -c {input} -k"), jobs.clone());
        await_runs(&scene, 2);
        doomed.signal(signal);
        let _heir = scene.start(&worker);
        await_runs(&scene, 3);
        scene.write("go", "");

        assert_eq!(producer.finish().exits(0).counts("22 done").output, jobs);
        assert_eq!(sorted(&scene.read("runs")), sorted(&format!("w1\nw2\n{jobs}")));
    }
}

#[test]
fn a_worker_that_wakes_up_again_starts_afresh() {
    let (scene, port) = (scene(), free_port());
    let mut producer = scene.start(format!("producer -b {port} --results --peer-timeout 1s"));
    let worker = scene.start(format!("consumer -c {port} {}", noting_command(&scene)));
    producer.feed_and_close(&b"wait\nnext\n"[..]);
    await_runs(&scene, 1);
    worker.signal(Signal::STOP);
    producer.await_log("was silent for 1s");
    scene.write("go", "");
    worker.signal(Signal::CONT);
    assert_eq!(sorted(&producer.finish().exits(0).output), "next\nwait\n");
}

#[test]
fn either_of_two_devices_may_die() {
    for victim in 0..2 {
        let scene = scene();
        let devices = [scene.device(""), scene.device("")];
        let [(_, in_a, out_a), (_, in_b, out_b)] = &devices;
        let worker = format!("consumer -c {out_a} -c {out_b} {}", noting_command(&scene));
        let _workers = [(); 3].map(|()| scene.start(&worker));
        let jobs = format!("w1\nw2\n{}", numbers(0..300));
        let producer = scene.feed(format!("producer -c {in_a} -c {in_b} -k"), jobs.clone());
        await_runs(&scene, 30);
        devices[victim].0.signal(Signal::KILL);
        scene.write("go", "");
        assert_eq!(producer.finish().exits(0).counts("302 done").output, jobs);
    }
}

#[test]
fn the_only_device_may_restart_again_and_again_at_no_cost_to_a_job() {
    let scene = scene();
    let (mut device, input, output) = scene.device("");
    let command = noting_command(&scene);
    let worker = scene.start(format!("consumer -c {output} -j 9 --until-done {command}"));
    let producer = scene.feed(format!("producer -c {input} --results"), "wait\n");
    for runs in 1..=6 {
        await_runs(&scene, runs);
        drop(device);
        device = scene.start(format!("device --in {input} --out {output}"));
    }
    scene.write("go", "");
    assert_eq!(producer.finish().exits(0).counts("1 done").output, "wait\n");
    worker.finish().exits(0);
}

#[test]
fn a_long_job_is_not_taken_for_a_dead_worker() {
    let scene = scene();
    let (device, input, output) = scene.device("--peer-timeout 1s");
    let worker =
        scene.start(format!("consumer -c {output} --peer-timeout 1s --until-done -- sleep {{}}"));
    scene.run(format!("producer -c {input} --peer-timeout 1s --message 5")).exits(0);
    worker.finish().exits(0).counts("1 done");
    assert!(!device.log().contains("silent"), "{}", device.log());
}

#[test]
fn a_blocked_stdout_is_not_taken_for_a_dead_peer() {
    for (consumer_flags, producer_flags) in [("", ""), ("-- cat", "-k")] {
        let (scene, port) = (scene(), free_port());
        let (mut output, stdout) = std::io::pipe().unwrap();
        let start =
            |line: String| Tool::start(scene.command(&line).stdout(stdout.try_clone().unwrap()));
        let jobs = format!("{}\n", "x".repeat(100_000)).repeat(5);
        scene.write("jobs", &jobs);
        let tools = [
            start(format!("consumer -b {port} --peer-timeout 1s --until-done {consumer_flags}")),
            start(format!("producer -c {port} --peer-timeout 1s jobs {producer_flags}")),
        ];
        drop(stdout);
        // This sleep is the point of the test: the stall must last for five heartbeat timeouts.
        std::thread::sleep(Duration::from_secs(5));
        let mut printed = String::new();
        output.read_to_string(&mut printed).unwrap();
        assert!(printed == jobs, "{} bytes", printed.len());
        for tool in tools {
            assert!(!tool.finish().exits(0).counts("5 done").log.contains("silent"));
        }
    }
}

#[test]
fn a_job_that_kills_its_workers_fails_alone() {
    let scene = scene();
    let (_device, input, output) = scene.device("");
    scene.write("job", "if [ $1 = 7 ]; then kill -9 $PPID; else sleep 0.05; echo $1; fi");
    let _workers =
        [(); 6].map(|()| scene.start(format!("consumer -c {output} -j 3 -- sh job {{}}")));
    let ended = scene.feed(format!("producer -c {input} -k"), numbers(0..20)).finish();
    let ended = ended.exits(1).logs(r#""7" failed"#).logs("5 workers were lost");
    assert_eq!(ended.counts("19 done, 1 failed").output, numbers(0..7) + &numbers(8..20));
}

/// Kills three workers while they run the first job, and returns a fourth that runs it. Once that
/// is killed too, the job must run alone.
fn lose_workers_with(scene: &Scene, port: u16) -> Tool {
    let start = |runs| {
        let worker = scene.start(format!("consumer -c {port} {}", noting_command(scene)));
        await_runs(scene, runs);
        worker
    };
    (1..4).for_each(|runs| drop(start(runs)));
    start(4)
}

#[test]
fn the_jobs_of_a_killed_worker_run_side_by_side_on_a_busy_one() {
    let (scene, port) = (scene(), free_port());
    let mut producer = scene.start(format!("producer -b {port}"));
    let doomed = scene.start(format!("consumer -c {port} -j 3 {}", noting_command(&scene)));
    producer.write("w1\nw2\nw3\nw4\n");
    await_runs(&scene, 3);
    let _busy = scene.start(format!("consumer -c {port} -j 4 {}", noting_command(&scene)));
    await_runs(&scene, 4);
    drop(doomed);
    await_runs(&scene, 7);
    assert_eq!(sorted(&scene.read("runs")), "w1\nw1\nw2\nw2\nw3\nw3\nw4\n");
}

#[test]
fn a_job_that_must_run_alone_finds_the_idle_worker() {
    let (scene, port) = (scene(), free_port());
    let mut producer = scene.start(format!("producer -b {port}"));
    producer.write("w1\n");
    let doomed = lose_workers_with(&scene, port);
    producer.write("w2\n");
    let _busy = scene.start(format!("consumer -c {port} -j 4 {}", noting_command(&scene)));
    await_runs(&scene, 5);
    drop(doomed);
    producer.await_logs("may run twice", 4);
    assert_eq!(scene.run(format!("consumer -c {port} -n 1 -- echo {{}}")).output, "w1\n");
}

#[test]
fn a_job_that_must_run_alone_is_not_starved_by_another_senders_jobs() {
    let (scene, port, other) = (scene(), free_port(), free_port());
    let producer = scene.feed(format!("producer -b {port}"), "wait\n");
    let doomed = lose_workers_with(&scene, port);

    // Each job keeps running until the next one has started, or for one second if none starts.
    scene.write(
        "overlap",
        r#"echo "$1" >> runs; [ "$1" = wait ] && exit
           timeout 1 sh -c 'until grep -qx $(($1 + 1)) runs; do sleep 0.01; done' _ "$1"; true"#,
    );
    let _flood = scene.start(format!("producer -b {other} --counter"));
    let _busy = scene.start(format!("consumer -c {port} -c {other} -j 2 -- sh overlap {{}}"));
    await_runs(&scene, 6);
    drop(doomed);
    producer.finish().exits(0).counts("1 done");
}

#[test]
fn a_worker_that_dies_among_quick_jobs_repeats_only_the_last_few() {
    let (scene, port) = (scene(), free_port());
    scene.write("job", "echo $1 >> runs; [ $1.$FANPIPE_ATTEMPT != 300.1 ] || kill -9 $PPID");
    let producer = scene.feed(format!("producer -b {port}"), numbers(0..400));
    let _doomed = scene.start(format!("consumer -c {port} -- sh job {{}}"));
    await_runs(&scene, 301);
    let _next = scene.start(format!("consumer -c {port} -- sh job {{}}"));
    producer.finish().exits(0).logs("may run twice").counts("400 done");
    let repeats = scene.read("runs").lines().count() - 400;
    assert!((1..=9).contains(&repeats), "{repeats} jobs ran twice");
}

#[test]
fn a_blocked_stderr_does_not_stop_the_work() {
    let (scene, port) = (scene(), free_port());
    let worker = scene.start(format!("consumer -b {port} --until-done -- false"));
    let (mut log, stderr) = std::io::pipe().unwrap();
    let mut producer = Tool::start(scene.command(&format!("producer -c {port}")).stderr(stderr));
    producer.feed_and_close(std::io::Cursor::new(format!("{:0120}\n", 0).repeat(600)));
    worker.finish().exits(0).counts("0 done, 600 failed");

    let mut lines = String::new();
    log.read_to_string(&mut lines).unwrap();
    assert_eq!(lines.matches("failed on").count(), 600);
    producer.finish().exits(1);
}

#[test]
fn a_signalled_worker_finishes_its_job_and_takes_no_other() {
    let (scene, port) = (scene(), free_port());
    let producer = scene.feed(format!("producer -b {port} -k"), "wait\nnext\n");
    let worker = format!("consumer -c {port} --linger 0s {}", noting_command(&scene));
    let first = scene.start(&worker);
    await_runs(&scene, 1);
    first.signal(Signal::INT);
    first.await_log("running commands finish first");
    scene.write("go", "");
    first.finish().exits(0).counts("1 done");

    let _second = scene.start(&worker);
    assert_eq!(producer.finish().exits(0).output, "wait\nnext\n");
    assert_eq!(scene.read("runs"), "wait\nnext\n");
}

#[test]
fn a_consumer_whose_reader_goes_gives_the_rest_back() {
    let (scene, port) = (scene(), free_port());
    let producer = scene.feed(format!("producer -b {port}"), numbers(0..200_000));
    let (mut output, stdout) = std::io::pipe().unwrap();
    let first = Tool::start(scene.command(&format!("consumer -c {port}")).stdout(stdout));
    output.read_exact(&mut [0]).unwrap();
    drop(output);
    first.finish().exits(0);

    let rest = scene.run(format!("consumer -c {port} --until-done")).exits(0).output;
    assert!(rest.lines().count() > 150_000);
    producer.finish().exits(0).counts("200000 done");
}

#[test]
fn until_done_exits_1_when_a_producer_is_lost_and_its_running_job_finishes() {
    for signal in [Signal::KILL, Signal::INT] {
        let scene = scene();
        let (_device, input, output) = scene.device("");
        let worker =
            scene.start(format!("consumer -c {output} --until-done {}", noting_command(&scene)));
        let producer = scene.feed(format!("producer -c {input} --linger 0s"), "wait\nqueued\n");
        await_runs(&scene, 1);
        producer.signal(signal);
        producer.finish();
        scene.write("go", "");
        assert_eq!(worker.finish().exits(1).logs("a producer was lost").output, "wait\n");
    }
}
