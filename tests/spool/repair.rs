//! `fanpipe spool repair`.

use std::collections::BTreeSet;
use std::fs;

use super::*;

const PAGE: usize = 16 * 1024;
const LOG: &str = "spool/spool.sqlite-wal";
const LOCK: &str = "spool/device.lock";
const INTACT: &str = "the spool is intact\n";
const NOTHING_LOST: &str = "\nlost 0 waiting jobs, 0 failed jobs and 0 results\n";

impl SpoolDevice {
    fn file(&self, name: &str) -> Vec<u8> {
        fs::read(self.scene.path(name)).unwrap()
    }

    /// A new spool with this database, and the same lock file.
    fn copy_with(&self, database: &[u8]) -> Self {
        let copy = Self::new();
        fs::create_dir(copy.scene.path("spool")).unwrap();
        copy.scene.write(DATABASE, database);
        copy.scene.write(LOCK, self.file(LOCK));
        copy
    }

    /// A copy in which the page with this index is zeroed.
    fn copy_without(&self, page: usize) -> Self {
        let mut database = self.file(DATABASE);
        database[page * PAGE..][..PAGE].fill(0);
        self.copy_with(&database)
    }

    /// Returns the report, after checking that the spool needs no more repair.
    #[track_caller]
    fn repair(&self) -> String {
        let report = self.command("repair", "").exits(0).output;
        assert_eq!(self.command("repair", "").exits(0).output, INTACT, "after:\n{report}");
        report
    }

    fn printed(&self, action: &str) -> String {
        self.command(action, "").exits(0).output
    }
}

/// The waiting jobs, failed jobs and results on the report's line that starts with `word`.
fn counts(report: &str, word: &str) -> Option<[usize; 3]> {
    let line = report.lines().find(|line| line.starts_with(word))?;
    Vec::from_iter(line.split(' ').filter_map(|word| word.parse().ok())).try_into().ok()
}

fn long_jobs(name: &str, count: usize, length: usize) -> String {
    (0..count).map(|number| format!("{name}-{number:0length$}\n")).collect()
}

/// A stopped spool with results, failed jobs, free pages, and waiting jobs on several pages.
fn mixed() -> SpoolDevice {
    let (spool, device) = SpoolDevice::running("--keep-results");
    spool.submit(long_jobs("done", 5, 5000));
    spool.submit("bad-1\nbad-2\n");
    let worker = "--until-done -- sh -c 'echo $1; case $1 in bad*) false; esac' _ {}";
    spool.consume(worker).finish();
    spool.await_status(0, 2);
    for (name, count) in [("a", 90), ("b", 90), ("c", 90), ("d", 400)] {
        spool.submit(long_jobs(name, count, 100));
    }
    spool.command("cancel", &spool.submit(long_jobs("cancelled", 400, 100))).exits(0);
    device.interrupt();
    spool
}

#[test]
fn whichever_page_is_zeroed_each_job_is_saved_or_counted_as_lost() {
    let whole = mixed();
    let all = whole.printed("jobs") + &whole.printed("failed");
    let all = BTreeSet::from_iter(all.lines());
    let mut worst = 0;
    for page in 0..whole.file(DATABASE).len() / PAGE {
        let spool = whole.copy_without(page);
        let report = spool.repair();
        let left = spool.printed("jobs") + &spool.printed("failed");
        let [waiting, failed, results] = counts(&report, "lost").unwrap_or_default();
        assert!(left.lines().all(|job| all.contains(job)), "page {page}");
        assert_eq!(left.lines().count() + waiting + failed, all.len(), "page {page}:\n{report}");
        assert_eq!(counts(&report, "saved").map_or(7, |saved| saved[2]) + results, 7, "{report}");
        worst = worst.max(waiting);
        // These are the header, the pointer map, the totals, and the roots of batches and spans.
        assert!(page > 4 || report.contains(NOTHING_LOST), "page {page}:\n{report}");
        assert_eq!(report.contains("will run again"), page == 4, "page {page}:\n{report}");
    }
    assert!((1..all.len()).contains(&worst));
}

#[test]
fn whichever_page_is_zeroed_a_restarted_device_deals_no_job_twice() {
    let (whole, device) = SpoolDevice::running("");
    for name in ["a", "b", "c"] {
        whole.submit(long_jobs(name, 200, 100));
    }
    device.interrupt().exits(0);
    for page in 0..whole.file(DATABASE).len() / PAGE {
        let spool = whole.copy_without(page);
        let consumer = spool.consume("");
        let deliver = || spool.device("--idle-timeout 20ms --linger 1s").finish();
        let _ = [deliver(), deliver()];
        let [lost, ..] = counts(&spool.repair(), "lost").unwrap_or_default();
        deliver().exits(0);
        let output = consumer.interrupt().output;
        assert_eq!(output.lines().count() + lost, 600, "page {page}");
        assert_eq!(BTreeSet::from_iter(output.lines()).len() + lost, 600, "page {page}");
    }
}

#[test]
fn results_and_failures_that_a_damaged_spool_cannot_take_are_kept_for_the_repair() {
    let whole = SpoolDevice::holding("1\nbad\n");
    let database = rusqlite::Connection::open(whole.scene.path(DATABASE)).unwrap();
    let query = "SELECT rootpage - 1 FROM sqlite_schema WHERE name = 'results'";
    let spool = whole.copy_without(database.query_row(query, [], |row| row.get(0)).unwrap());
    let _worker = spool.consume("-j 2 -- sh -c 'echo out-$1; [ $1 = 1 ]' _ {}");
    spool.device("--keep-results").finish().exits(2).logs("is damaged");
    // The device stops at the first outcome, so the other job may still be waiting.
    let [waiting, _, results] = counts(&spool.repair(), "saved").unwrap();
    assert!(results > 0 && waiting + results == 2);

    let _device = spool.device("--keep-results");
    spool.await_status(0, 1);
    let id = spool.list()[0]["id"].as_str().unwrap().to_owned();
    assert_eq!(spool.command("results", &id).exits(1).output, "out-1\nout-bad\n");
}

#[test]
fn a_rebuild_keeps_names_ids_reasons_and_results_and_every_damaged_file() {
    let spool = mixed();
    let view = || {
        let id = spool.list()[0]["id"].as_str().unwrap().to_owned();
        let results = spool.command("results", &id).exits(0).output;
        (["list", "status", "jobs", "failed"].map(|action| spool.printed(action)), results)
    };
    let before = view();
    let damaged = [0, 3].map(|page| {
        let damaged = spool.copy_without(page).file(DATABASE);
        spool.scene.write(DATABASE, &damaged);
        assert!(spool.repair().starts_with("saved 670 waiting jobs, 2 failed jobs and 7 results"));
        assert!(view() == before);
        damaged
    });
    assert!([1, 2].map(|number| spool.file(&format!("spool/damaged-{number}.sqlite"))) == damaged);
}

#[test]
fn jobs_keep_their_queue_and_their_columns_if_their_submission_is_lost() {
    let (spool, device) = SpoolDevice::running("");
    spool.produce("--queue gpu --format csv", "\"a\tb\"\n").finish().exits(0);
    device.interrupt().exits(0);
    // The second repair reads what the first has written.
    for _ in 0..2 {
        spool.sql("DELETE FROM submissions");
        assert!(spool.repair().contains(NOTHING_LOST));
        assert_eq!(spool.list()[0]["queue"], "gpu");
    }
    let _device = spool.device("");
    let worker = spool.consume("--queue gpu -n 1 --columns -- echo {1}");
    assert_eq!(worker.finish().exits(0).output, "a\tb\n");
}

#[test]
fn a_cut_tail_loses_only_the_batches_in_it() {
    let (whole, device) = SpoolDevice::running("");
    let first = long_jobs("first", 10, 100);
    let ids = [first.clone(), long_jobs("last", 1, 60_000)].map(|jobs| whole.submit(jobs));
    device.interrupt().exits(0);
    let database = whole.file(DATABASE);
    for cut in [PAGE, 2 * PAGE + 777] {
        let spool = whole.copy_with(&database[..database.len() - cut]);
        let report = spool.repair();
        assert_eq!(counts(&report, "lost"), Some([1, 0, 0]));
        assert!(report.contains(&ids[1]) && !report.contains(&ids[0]), "{report}");
        assert!(spool.printed("jobs") == first);
    }
}

#[test]
fn a_flipped_batch_is_lost_whether_or_not_a_device_has_set_it_aside() {
    for is_set_aside in [false, true] {
        let (spool, device) = SpoolDevice::running("");
        let id = spool.submit("unlucky\nbystander\n");
        device.interrupt().exits(0);
        spool.flip("unlucky");
        if is_set_aside {
            let _device = spool.device("");
            spool.await_status(0, 0);
        }
        assert_eq!(counts(&spool.repair(), "lost"), Some([2, 0, 0]));
        assert_eq!(spool.totals(), EMPTY);
        spool.command("results", &id).exits(1).logs("2 purged or lost");
    }
}

#[test]
fn a_flipped_result_is_lost_and_its_submission_stays_incomplete() {
    let (spool, device) = SpoolDevice::running("--keep-results");
    let id = spool.submit("1\n2\n");
    spool.consume("--until-done -- echo result-{}").finish().exits(0);
    device.interrupt().exits(0);
    spool.flip("result-1");
    assert_eq!(counts(&spool.repair(), "lost"), Some([0, 0, 1]));
    assert_eq!(spool.command("results", &id).exits(1).output, "result-2\n");
}

#[test]
fn jobs_of_an_interrupted_cancellation_stay_cancelled() {
    let spool = SpoolDevice::holding("job\n");
    spool.sql("UPDATE submissions SET cancelled_before = 2; DELETE FROM spans");
    assert!(spool.repair().contains(NOTHING_LOST));
    assert_eq!(spool.totals(), EMPTY);
}

#[test]
fn a_deleted_submission_stays_cancelled_and_unlisted() {
    let whole = SpoolDevice::holding("job\n");
    whole.command("delete", whole.list()[0]["id"].as_str().unwrap()).exits(0);
    let spool = whole.copy_without(0);
    assert!(spool.repair().contains(NOTHING_LOST) && spool.list().is_empty());
    let database = rusqlite::Connection::open(spool.scene.path(DATABASE)).unwrap();
    let query = "SELECT cancelled_before FROM submissions";
    assert_eq!(database.query_row(query, [], |row| row.get(0)), Ok(2));
}

#[test]
fn the_log_is_read_beyond_a_bad_frame_and_what_is_cut_from_it_is_counted() {
    let (killed, device) = SpoolDevice::running("");
    let _ = ["one\n", "two\n", "three\n"].map(|jobs| killed.submit(jobs));
    drop(device);
    let (database, log) = (killed.file(DATABASE), killed.file(LOG));
    let find = |text: &str| log.windows(text.len()).position(|at| at == text.as_bytes()).unwrap();
    let flipped = |at: usize| {
        let mut log = log.clone();
        log[at] ^= 1;
        log
    };
    let mut without_header = database.clone();
    without_header[..PAGE].fill(0);
    for (database, log, jobs) in [
        (&without_header, log.clone(), "one\ntwo\nthree\n"),
        (&database, flipped(17), "one\ntwo\nthree\n"),
        (&database, flipped(find("two\n")), "one\ntwo\nthree\n"),
        (&database, log[..find("three\n")].to_vec(), "one\ntwo\n"),
    ] {
        let spool = killed.copy_with(database);
        spool.scene.write(LOG, &log);
        let lost = 3 - jobs.lines().count();
        assert_eq!(counts(&spool.repair(), "lost").unwrap_or_default(), [lost, 0, 0]);
        assert_eq!(spool.printed("jobs"), jobs);
        assert!([LOG, "spool/damaged-1.sqlite-wal"].iter().any(|name| spool.file(name) == log));
    }
}

#[test]
fn a_wiped_database_is_replaced_and_its_loss_is_not_guessed() {
    let spool = SpoolDevice::holding("job\n").copy_with(&[]);
    assert!(spool.repair().contains("more jobs may be lost; their number cannot be known"));
    assert_eq!(spool.totals(), EMPTY);
}

#[test]
fn a_version_1_spool_is_rebuilt_with_its_attempts() {
    let (spool, fixture) = (SpoolDevice::new(), include_bytes!("../fixtures/spool-1.sqlite"));
    fs::create_dir(spool.scene.path("spool")).unwrap();
    spool.scene.write(DATABASE, fixture);
    spool.scene.write(LOCK, "");
    let damaged = spool.copy_without(0);
    assert_eq!(spool.repair(), INTACT);

    // Damage that only the checks find must not be migrated into the file that is kept.
    let flipped = spool.copy_with(fixture);
    flipped.flip("later");
    let before = flipped.file(DATABASE);
    assert!(flipped.repair().contains("the spool is repaired"));
    assert!(flipped.file("spool/damaged-1.sqlite") == before);
    assert!(
        fs::read(flipped.scene.path("spool/damaged-1.sqlite-wal")).unwrap_or_default().is_empty()
    );

    let spool = damaged;
    let report = spool.repair();
    assert!(report.starts_with("saved 3 waiting jobs, 2 failed") && report.contains(NOTHING_LOST));
    let _device = spool.device("");
    let worker = spool.consume(r#"--until-done -- sh -c 'echo "$FANPIPE_ATTEMPT $1"' _ {}"#);
    assert_eq!(worker.finish().exits(0).output, "2 stuck\n1 later\n1 two\tframes\n");
}

#[test]
fn a_repair_is_finished_even_if_nobody_reads_its_report() {
    let spool = SpoolDevice::holding("job\n").copy_without(0);
    let (_, unread) = std::io::pipe().unwrap();
    Tool::start(spool.scene.command("fanpipe spool repair spool").stdout(unread)).finish().exits(0);
    assert_eq!(spool.printed("jobs"), "job\n");
}

#[test]
fn an_intact_spool_only_loses_its_mark() {
    let spool = SpoolDevice::holding("job\n");
    let before = [DATABASE, LOCK].map(|name| spool.file(name));
    spool.scene.write(LOCK, spool.scene.read(LOCK) + "damaged\n");
    spool.command("status", "").exits(2).logs("is damaged");
    assert_eq!(spool.repair(), INTACT);
    assert!([DATABASE, LOCK].map(|name| spool.file(name)) == before);
}

#[test]
fn a_running_device_and_a_newer_or_foreign_file_are_refused() {
    let (spool, device) = SpoolDevice::running("");
    spool.submit("job\n");
    spool.command("repair", "").exits(2).logs("a device or another repair is using it");
    device.interrupt().exits(0);
    let refuses = |cause| {
        let before = [DATABASE, LOCK].map(|name| spool.file(name));
        spool.command("repair", "").exits(2).logs(cause);
        assert!([DATABASE, LOCK].map(|name| spool.file(name)) == before);
    };
    spool.sql("PRAGMA user_version = 4");
    refuses("format version 4");
    spool.sql("PRAGMA application_id = 7");
    refuses("no fanpipe spool");
    spool.scene.write(DATABASE, numbers(0..10_000));
    refuses("no fanpipe spool");
    spool.scene.run("fanpipe spool repair .").exits(2).logs("has no spool.sqlite");
}

#[test]
fn a_repair_that_was_killed_at_any_step_is_finished_by_the_next() {
    let whole = SpoolDevice::holding("job\n");
    let steps = [
        ("repair.draft", "repair.ready"),
        ("spool.sqlite-wal", "damaged-1.sqlite-wal"),
        ("spool.sqlite", "damaged-1.sqlite"),
        ("repair.ready", "spool.sqlite"),
    ];
    for done in 0..=steps.len() {
        let spool = whole.copy_without(0);
        let (damaged, folder) = (spool.file(DATABASE), spool.scene.path("spool"));
        spool.scene.write(LOCK, spool.scene.read(LOCK) + "damaged\n");
        spool.scene.write(LOG, "old log");
        spool.scene.write("spool/repair.draft", whole.file(DATABASE));
        for (from, to) in &steps[..done] {
            fs::rename(folder.join(from), folder.join(to)).unwrap();
        }
        spool.device("").finish().exits(2).logs("is damaged");
        spool.repair();
        assert_eq!(spool.printed("jobs"), "job\n");
        assert!(spool.file("spool/damaged-1.sqlite") == damaged);
        assert_eq!(spool.file("spool/damaged-1.sqlite-wal"), b"old log");
    }
}
