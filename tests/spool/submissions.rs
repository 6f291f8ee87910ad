//! Listing, printing, cancelling and deleting what each producer has stored.

use super::*;

#[test]
fn list_counts_the_jobs_of_each_submission() {
    let (spool, _device) = SpoolDevice::running("");
    let first = submission_in(&spool.produce("--name ana", "spool\nnone\n").finish().exits(0).log);
    spool.consume("--until-done -- test -e {}").finish();
    let second = spool.submit(numbers(0..10));
    let _worker = spool.consume(&format!("-j 3 {WAIT_FOR_GO}"));
    spool.await_counts(&first, [0, 0, 1, 1]);
    spool.await_counts(&second, [7, 3, 0, 0]);

    let text = spool.command("list", "").exits(0).output;
    let lines: Vec<_> = text.lines().collect();
    assert!(lines.len() == 2 && lines[0].starts_with(&format!("{first}  ana ")), "{text}");
    assert!(lines[1].ends_with("Z  7 waiting, 3 running, 0 done, 0 failed"), "{text}");
    let status = spool.command("status", "").exits(0).output;
    assert!(
        status.starts_with("waiting 10\nfailed 1\n")
            && status.ends_with("running 3\ndevice running\n")
    );
    assert_eq!(spool.command("jobs", &second).exits(0).output, numbers(3..10));
    assert_eq!(spool.command("jobs", &first).exits(0).output, "");
}

#[test]
fn nothing_counts_as_running_once_the_device_is_killed() {
    let (spool, device) = SpoolDevice::running("");
    let (id, worker) = (spool.submit("job\n"), spool.consume(WAIT_FOR_GO));
    spool.await_counts(&id, [0, 1, 0, 0]);
    drop((device, worker));
    spool.await_counts(&id, [1, 0, 0, 0]);
    assert!(spool.command("status", "").exits(0).output.ends_with("device stopped\n"));
    let _device = spool.device("");
    spool.submit("another\n");
    spool.await_counts(&id, [1, 0, 0, 0]);
}

#[test]
fn cancel_deletes_what_was_read_ahead_and_lets_running_jobs_finish() {
    for flags in ["", "--fair"] {
        let (spool, _device) = SpoolDevice::running(flags);
        let mistake = spool.submit(numbers(0..200_000));
        let worker = spool.consume(&format!("--until-done -j 2 {WAIT_FOR_GO}"));
        spool.await_counts(&mistake, [199_998, 2, 0, 0]);
        spool.submit("wanted\n");

        let cancelled = spool.command("cancel", &mistake[..6].to_uppercase()).exits(0);
        cancelled.logs("199998 waiting jobs cancelled; 2 running ones will finish");
        spool.scene.write("go", "");
        let mut ran: Vec<_> = worker.finish().exits(0).output.lines().map(String::from).collect();
        ran.sort();
        assert_eq!(ran, ["0", "1", "wanted"]);
        spool.await_counts(&mistake, [0, 0, 2, 0]);
        assert_eq!(spool.listed(&mistake)["cancelled"], 199_998);
        spool.await_status(0, 0);
        assert_eq!(spool.totals(), EMPTY);
    }
}

#[test]
fn cancel_reaches_the_queue_of_a_plain_output() {
    let (spool, _device) = SpoolDevice::running("--out-mode plain");
    let mistake = spool.submit(numbers(0..5000));
    spool.submit("wanted\n");
    spool.command("cancel", &mistake).exits(0);
    assert_eq!(spool.consume("-m plain -n 1").finish().exits(0).output, "wanted\n");
}

#[test]
fn a_cancelled_job_that_was_running_does_not_start_again() {
    for kill_device in [true, false] {
        let (spool, mut device) = SpoolDevice::running("");
        let (id, worker) = (spool.submit("running\nwaiting\n"), spool.consume(WAIT_FOR_GO));
        spool.await_counts(&id, [1, 1, 0, 0]);
        spool.command("cancel", &id).exits(0);
        if kill_device {
            drop(device);
            device = spool.device("");
        }
        drop(worker);
        spool.submit("wanted\n");
        assert_eq!(spool.consume("--until-done").finish().exits(0).output, "wanted\n");
        spool.await_counts(&id, [0; 4]);
        device.interrupt().exits(0);
    }
}

#[test]
fn a_producer_that_still_runs_can_add_jobs_after_a_cancel() {
    let (spool, _device) = SpoolDevice::running("");
    let mut producer = spool.scene.start(format!("producer -c {}", spool.input));
    producer.write("early\n");
    spool.await_status(1, 0);
    spool.command("cancel", spool.list()[0]["id"].as_str().unwrap()).exits(0);
    producer.write("late\n");
    assert_eq!(spool.consume("-n 1").finish().exits(0).output, "late\n");
}

#[test]
fn failed_retry_and_purge_take_one_submission() {
    let (spool, _device) = SpoolDevice::running("");
    let [one, two, _] = ["a\nb\n", "c\n", "d\n"].map(|jobs| spool.submit(jobs));
    spool.consume("--until-done -- false").finish();
    spool.await_status(0, 4);
    assert_eq!(spool.command("failed", &two).exits(0).output, "c\n");
    spool.command("purge", &two).exits(0).logs("1 failed jobs deleted");
    assert_eq!(spool.listed(&two)["removed"], 1);
    spool.command("cancel", &one).exits(0);
    spool.command("retry", &one).exits(0).logs("2 failed jobs are waiting again");
    assert_eq!(spool.consume("--until-done").finish().exits(0).output, "a\nb\n");
    assert_eq!(spool.command("failed", "").exits(0).output, "d\n");
    spool.await_counts(&one, [0, 0, 2, 0]);
}

#[test]
fn an_id_must_name_exactly_one_submission() {
    let spool = SpoolDevice::holding("job\n");
    spool.sql(
        "INSERT INTO submissions (run, first, next, stored, waiting, failed, last_position)
         VALUES (-1, 0, 0, 1, 0, 0, 0), (-2, 0, 0, 1, 0, 0, 0)",
    );
    spool.command("cancel", "fff").exits(2).logs("give more digits");
    spool
        .command("cancel", "0000000000")
        .exits(2)
        .logs("no submission's id starts with 0000000000");
    for bad in ["''", "+1", "xyz", "00000000000000000"] {
        spool.command("cancel", bad).exits(2).logs("16 hex digits");
    }
    spool.command("cancel", "fffffffffffffffe").exits(0);
    spool.await_status(1, 0);
}

#[test]
fn only_the_latest_thousand_empty_submissions_are_listed() {
    let spool = SpoolDevice::holding("job\n");
    spool.sql(
        "WITH RECURSIVE old (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM old WHERE n < 1500)
         INSERT INTO submissions (run, changed, first, next, stored, waiting, failed, last_position)
         SELECT n, n, 0, 0, 1, 0, 0, 0 FROM old",
    );
    let id = spool.list()[1500]["id"].as_str().unwrap().to_owned();
    spool.command("cancel", &id).exits(0);
    let list = spool.list();
    assert_eq!((list.len(), &list[0]["id"]), (1000, &format!("{:016x}", 502).into()));
    assert_eq!(list[999]["id"], id);
}

#[test]
fn control_codes_in_names_and_reasons_are_escaped() {
    let (spool, _device) = SpoolDevice::running("");
    let nasty = "a\x1b[2J\r\n\x7f\u{9b}z";
    spool.produce(&format!("--name '{nasty}'"), "job\n").finish().exits(0);
    spool.consume("--until-done -- false").finish();
    spool.await_status(0, 1);
    spool.sql(&format!("UPDATE spans SET reason = '{nasty}'"));
    for (action, flags, lines) in [("list", "", 1), ("list", "--json", 1), ("status", "", 6)] {
        let output = spool.command(action, flags).exits(0).output;
        assert_eq!(output.matches(char::is_control).count(), lines, "{output:?}");
        assert!(output.contains("[2J"));
    }
    assert_eq!(spool.list()[0]["name"], nasty);
}

#[test]
fn cancelled_jobs_that_their_producer_sends_again_are_dropped() {
    for action in ["cancel", "delete"] {
        let (spool, _device) = SpoolDevice::running("");
        let own_port = free_port();
        let worker = spool.scene.start(format!("consumer -b {own_port} {WAIT_FOR_GO}"));
        let mut producer =
            spool.scene.start(format!("producer -c {} -c {own_port} --wait-for 2", spool.input));
        // One job is held by that worker, and reaches the spool only after later ones.
        let mut sent = 0;
        while worker.output().is_empty() {
            producer.write("job\n");
            sent += 1;
            eventually("the job's arrival", || {
                !worker.output().is_empty()
                    || spool.command("status", "").output.starts_with(&format!("waiting {sent}\n"))
            });
        }
        producer.write("last\n");
        spool.await_status(sent, 0);
        spool.command(action, spool.list()[0]["id"].as_str().unwrap()).exits(0);
        drop(worker);
        producer.feed_and_close(std::io::empty());
        producer.finish().exits(0);
        assert_eq!(spool.totals(), EMPTY);
    }
}

#[test]
fn cancel_exits_1_if_the_device_does_not_answer() {
    let (spool, device) = SpoolDevice::running("");
    let id = spool.submit("job\n");
    // A device that is stopped in mid-commit would keep the command from writing at all.
    let database = rusqlite::Connection::open(spool.scene.path(DATABASE)).unwrap();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    device.signal(Signal::STOP);
    drop(database);
    spool.command("cancel", &id).exits(1).logs("does not answer");
    device.signal(Signal::CONT);
    device.await_log("is cancelled");
    spool.submit("wanted\n");
    assert_eq!(spool.consume("--until-done").finish().exits(0).output, "wanted\n");
}

#[test]
fn a_name_will_do_if_only_one_submission_has_it() {
    let (spool, _device) = SpoolDevice::running("--keep-results");
    let submit = |name: &str, jobs| {
        submission_in(&spool.produce(&format!("--name {name}"), jobs).finish().exits(0).log)
    };
    let [nightly, ..] = [("nightly", "a\n"), ("twin", "b\n"), ("twin", "c\n")]
        .map(|(name, jobs)| submit(name, jobs));
    assert_eq!(spool.command("jobs", "nightly").exits(0).output, "a\n");
    for action in ["failed", "retry", "purge", "cancel"] {
        spool.command(action, "nightly").exits(0);
        spool.command(action, "twin").exits(2).logs("so give an id");
    }
    for action in ["wait", "results"] {
        spool.command(action, "nightly").exits(1).logs("1 cancelled");
    }
    // A name that looks like another submission's id must not decide which is deleted.
    submit(&nightly[..6], "d\n");
    submit(&nightly, "e\n");
    spool.command("delete", &nightly[..6]).exits(2).logs("so give an id");
    spool.command("delete", &nightly).exits(0);
    assert_eq!(spool.command("jobs", "").exits(0).output, "b\nc\nd\ne\n");
}

#[test]
fn stored_jobs_are_not_published_while_nobody_subscribes() {
    let (spool, device) = SpoolDevice::running("--out-mode pubsub");
    spool.submit("early\n");
    assert_eq!(spool.consume("-m pubsub -n 1").finish().exits(0).output, "early\n");
    spool.await_status(0, 0);
    device.interrupt().exits(0);
    let _device = spool.device("--out-mode pubsub");
    spool.submit("late\n");
    assert_eq!(spool.consume("-m pubsub -n 1").finish().exits(0).output, "late\n");
}
