//! Spools of each format version.

use std::fs;

use super::*;

// Never regenerate a fixture. A new format version gets a fixture of its own.
const VERSION_1: &[u8] = include_bytes!("../fixtures/spool-1.sqlite");
const VERSION_2: &[u8] = include_bytes!("../fixtures/spool-2.sqlite");
const VERSION_3: &[u8] = include_bytes!("../fixtures/spool-3.sqlite");

fn from_fixture(file: &[u8]) -> SpoolDevice {
    let spool = SpoolDevice::new();
    fs::create_dir(spool.scene.path("spool")).unwrap();
    spool.scene.write(DATABASE, file);
    spool
}

fn version(spool: &SpoolDevice) -> u32 {
    let database = rusqlite::Connection::open(spool.scene.path(DATABASE)).unwrap();
    database.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

#[test]
fn a_version_1_spool_opens_whole() {
    let spool = from_fixture(VERSION_1);
    spool.await_status(3, 2);
    spool.scene.run("fanpipe spool failed spool").exits(2).logs("use --format frames");
    let failed = spool.scene.run("fanpipe spool failed spool --format frames").exits(0).output;
    assert_eq!(failed, "[\"bad\",{\"hex\":\"ff\"}]\n[\"bad\"]\n");
    delivers_all_of_version_1(&spool);
}

#[test]
fn a_device_migrates_a_version_1_spool() {
    delivers_all_of_version_1(&from_fixture(VERSION_1));
}

fn delivers_all_of_version_1(spool: &SpoolDevice) {
    let _device = spool.device("");
    let worker = spool.consume(r#"--until-done -- sh -c 'echo "$FANPIPE_ATTEMPT $1"' _ {}"#);
    assert_eq!(worker.finish().exits(0).output, "2 stuck\n1 later\n1 two\tframes\n");
    assert_eq!(version(spool), 3);
    spool.await_status(0, 2);
    assert!(spool.list().iter().all(|row| row["complete"].is_null()));
    let sum = |key| spool.list().iter().map(|row| row[key].as_u64().unwrap()).sum::<u64>();
    assert_eq!([sum("waiting"), sum("done"), sum("failed")], [0, 3, 2]);
}

#[test]
fn any_command_migrates_a_version_1_spool() {
    for action in ["status", "list", "retry", "purge", "repair"] {
        let spool = from_fixture(VERSION_1);
        spool.command(action, "").exits(0);
        assert_eq!(version(&spool), 3, "after {action}");
    }
}

#[test]
fn commands_and_a_device_may_all_open_a_version_1_spool_at_once() {
    let spool = from_fixture(VERSION_1);
    let status = || spool.scene.start("fanpipe spool status spool");
    let (first, second, _device, third) = (status(), status(), spool.device(""), status());
    for command in [first, second, third] {
        assert!(command.finish().exits(0).output.starts_with("waiting 3\nfailed 2\n"));
    }
    assert_eq!(spool.consume("--until-done").finish().exits(0).output.lines().count(), 3);
}

#[test]
fn a_version_1_spool_is_refused_untouched_while_an_older_device_holds_it() {
    let spool = from_fixture(VERSION_1);
    // An older device holds this lock, and leaves the format as it is.
    let lock = fs::File::create(spool.scene.path("spool/device.lock")).unwrap();
    lock.lock().unwrap();
    spool.command("status", "").exits(2).logs("an older fanpipe-device is using it; stop that");
    spool.command("repair", "").exits(2).logs("a device or another repair is using it");
    spool.is_refused_untouched("another device is using it");
    assert_eq!(version(&spool), 1);

    drop(lock);
    spool.await_status(3, 2);
}

#[test]
fn commands_change_the_jobs_of_a_version_1_spool() {
    let spool = from_fixture(VERSION_1);
    spool.command("retry", "").exits(0);
    spool.await_status(5, 0);
    for row in spool.list() {
        assert!(row["time"].is_null());
        spool.command("cancel", row["id"].as_str().unwrap()).exits(0);
    }
    assert_eq!(spool.totals(), EMPTY);
}

#[test]
fn a_device_that_is_killed_while_it_migrates_loses_nothing() {
    let spool = from_fixture(VERSION_1);
    // Many more submissions make the migration spill into the log long before it commits.
    spool.sql(
        "CREATE TEMP TABLE more AS WITH RECURSIVE more (n) AS
             (SELECT 100 UNION ALL SELECT n + 1 FROM more WHERE n < 100099) SELECT n FROM more;
         INSERT INTO batches SELECT n, 1, 64, n, 1, 10, 0, x'0a' FROM more;
         INSERT INTO spans SELECT 1, n, 1, 2, 1, 0, 'old' FROM more;
         UPDATE totals SET next = 100100, failed = failed + 100000;",
    );
    let device = spool.device("");
    let log = spool.scene.path("spool/spool.sqlite-wal");
    eventually("the migration", || fs::metadata(&log).is_ok_and(|log| log.len() > 0));
    drop(device);

    let _device = spool.device("");
    assert_eq!(spool.consume("--until-done").finish().exits(0).output.lines().count(), 3);
    let failed = spool.list().iter().map(|row| row["failed"].as_u64().unwrap()).sum::<u64>();
    assert_eq!(failed, 100_002);
}

#[test]
fn a_version_2_spool_opens_whole() {
    let spool = from_fixture(VERSION_2);
    let list = spool.list();
    let names: Vec<_> = list.iter().map(|row| row["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["finished", "cancelled", "waiting"]);
    assert_eq!(list[1]["cancelled"], 2);
    let results = spool.command("results", list[0]["id"].as_str().unwrap());
    assert_eq!(results.exits(1).logs("no bad").logs("1 failed").output, "good\n");
    assert_eq!(spool.command("failed", "").exits(0).output, "bad\n");

    let _device = spool.device("");
    assert_eq!(spool.consume("--until-done").finish().exits(0).output, "later\n");
    assert_eq!(version(&spool), 3);
}

#[test]
fn an_upgraded_spool_keeps_large_results_beside_its_old_ones() {
    let spool = from_fixture(VERSION_2);
    let device = spool.device("--keep-results");
    spool.consume("--until-done -- seq 100000").finish().exits(0);
    device.interrupt().exits(0);
    // A rebuild has to read the rows of both formats.
    for is_damaged in [false, true] {
        if is_damaged {
            spool.sql("UPDATE totals SET weight = 1");
        }
        assert_eq!(spool.command("repair", "").exits(0).output.contains("repaired"), is_damaged);
        let results =
            |row: usize| spool.command("results", spool.list()[row]["id"].as_str().unwrap());
        assert_eq!(results(0).output, "good\n");
        assert!(results(2).exits(0).output == numbers(1..100_001));
    }
}

#[test]
fn a_damaged_version_2_spool_is_rebuilt() {
    let mut damaged = VERSION_2.to_vec();
    damaged[..100].fill(0);
    let spool = from_fixture(&damaged);
    let report = spool.command("repair", "").exits(0).output;
    assert!(
        report.starts_with("saved 1 waiting job, 1 failed job and 2 results\nlost 0"),
        "{report}"
    );
    assert_eq!(spool.list()[0]["name"], "finished");
}

#[test]
fn a_version_3_spool_opens_whole() {
    for is_damaged in [false, true] {
        let mut file = VERSION_3.to_vec();
        if is_damaged {
            file[..100].fill(0);
        }
        let spool = from_fixture(&file);
        assert_eq!(spool.command("repair", "").exits(0).output.contains("lost 0"), is_damaged);
        let list = spool.list();
        let row = |name| list.iter().find(|row| row["name"] == name).unwrap();
        assert_eq!(row("finished")["complete"], true);
        assert_eq!(row("open")["complete"], false);
        assert_eq!(row("table")["queue"], "rows");
        // The first 64 KiB of this output are a piece.
        let results = spool.command("results", "finished").exits(1).logs("no bad");
        assert!(results.output == numbers(1..14_001));
        assert_eq!(spool.command("failed", "").exits(0).output, "bad\n");

        let _device = spool.device("");
        assert_eq!(spool.consume("-n 1").finish().exits(0).output, "later\n");
        let worker = spool.consume("--queue rows --until-done --columns -- echo {1}");
        assert_eq!(worker.finish().exits(0).output, "a\tb\n");
    }
}
