//! Storing and delivering, across kills and limits.

use std::collections::BTreeSet;
use std::fs;

use super::*;

#[test]
fn stored_jobs_survive_a_kill_and_come_out_in_order() {
    let spool = SpoolDevice::new();
    let device = spool.device("");
    spool.produce("", numbers(0..300_000)).finish().exits(0).counts("300000 stored");
    drop(device);
    spool.await_status(300_000, 0);

    let device = spool.device("");
    assert!(spool.consume("--until-done").finish().exits(0).output == numbers(0..300_000));
    device.interrupt().exits(0).counts("300000 done");
    spool.await_status(0, 0);
}

#[test]
fn kills_in_mid_flow_lose_nothing() {
    let spool = SpoolDevice::new();
    let consumer = spool.consume("");
    let mut producer = spool.scene.start(format!("producer -c {}", spool.input));
    for round in 0..5 {
        let _device = spool.device("");
        producer.write(&numbers(round * 20_000..(round + 1) * 20_000));
        consumer.await_output(&format!("\n{}\n", round * 20_000 + 1));
    }
    let _device = spool.device("");
    producer.feed_and_close(std::io::empty());
    producer.finish().exits(0).counts("100000 stored");
    spool.await_status(0, 0);
    assert_eq!(BTreeSet::from_iter(consumer.interrupt().output.lines()).len(), 100_000);
}

#[test]
fn attempts_and_ids_survive_a_kill() {
    let spool = SpoolDevice::holding("job\n");
    spool.scene.write(
        "job",
        r#"echo "$FANPIPE_JOB_ID $FANPIPE_ATTEMPT"
           while [ "$FANPIPE_ATTEMPT" = 2 ] && [ -e job ]; do sleep 0.01; done; exit 1"#,
    );
    let (device, worker) = (spool.device("--tries 3"), spool.consume("-- sh job"));
    let first = worker.await_lines(2);
    let id = first.split(' ').next().unwrap();
    eventually("the second attempt's record", || {
        let database = rusqlite::Connection::open(spool.scene.path(DATABASE)).unwrap();
        database.query_row("SELECT attempt FROM spans", [], |row| row.get(0)) == Ok(3)
    });
    drop((device, worker));

    let (_device, worker) = (spool.device("--tries 3"), spool.consume("-- sh job"));
    spool.await_status(0, 1);
    assert_eq!(worker.interrupt().output, format!("{id} 3\n{id} 4\n"));
}

#[test]
fn failed_jobs_are_printed_retried_and_purged_while_the_device_runs() {
    let spool = SpoolDevice::holding("a\nb\nc\n");
    let (scene, device) = (&spool.scene, spool.device(""));
    scene.write("b", "");
    let _worker = spool.consume("-- test -e {}");
    spool.await_status(0, 2);
    assert_eq!(scene.run("fanpipe spool failed spool").exits(0).output, "a\nc\n");
    assert!(scene.run("fanpipe spool status spool").output.contains(r#"2 "exit status 1""#));

    scene.write("a", "");
    scene.run("fanpipe spool retry spool").exits(0).logs("2 failed jobs are waiting again");
    spool.await_status(0, 1);
    assert_eq!(scene.run("fanpipe spool failed spool -0").exits(0).output, "c\0");
    scene.run("fanpipe spool purge spool").exits(0).logs("1 failed jobs deleted");
    assert_eq!(
        scene.run("fanpipe spool status spool").output,
        "waiting 0\nfailed 0\nbytes 0\nrunning 0\ndevice running\n"
    );
    device.interrupt().exits(1).counts("2 done, 3 failed");
}

#[test]
fn plain_input_is_spooled_and_plain_output_drains_it() {
    let spool = SpoolDevice::new();
    let device = spool.device("-m plain -n 5000");
    spool.produce("-m plain", numbers(0..5000)).finish().exits(0);
    spool.await_status(5000, 0);
    assert_eq!(spool.consume("-m plain -n 5000").finish().exits(0).output, numbers(0..5000));
    device.finish().exits(0).counts("5000 sent, 5000 stored");
    spool.await_status(0, 0);
}

#[test]
fn at_spool_max_the_device_pushes_back_and_keeps_delivering() {
    let spool = SpoolDevice::new();
    let device = spool.device("--spool-max 64000");
    let mut producer = spool.produce("", numbers(0..5000));
    device.await_log("the spool is at --spool-max");
    spool.await_status(1000, 0);
    assert!(producer.is_running());
    assert_eq!(sorted(&spool.consume("--until-done").finish().exits(0).output), numbers(0..5000));
    producer.finish().exits(0).counts("5000 stored");
}

#[test]
fn a_signalled_device_waits_for_running_jobs_and_keeps_the_rest() {
    let spool = SpoolDevice::holding(numbers(0..10));
    let device = spool.device("--linger 1m");
    let wait = "echo started; while [ ! -e go ] && [ -e spool ]; do sleep 0.01; done";
    let worker = spool.consume(&format!("-- sh -c '{wait}'"));
    worker.await_output("started");
    device.signal(Signal::INT);
    device.await_log("stopping");
    spool.scene.write("go", "");
    device.finish().exits(0).counts("1 done, 9 in the spool");
}

#[test]
fn until_done_waits_for_the_backlog_even_across_a_restart() {
    let spool = SpoolDevice::holding(numbers(0..20));
    let (device, worker) = (spool.device(""), spool.consume("--until-done --delay 30ms"));
    worker.await_lines(3);
    drop(device);
    let _device = spool.device("");
    assert_eq!(BTreeSet::from_iter(worker.finish().exits(0).output.lines()).len(), 20);
}

#[test]
fn a_drained_spool_gives_its_space_back() {
    let spool = SpoolDevice::holding(format!("{}\n", "x".repeat(1000)).repeat(20_000));
    let size = || {
        fs::read_dir(spool.scene.path("spool"))
            .unwrap()
            .map(|file| file.unwrap().metadata().unwrap().len())
            .sum::<u64>()
    };
    assert!(size() > 20_000_000);
    let _device = spool.device("");
    spool.consume("--until-done").finish().exits(0);
    eventually("the shrinking", || size() < 400_000);
}

#[test]
fn a_producer_that_wants_outcomes_is_refused() {
    let spool = SpoolDevice::new();
    let _device = spool.device("");
    spool.produce("-k", "job\n").finish().exits(2).logs("has a spool");
    spool.await_status(0, 0);
}

#[test]
fn a_second_device_is_refused_and_the_first_goes_on() {
    let spool = SpoolDevice::new();
    let first = spool.device("");
    first.await_log("listening for senders");
    spool.scene.run("device --spool spool --in 0 --out 0").exits(2).logs("another device");
    spool.produce("", "job\n").finish().exits(0);
}

#[test]
fn a_job_that_cannot_fit_beside_failed_ones_is_explained() {
    let spool = SpoolDevice::holding("a\n");
    let (device, _worker) = (spool.device("--spool-max 1MiB"), spool.consume("-- false"));
    spool.await_status(0, 1);
    let producer = spool.produce("", "x".repeat(2 << 20));
    device.await_log("the spool is at --spool-max");
    spool.scene.run("fanpipe spool purge spool").exits(0);
    producer.finish().exits(0).counts("1 stored");
}

#[test]
fn the_only_field_of_a_row_stays_one_column() {
    let (spool, device) = SpoolDevice::running("");
    spool.produce("--format csv", "\"a\tb\"\n").finish().exits(0);
    drop(device);
    let _device = spool.device("");
    assert_eq!(
        spool.consume("--until-done --columns -- echo {1}").finish().exits(0).output,
        "a\tb\n"
    );
}
