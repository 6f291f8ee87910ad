//! Files that the release wrote, in the hands of today's tools.

use crate::support::*;
use crate::versions::*;

/// `bad` always fails. `stuck` fails once, and then runs until the file `go` appears.
const JOB: &str = r#"echo "$1 $FANPIPE_ATTEMPT $FANPIPE_JOB_ID"
    [ -e go ] || case "$1 $FANPIPE_ATTEMPT" in
        bad* | "stuck 1") exit 7 ;;
        stuck*) while [ ! -e go ] && [ -e job ]; do sleep 0.01; done ;;
    esac"#;

fn await_status(scene: &Scene, version: &Version, counts: &str) -> String {
    let mut status = String::new();
    eventually(counts, || {
        status = scene.run(version.tool("fanpipe spool status spool")).output;
        status.starts_with(counts)
    });
    status
}

#[test]
fn a_spool_keeps_its_waiting_and_failed_jobs_and_their_attempts() {
    // A killed device leaves part of the spool in SQLite's write-ahead log.
    for signal in [Signal::INT, Signal::KILL] {
        let (scene, input, output) = (Scene::in_mode("reliable"), free_port(), free_port());
        scene.write("job", JOB);
        let device = format!("device --spool spool --in {input} --out {output} --tries 2");
        let consumer = format!("consumer -c {output} -- sh job {{}}");
        let store = |jobs: &str| {
            scene.feed(RELEASE.tool(format!("producer -c {input}")), jobs).finish().exits(0)
        };

        let old_device = scene.start(RELEASE.tool(format!("{device} --linger 0s")));
        let old_worker = scene.start(RELEASE.tool(&consumer));
        store("good\nbad\n");
        await_status(&scene, &RELEASE, "waiting 0\nfailed 1\n");
        store("stuck\n");
        let before = old_worker.await_lines(5);
        let (_, stuck_id) = before.trim_end().rsplit_once("stuck 2 ").unwrap();
        // Once this is stored, so is the attempt that began before it.
        store(&numbers(0..20));
        let status = await_status(&scene, &RELEASE, "waiting 21\nfailed 1\n");
        old_device.signal(signal);
        old_device.finish();
        drop(old_worker);

        let (stored, _) = status.split_once("running ").unwrap();
        assert_eq!(
            scene.run("fanpipe spool status spool").exits(0).output,
            format!("{stored}running 0\ndevice stopped\n")
        );
        assert_eq!(scene.run("fanpipe spool failed spool").exits(0).output, "bad\n");
        scene.write("go", "");
        let (_device, worker) = (scene.start(&device), scene.start(&consumer));
        let after = worker.await_lines(21);
        let (stuck, rest) = after.split_once('\n').unwrap();
        assert_eq!(stuck, format!("stuck 3 {stuck_id}"));
        let jobs = rest.lines().map(|line| line.split_once(" 1 ").unwrap().0.to_owned() + "\n");
        assert_eq!(jobs.collect::<String>(), numbers(0..20));

        scene.run("fanpipe spool retry spool").exits(0);
        worker.await_output("bad ");
        await_status(&scene, &TODAY, "waiting 0\nfailed 0\n");
    }
}

#[test]
fn a_job_log_is_resumed_and_its_rows_keep_their_keys() {
    let (scene, port) = (Scene::in_mode("reliable"), free_port());
    scene.write("job", JOB);
    let worker = scene.start(format!("consumer -b {port} -- sh job {{}}"));
    let producer = format!("producer -c {port} --joblog log --resume");
    let first = scene.feed(RELEASE.tool(&producer), b"twice\nbad\n\xff\n").finish();
    first.exits(1).counts("2 done, 1 failed");
    let old_log = scene.read("log");

    scene.write("go", "");
    let second = scene.feed(&producer, b"twice\nbad\n\xff\ntwice\n").finish();
    second.exits(0).counts("2 done, 2 skipped as done before");
    let runs = worker.await_lines(5);
    let jobs: Vec<_> = runs.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(jobs[3..], ["bad", "twice"]);

    let log = scene.read("log");
    let added = log.strip_prefix(&old_log).expect("the old rows were changed");
    let [old, new] = [&*old_log, added].map(|rows| {
        serde_json::from_str::<serde_json::Value>(rows.lines().last().unwrap()).unwrap()
    });
    for key in old.as_object().unwrap().keys() {
        assert!(new.get(key).is_some(), "{key} is not in {new}");
    }
}

#[test]
fn commands_leave_the_spool_of_a_released_device_alone_until_it_has_stopped() {
    let (scene, input, output) = (Scene::in_mode("reliable"), free_port(), free_port());
    scene.write("job", JOB);
    let device =
        scene.start(RELEASE.tool(format!("device --spool spool --in {input} --out {output}")));
    let _worker = scene.start(format!("consumer -c {output} -- sh job {{}}"));
    scene.feed(format!("producer -c {input}"), "good\nbad\n").finish().exits(0);
    let status = await_status(&scene, &RELEASE, "waiting 0\nfailed 1\n");

    scene.run("fanpipe spool retry spool").exits(2).logs("stop that device first");
    assert_eq!(scene.run(RELEASE.tool("fanpipe spool status spool")).exits(0).output, status);
    device.interrupt();
    let migrated = scene.run("fanpipe spool status spool").exits(0).output;
    assert_eq!(migrated, status + "device stopped\n");
    scene.run(RELEASE.tool("fanpipe spool status spool")).exits(2).logs("upgrade fanpipe");
}
