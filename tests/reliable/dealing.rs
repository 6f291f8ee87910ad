//! Who gets which job, and when.

use std::io::Read;

use super::*;

#[test]
fn a_stream_arrives_whole_and_in_order_through_chained_devices() {
    let (scene, last) = (scene(), free_port());
    let (_first, input, output) = scene.device("");
    let second = scene.start(format!("device --in-connect {output} --out {last} --until-done"));
    let consumer = scene.start(format!("consumer -c {last} --until-done"));
    let producer = scene.feed(format!("producer -c {input}"), numbers(0..300_000));
    producer.finish().exits(0).counts("300000 done");
    second.finish().exits(0).counts("300000 done");
    assert!(consumer.finish().exits(0).output == numbers(0..300_000));
}

#[test]
fn equal_workers_take_turns() {
    let scene = scene();
    let (_device, input, output) = scene.device("--wait-for 3");
    let workers = [(); 3].map(|()| scene.start(format!("consumer -c {output} --until-done")));
    let mut producer = scene.start(format!("producer -c {input} --hwm 1"));
    producer.feed_and_close(std::io::Cursor::new(numbers(0..30)));
    producer.finish().exits(0);
    for worker in workers {
        let lines = worker.finish().exits(0).output.lines().count();
        assert!((9..=11).contains(&lines), "{lines}");
    }
}

#[test]
fn a_free_worker_does_the_jobs_behind_a_long_one() {
    let scene = scene();
    let (_device, input, output) = scene.device("");
    let worker = format!("consumer -c {output} --until-done {}", noting_command(&scene));
    let early = scene.start(&worker);
    let producer = scene.feed(format!("producer -c {input}"), format!("wait\n{}", numbers(0..9)));
    await_runs(&scene, 1);
    let late = scene.start(&worker);
    assert_eq!(late.await_lines(9), numbers(0..9));

    scene.write("go", "");
    producer.finish().exits(0).counts("10 done");
    assert_eq!(early.finish().exits(0).output, "wait\n");
}

#[test]
fn jobs_fetched_early_do_not_wait_behind_a_long_one() {
    let (scene, port) = (scene(), free_port());
    let worker = format!("consumer -c {port} {}", noting_command(&scene));
    let jobs = format!("{}wait\n{}", numbers(0..100), numbers(100..120));
    let _producer = scene.feed(format!("producer -b {port}"), jobs);
    let _quick_at_first = scene.start(&worker);
    await_runs(&scene, 101);
    assert_eq!(sorted(&scene.start(&worker).await_lines(20)), numbers(100..120));
}

#[test]
fn a_small_batch_is_not_stuck_behind_a_backlog() {
    let scene = scene();
    let (_device, input, output) = scene.device("");
    let worker = scene.start(format!("consumer -c {output} --delay 5ms"));
    let _flood = scene.feed(format!("producer -c {input}"), numbers(0..100_000));
    worker.await_lines(5);
    scene.feed(format!("producer -c {input}"), "small\n".repeat(10)).finish().exits(0);

    eventually("ten lines", || worker.output().matches("small").count() == 10);
    let output = worker.output();
    let span = &output[output.find("small").unwrap()..output.rfind("small").unwrap()];
    assert!(span.lines().count() <= 30, "{span}");
}

#[test]
fn a_consumer_takes_nothing_past_its_count() {
    let (scene, port) = (scene(), free_port());
    let producer = scene.feed(format!("producer -b {port}"), numbers(0..10));
    assert_eq!(scene.run(format!("consumer -c {port} -n 4")).exits(0).output, numbers(0..4));
    assert_eq!(scene.run(format!("consumer -c {port} -n 6")).exits(0).output, numbers(4..10));
    producer.finish().exits(0).counts("10 done");
}

#[test]
fn the_mark_counts_jobs_that_are_with_a_worker() {
    let (scene, port) = (scene(), free_port());
    let _worker = scene.start(format!("consumer -b {port} -j 2 {}", noting_command(&scene)));
    let producer =
        scene.start(format!("producer -c {port} --counter --message w --hwm 5 --linger 0s"));
    await_runs(&scene, 2);
    producer.await_log("the queue is full (5 messages");
    producer.interrupt().exits(130).counts("0 done, 5 left");
}

#[test]
fn a_sick_worker_does_not_fail_jobs_that_others_can_do() {
    let scene = scene();
    let (_device, input, output) = scene.device("--wait-for 3");
    let _workers = ["false", "echo", "echo"]
        .map(|command| scene.start(format!("consumer -c {output} -- {command} {{}}")));
    let producer = scene.feed(format!("producer -c {input} --tries 2 -k"), numbers(0..200));
    assert_eq!(producer.finish().exits(0).counts("200 done").output, numbers(0..200));
}

#[test]
fn retries_that_wait_for_a_busy_worker_do_not_hold_up_the_queue() {
    let (scene, port) = (scene(), free_port());
    let _producer = scene
        .feed(format!("producer -b {port} --tries 2"), format!("wait\n{}", "ok\nno\n".repeat(400)));
    let _busy = scene.start(format!("consumer -c {port} {}", noting_command(&scene)));
    await_runs(&scene, 1);
    scene.start(format!("consumer -c {port} -qq -- grep ok")).await_lines(400);
}

#[test]
fn a_job_keeps_its_id_over_its_tries() {
    let (scene, port) = (scene(), free_port());
    scene.write("job", "echo $FANPIPE_JOB_ID $FANPIPE_ATTEMPT; [ $1 = good ]");
    let worker = scene.start(format!("consumer -b {port} --until-done --name w -- sh job {{}}"));
    let producer = scene.feed(format!("producer -c {port} --tries 3 --hwm 1"), "good\nbad\n");
    producer
        .finish()
        .exits(1)
        .logs(r#""bad" failed on w: exit status 1"#)
        .counts("1 done, 1 failed");

    let output = worker.finish().exits(0).counts("1 done, 3 failed").output;
    let run = &output[..16];
    assert_eq!(output, format!("{run}-1 1\n{run}-2 1\n{run}-2 2\n{run}-2 3\n"));
}

#[test]
fn an_oversize_job_fails_alone_and_output_has_no_such_limit() {
    let scene = scene();
    let (_device, input, output) = scene.device("");
    let _worker = scene.start(format!("consumer -c {output} --max-size 1000 -- seq {{}}"));
    let jobs = format!("1\n{}\n100\n1000\n2\n", "9".repeat(1001));
    let ended = scene.feed(format!("producer -c {input} -k --max-size 1001"), jobs).finish();
    let ended = ended.exits(1).logs("over every receiver's --max-size");
    let output = format!("1\n{}{}1\n2\n", numbers(1..101), numbers(1..1001));
    assert_eq!(ended.counts("4 done, 1 failed").output, output);
}

#[test]
fn keeping_order_behind_a_slow_job_takes_bounded_memory() {
    let (scene, port) = (scene(), free_port());
    noting_command(&scene);
    let command = r#"sh -c 'sh job "$1" && head -c 200000 /dev/zero' _ {}"#;
    let _worker = scene.start(format!("consumer -b {port} -j 2 -- {command}"));
    let mut producer = scene.start(format!("producer -c {port} -k --hwm-bytes 8MiB"));
    producer.feed_and_close(b"wait\n".chain(crate::queues::Endless(b"next\n".into(), 0)));
    producer.await_log("results are waiting for an earlier job");
    assert!(producer.peak_megabytes() < 8 + 24, "{} MB", producer.peak_megabytes());
    assert!(scene.read("runs").lines().count() < 30);

    scene.write("go", "");
    await_runs(&scene, 40);
    producer.await_output("wait\n");
}

#[test]
fn the_progress_line_shows_done_failed_and_running() {
    let (scene, port) = (scene(), free_port());
    noting_command(&scene);
    scene.write("jobs", "a\nb\nc\nwait\n");
    let command = r#"sh -c 'sh job "$1" && [ "$1" != c ]' _ {}"#;
    let _worker = scene.start(format!("consumer -b {port} -- {command}"));
    let producer = scene.start_on_terminal(&format!("producer -c {port} jobs"));
    producer.await_output("] 75%");
    producer.await_output("2 done, 1 failed, 1 running");
}
