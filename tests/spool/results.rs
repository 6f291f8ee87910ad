//! `--keep-results`.

use super::*;

#[test]
fn results_come_in_input_order_and_outlive_the_device() {
    let (spool, device) = SpoolDevice::running("--keep-results");
    let id = spool.submit(numbers(0..200));
    spool.command("results", &id).exits(1).logs("200 unfinished");
    let worker = spool.consume("--until-done -j 8 -- sh -c 'sleep 0.00$(($1 % 9)); echo $1' _ {}");
    assert_eq!(worker.finish().exits(0).output, "");
    spool.await_status(0, 0);
    drop(device);
    assert_eq!(spool.command("results", &id).exits(0).output, numbers(0..200));
}

#[test]
fn a_failed_job_keeps_its_stderr_until_a_retry_replaces_it() {
    let (spool, _device) = SpoolDevice::running("--keep-results --tries 2");
    let id = spool.submit("spool\nmended\n");
    let _worker = spool.consume(
        r#"-- sh -c 'echo "$1 $FANPIPE_ATTEMPT"; [ -e $1 ] || { echo out of memory >&2; exit 1; }' _ {}"#,
    );
    spool.await_status(0, 1);
    let results = spool.command("results", &id).exits(1).logs("out of memory").logs("1 failed");
    let results = results.logs(r#"job 2, "mended", failed: "exit status 1""#);
    assert_eq!(results.output, "spool 1\nmended 2\n");

    spool.scene.write("mended", "");
    spool.command("retry", &id).exits(0);
    spool.await_status(0, 0);
    let results = spool.command("results", &id).exits(0);
    assert_eq!((&*results.output, &*results.log), ("spool 1\nmended 3\n", ""));
}

#[test]
fn results_count_towards_the_limit_until_they_are_deleted() {
    let (spool, device) = SpoolDevice::running("--keep-results --spool-max 64000");
    let id = spool.submit("job\n");
    spool.consume("--until-done -- head -c 70000 /dev/zero").finish().exits(0);
    spool.await_status(0, 0);
    assert!(spool.command("status", "").output.contains("bytes 70000\n"));
    let producer = spool.produce("", "next\n");
    device.await_log("the spool is at --spool-max");
    spool.command("delete", &id).exits(0);
    producer.finish().exits(0);
    spool.command("results", &id).exits(2).logs("no submission");
}

#[test]
fn a_job_that_ends_after_its_submission_was_deleted_leaves_nothing() {
    let (spool, _device) = SpoolDevice::running("--keep-results");
    let id = spool.submit("running\nwaiting\n");
    let worker = spool.consume(&format!("-n 1 {WAIT_FOR_GO}"));
    spool.await_counts(&id, [1, 1, 0, 0]);
    spool.command("delete", &id).exits(0);
    spool.scene.write("go", "");
    worker.finish().exits(0);
    let later = spool.submit("later\n");
    spool.command("delete", &later).exits(0);
    assert!(spool.list().is_empty());
    assert_eq!(spool.totals(), EMPTY);
}

#[test]
fn results_that_were_not_kept_are_explained() {
    let (spool, _device) = SpoolDevice::running("");
    let id = spool.submit("job\n");
    spool.consume("--until-done").finish().exits(0);
    spool.await_status(0, 0);
    spool.command("results", &id).exits(1).logs("no --keep-results");
    spool.produce("--results", "job\n").finish().exits(2).logs("--keep-results");
    for flags in ["--keep-results", "--fair"] {
        spool.scene.run(format!("device --in 0 --out 0 {flags}")).exits(2).logs("--spool");
    }
    let plain = "device --in 0 --out 0 --spool other --out-mode plain --keep-results";
    spool.scene.run(plain).exits(2).logs("only in auto or reliable mode");
}

#[test]
fn kills_and_cancels_lose_no_job_and_leave_one_result_for_each() {
    let flags = "--fair --keep-results";
    let (spool, mut device) = SpoolDevice::running(flags);
    let jobs = |submission: u32| numbers(submission * 1000..submission * 1000 + 300);
    let ids = [0, 1, 2, 3, 4, 5].map(|submission| spool.submit(jobs(submission)));
    let mut logs = 0;
    let start_worker =
        |log| spool.consume(&format!("-j 4 -- sh -c 'echo $1 | tee -a {log}' _ {{}}"));
    let mut worker = start_worker(logs);
    for (round, cancelled) in ids[3..].iter().enumerate() {
        let started = || spool.scene.read(&logs.to_string()).lines().count();
        eventually("some jobs", || started() > 20 + 37 * round);
        // The kill comes right after the cancel, or before it.
        let survivor = (round % 2 == 0).then_some(device);
        spool.command("cancel", cancelled).exits(0);
        drop((survivor, worker));
        logs += 1;
        (device, worker) = (spool.device(flags), start_worker(logs));
    }
    spool.await_status(0, 0);

    for (submission, id) in (0..3).zip(&ids) {
        assert_eq!(spool.command("results", id).exits(0).output, jobs(submission));
    }
    for log in 1..=logs {
        let started = spool.scene.read(&log.to_string());
        let mut submissions = started.lines().map(|job| job.parse::<u32>().unwrap() / 1000);
        assert!(!submissions.any(|submission| (3..3 + log).contains(&submission)));
    }
}
