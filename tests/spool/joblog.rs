//! A device's `--joblog`.

use super::*;

/// The job, outcome and attempt of each row.
fn rows(scene: &Scene) -> String {
    let describe = |line| {
        let row: Value = serde_json::from_str(line).unwrap();
        format!("{} {} {}\n", row["job"], row["outcome"], row["attempt"]).replace('"', "")
    };
    sorted(&scene.read("log").lines().map(describe).collect::<String>())
}

#[test]
fn a_spool_logs_each_job_once_it_has_ended_for_good() {
    let (spool, _device) = SpoolDevice::running("--joblog log --tries 2 --failed failed");
    let (id, _worker) = (spool.submit("spool\nmissing\n"), spool.consume("-- test -e {}"));
    spool.command("wait", &id).exits(1);
    assert_eq!(rows(&spool.scene), sorted("missing failed 2\nspool done 1\n"));
    assert!(spool.scene.read("failed").contains("missing"));
}

#[test]
fn a_device_without_a_spool_logs_the_jobs_of_standard_senders() {
    for flags in ["", "--in-mode plain"] {
        let scene = Scene::in_default_mode();
        let (_device, input, output) = scene.device(&format!("--joblog log {flags}"));
        let _worker = scene.start(format!("consumer -c {output} -- true {{}}"));
        scene.feed(format!("producer -m plain -c {input}"), "job\n").finish().exits(0);
        eventually("the row", || scene.read("log").ends_with('\n'));
        assert_eq!(rows(&scene), sorted("job done 1\n"));
    }
}

#[test]
fn a_log_that_cannot_work_is_refused() {
    let scene = Scene::in_mode("reliable");
    scene.write("notes", "my notes\n");
    for (flags, cause) in [
        ("--joblog log", "only relays"),
        ("--spool spool --joblog notes", "not a row of a job log"),
        ("--spool spool --joblog log --failed log", "different files"),
        ("--spool spool --joblog log --out-mode plain", "only in auto or reliable mode"),
    ] {
        scene.run(format!("device --in 0 --out 0 {flags}")).exits(2).logs(cause);
    }
}
