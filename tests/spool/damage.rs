//! What the device and the commands make of a damaged spool.

use std::fs;

use super::*;

#[test]
fn a_newer_foreign_or_damaged_file_is_refused_untouched() {
    for (edit, cause) in [
        ("PRAGMA user_version = 4", "format version 4"),
        ("PRAGMA application_id = 7", "no fanpipe spool"),
        ("UPDATE spans SET count = 2", "is damaged"),
        ("DELETE FROM batches", "is damaged"),
    ] {
        let spool = SpoolDevice::holding("job\n");
        spool.sql(edit);
        spool.is_refused_untouched(cause);
    }
    let spool = SpoolDevice::holding(numbers(0..100_000));
    let whole = fs::read(spool.scene.path(DATABASE)).unwrap();
    for broken in [&whole[..whole.len() / 2], &whole[100..]] {
        spool.scene.write(DATABASE, broken);
        spool.is_refused_untouched("is damaged");
        spool.scene.run("fanpipe spool status spool").exits(2).logs("is damaged");
    }
    spool.scene.run("fanpipe spool status .").exits(2).logs("has no spool.sqlite");
}

#[test]
fn a_lost_database_or_a_damaged_log_is_noticed_and_the_log_is_kept() {
    let log = "spool/spool.sqlite-wal";
    for (file, length) in [(DATABASE, 0), (log, 5000)] {
        let spool = SpoolDevice::new();
        let device = spool.device("");
        let mut producer = spool.scene.start(format!("producer -c {} --joblog rows", spool.input));
        producer.write("job\n");
        eventually("the job's storing", || spool.scene.read("rows").contains("stored"));
        drop((device, producer));
        spool.scene.write(file, &fs::read(spool.scene.path(file)).unwrap()[..length]);
        let before = fs::read(spool.scene.path(log)).unwrap();
        spool.is_refused_untouched("is damaged");
        assert!(fs::read(spool.scene.path(log)).unwrap() == before);
    }
}

#[test]
fn a_batch_with_a_flipped_byte_is_set_aside_and_the_rest_is_delivered() {
    for flags in ["", "--fair"] {
        let (spool, device) = SpoolDevice::running("");
        let ids = ["before\n", "unlucky\nbystander\n", "after\n"].map(|jobs| spool.submit(jobs));
        device.interrupt().exits(0);
        spool.flip("unlucky");
        let printed = spool.command("jobs", "").exits(2).logs("2 jobs failed the checksum");
        assert_eq!(printed.output, "before\nafter\n");

        let device = spool.device(flags);
        assert_eq!(spool.consume("--until-done").finish().exits(0).output, "before\nafter\n");
        device.await_log(&format!("jobs 1 to 2 of submission {} are damaged", ids[1]));
        spool.await_status(0, 0);
        assert!(spool.command("status", "").exits(1).output.ends_with("damaged 2\n"));
        assert_eq!(spool.listed(&ids[1])["damaged"], 2);
        spool.command("results", &ids[1]).exits(1).logs("2 damaged");

        spool.command("delete", &ids[1]).exits(0);
        assert_eq!(spool.totals(), EMPTY);
    }
}

#[test]
fn damaged_failed_jobs_do_not_block_the_others_and_can_be_purged() {
    let (spool, device) = SpoolDevice::running("");
    let _ = ["unlucky\n", "after\n"].map(|jobs| spool.submit(jobs));
    let worker = spool.consume("-- false");
    spool.await_status(0, 2);
    drop(worker);
    device.interrupt();
    spool.flip("unlucky");
    assert_eq!(spool.command("failed", "").exits(2).logs("is damaged").output, "after\n");
    spool.command("retry", "").exits(2).logs("1 failed jobs are waiting again");
    spool.command("purge", "").exits(0).logs("1 failed jobs deleted");
    spool.await_status(1, 0);
}

#[test]
fn a_damaged_result_is_left_out_and_reported() {
    let (spool, device) = SpoolDevice::running("--keep-results");
    let id = spool.submit("1\n2\n");
    spool.consume("--until-done -- echo result-{}").finish().exits(0);
    device.interrupt().exits(0);
    spool.flip("result-1");
    assert_eq!(spool.command("results", &id).exits(2).logs("1 result failed").output, "result-2\n");
}
