//! `--queue` with a spool.

use super::*;

fn submit(spool: &SpoolDevice, queue: &str, jobs: impl Into<Vec<u8>>) -> String {
    submission_in(&spool.produce(&format!("--queue {queue}"), jobs).finish().exits(0).log)
}

#[test]
fn jobs_keep_their_queue_and_their_order_after_a_restart_and_behind_another_device() {
    for flags in ["", "--fair"] {
        let (spool, device) = SpoolDevice::running(flags);
        let queues = ["a", "default", "b"];
        for (part, queue) in (0..).zip(queues.repeat(2)) {
            let id = submit(&spool, queue, numbers(part * 50_000..(part + 1) * 50_000));
            assert_eq!(spool.listed(&id)["queue"], queue);
        }
        assert!(spool.command("list", "").output.contains("0 failed, queue a"));
        device.interrupt().exits(0);
        let _device = spool.device(flags);
        let (_relay, _, output) = spool.scene.device(&format!("--in-connect {}", spool.output));
        for (part, queue) in (0..).zip(queues) {
            let ended =
                spool.scene.run(format!("consumer -c {output} --queue {queue} --until-done"));
            let output = ended.exits(0).output;
            let own = [part, part + 3].map(|part| numbers(part * 50_000..(part + 1) * 50_000));
            assert!(if flags.is_empty() { output } else { sorted(&output) } == own.concat());
        }
        spool.await_status(0, 0);
    }
}

#[test]
fn a_worker_that_outlives_the_device_still_learns_of_its_producers_end() {
    let (spool, device) = SpoolDevice::running("");
    let id = submit(&spool, "a", "1\n2\n");
    let worker = spool.consume(&format!("--queue a --until-done {WAIT_FOR_GO}"));
    spool.await_counts(&id, [1, 1, 0, 0]);
    drop(device);
    let _device = spool.device("");
    spool.scene.write("go", "");
    assert!(worker.finish().exits(0).output.contains('2'));
}

#[test]
fn a_million_jobs_with_no_worker_hold_up_no_others() {
    let (spool, _device) = SpoolDevice::running("");
    let id = submit(&spool, "nobody", numbers(0..1_000_000));
    for queue in ["default", "other"] {
        submit(&spool, queue, numbers(0..10));
        let worker = spool.consume(&format!("--queue {queue} --until-done"));
        assert_eq!(worker.finish().exits(0).output, numbers(0..10));
    }
    spool.await_counts(&id, [1_000_000, 0, 0, 0]);
}

#[test]
fn results_retries_and_cancellations_work_in_a_named_queue() {
    let (spool, _device) = SpoolDevice::running("--keep-results");
    let id = submit(&spool, "a", "300000\n");
    spool.consume("--queue a --until-done -- false").finish();
    spool.await_counts(&id, [0, 0, 0, 1]);
    spool.command("retry", "").exits(0);
    spool.consume("--queue a -n 1 -- seq {}").finish().exits(0);
    spool.await_counts(&id, [0, 0, 1, 0]);
    assert!(spool.command("results", &id).exits(0).output == numbers(1..300_001));

    let id = submit(&spool, "a", numbers(0..50));
    let worker = spool.consume(&format!("--queue a --until-done {WAIT_FOR_GO}"));
    spool.await_counts(&id, [49, 1, 0, 0]);
    spool.command("cancel", &id).exits(0);
    spool.scene.write("go", "");
    worker.finish().exits(0).counts("1 done");

    let id = submit(&spool, "a", "60\n");
    assert_eq!(spool.listed(&id)["complete"], true);
    let _worker = spool.consume("--queue a -- sleep {}");
    spool.await_counts(&id, [0, 1, 0, 0]);
    spool.command("cancel", &format!("--kill {id}")).exits(0);
    spool.await_counts(&id, [0, 0, 0, 0]);
}

#[test]
fn a_repair_keeps_the_queues() {
    let (spool, device) = SpoolDevice::running("");
    let id = submit(&spool, "a", "intact\n");
    submit(&spool, "b", "damaged-job\n");
    device.interrupt().exits(0);
    spool.flip("damaged-job");
    assert!(spool.command("repair", "").output.contains("is repaired"));
    assert_eq!(spool.listed(&id)["queue"], "a");
    let _device = spool.device("");
    assert_eq!(spool.consume("--queue a --until-done").finish().exits(0).output, "intact\n");
}

#[test]
fn jobs_that_are_forwarded_to_the_same_spool_leave_their_submission_in_its_queue() {
    let (spool, _device) = SpoolDevice::running("");
    let id = submit(&spool, "a", numbers(0..10));
    spool.consume(&format!("--queue a -n 4 --forward {}", spool.input)).finish().exits(0);
    assert_eq!(spool.listed(&id)["queue"], "a");
    for (flags, jobs) in [("--queue a -n 6", 4..10), ("-n 4", 0..4)] {
        let worker = spool.consume(flags);
        assert_eq!(sorted(&worker.finish().exits(0).output), numbers(jobs));
    }
}

#[test]
fn a_device_with_until_done_tells_the_workers_of_a_named_queue_before_it_leaves() {
    let (spool, device) = SpoolDevice::running("--until-done");
    submit(&spool, "a", "job\n");
    assert_eq!(spool.consume("--queue a --until-done").finish().exits(0).output, "job\n");
    device.finish().exits(0);
}

#[test]
fn a_device_names_a_stored_queue_that_has_no_worker() {
    let (spool, device) = SpoolDevice::running("");
    let _other = spool.consume("");
    submit(&spool, "gpu", "1\n");
    device.await_log("no consumer serves the queue gpu");
}
