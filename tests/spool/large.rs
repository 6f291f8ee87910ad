//! Results that are stored in pieces while their jobs run.

use super::*;

/// Prints 20 MB that differ for each job, and for each attempt.
const LARGE: &str = "yes $1$FANPIPE_ATTEMPT | head -c 20000000";

/// Prints 3 MB, and then runs until the file `go` exists.
const UNFINISHED: &str =
    "yes wrong | head -c 3000000; while [ ! -e go ] && [ -e spool ]; do sleep 0.02; done";

fn large(job: &str, attempt: u32) -> Vec<u8> {
    format!("{job}{attempt}\n").bytes().cycle().take(20_000_000).collect()
}

impl SpoolDevice {
    fn worker(&self, script: &str) -> Tool {
        self.scene.write("job", script);
        self.consume("-j 2 -- sh job {}")
    }

    /// How many bytes the table of pieces holds.
    fn in_pieces(&self) -> u64 {
        let database = rusqlite::Connection::open(self.scene.path(DATABASE)).unwrap();
        let query = "SELECT coalesce(sum(length(bytes)), 0) FROM pieces";
        database.query_row(query, [], |row| row.get(0)).unwrap()
    }

    fn await_unfinished_output(&self) {
        eventually("the pieces", || self.in_pieces() > 2_900_000);
    }

    #[track_caller]
    fn assert_holds_nothing(&self) {
        assert_eq!((&*self.totals(), self.in_pieces()), (EMPTY, 0));
    }
}

#[test]
fn output_over_the_size_limit_is_kept_exactly_and_counted() {
    let (spool, device) = SpoolDevice::running("--keep-results --max-size 1KiB");
    let id = spool.submit("a\nb\nc\n");
    let _worker = spool.worker(&format!("{LARGE}; [ $1 != b ] || seq 100000 >&2"));
    spool.await_status(0, 0);
    assert!(device.peak_megabytes() < 100, "{} MB", device.peak_megabytes());
    assert!(fs::metadata(spool.scene.path("spool/spool.sqlite-wal")).unwrap().len() < 50 << 20);
    let results = spool.command("results", &id).exits(0);
    assert!(results.bytes == ["a", "b", "c"].map(|job| large(job, 1)).concat());
    assert!(results.log == numbers(1..100_001));
    let size = results.bytes.len() + results.log.len();
    assert!(spool.command("status", "").output.contains(&format!("bytes {size}\n")));

    drop(device);
    spool.command("delete", &id).exits(0);
    spool.assert_holds_nothing();
}

#[test]
fn only_the_attempt_that_counts_is_kept() {
    let (spool, _device) = SpoolDevice::running("--keep-results --tries 2");
    let id = spool.submit("a\n");
    let script = format!(
        "case $FANPIPE_ATTEMPT in 1) {UNFINISHED};; 2) seq 100000; exit 1;; *) {LARGE};; esac"
    );
    let killed = spool.worker(&script);
    spool.await_unfinished_output();
    assert_eq!(spool.command("results", &id).exits(1).output, "");
    drop(killed);
    let _worker = spool.worker(&script);
    spool.await_status(0, 0);
    assert!(spool.command("results", &id).exits(0).bytes == large("a", 3));
    assert!(spool.command("status", "").output.contains("bytes 20000000\n"));
    eventually("the sweep", || spool.in_pieces() <= 20_000_000);
}

#[test]
fn a_device_that_is_killed_in_mid_output_leaves_no_result_and_no_pieces() {
    for is_restarted in [true, false] {
        let (spool, device) = SpoolDevice::running("--keep-results");
        let id = spool.submit("a\n");
        let worker = spool.worker(UNFINISHED);
        spool.await_unfinished_output();
        drop((device, worker));
        assert_eq!(spool.command("results", &id).exits(1).output, "");
        assert_eq!(spool.command("repair", "").exits(0).output, "the spool is intact\n");
        if is_restarted {
            let _device = spool.device("");
            eventually("the sweep", || spool.in_pieces() == 0);
            assert!(spool.command("status", "").output.contains("bytes 64\n"));
        } else {
            spool.command("cancel", &id).exits(0);
            spool.assert_holds_nothing();
        }
    }
}

#[test]
fn a_running_job_keeps_its_output_after_a_cancel_and_not_after_a_delete() {
    for action in ["cancel", "delete"] {
        let (spool, _device) = SpoolDevice::running("--keep-results");
        let id = spool.submit("a\n");
        let worker = spool.worker(&format!("{UNFINISHED}; {LARGE}"));
        spool.await_unfinished_output();
        spool.command(action, &id).exits(0);
        spool.scene.write("go", "");
        worker.interrupt().exits(0);
        spool.await_status(0, 0);
        match action {
            "cancel" => assert_eq!(spool.command("results", &id).exits(0).bytes.len(), 23_000_000),
            _ => spool.assert_holds_nothing(),
        }
    }
}

#[test]
fn retry_and_purge_delete_the_pieces_of_a_failed_job() {
    for action in ["retry", "purge"] {
        let (spool, device) = SpoolDevice::running("--keep-results");
        let id = spool.submit("a\n");
        let _worker = spool.worker("seq 100000; exit 1");
        spool.await_status(0, 1);
        drop(device);
        assert!(spool.command("results", &id).exits(1).output == numbers(1..100_001));
        spool.command(action, &id).exits(0);
        assert_eq!(spool.in_pieces(), 0);
    }
}

#[test]
fn a_result_with_a_bad_or_missing_piece_is_left_out_whole_and_lost_in_a_repair() {
    for damage in ["UPDATE pieces SET checksum = checksum + 1", "DELETE FROM pieces"] {
        let (spool, device) = SpoolDevice::running("--keep-results");
        let id = spool.submit("200000\n100000\n");
        spool.consume("--until-done -- seq {}").finish().exits(0);
        device.interrupt().exits(0);
        spool.sql(&format!(
            "{damage} WHERE start > 0 AND output = (SELECT output FROM results WHERE position = 1)"
        ));
        let results = spool.command("results", &id).exits(2).logs("1 result failed");
        assert!(results.output == numbers(1..100_001));

        let report = spool.command("repair", "").exits(0).output;
        assert!(report.contains("lost 0 waiting jobs, 0 failed jobs and 1 result\n"), "{report}");
        assert!(spool.command("results", &id).exits(1).output == results.output);
        assert!(spool.in_pieces() <= results.bytes.len() as u64);
        assert_eq!(spool.command("repair", "").exits(0).output, "the spool is intact\n");
    }
}

#[test]
fn a_spool_that_cannot_take_pieces_stops_and_the_job_runs_again_after_the_repair() {
    let spool = SpoolDevice::holding("a\n");
    let database = rusqlite::Connection::open(spool.scene.path(DATABASE)).unwrap();
    let query = "SELECT (rootpage - 1) * 16384 FROM sqlite_schema WHERE name = 'pieces'";
    let root: usize = database.query_row(query, [], |row| row.get(0)).unwrap();
    drop(database);
    let mut file = fs::read(spool.scene.path(DATABASE)).unwrap();
    file[root..][..16384].fill(0);
    spool.scene.write(DATABASE, file);

    let _worker = spool.worker("head -c 30000000 /dev/zero");
    spool.device("--keep-results").finish().exits(2).logs("is damaged");
    assert!(spool.command("repair", "").exits(0).output.starts_with("saved 1 waiting job,"));
}
