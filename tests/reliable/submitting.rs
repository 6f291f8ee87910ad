//! What a sender says when a spool answers for its jobs.

use serde_json::Value;

use crate::support::*;

const DEVICE: &str = "device --spool spool --in ipc://in --out ipc://out";

#[test]
fn a_producer_names_its_submission_before_its_counts_even_after_a_signal() {
    let scene = Scene::in_mode("reliable");
    let _device = scene.start(DEVICE);
    for (joblog, is_interrupted) in [("whole", false), ("interrupted", true)] {
        let mut producer = scene.start(format!("producer -c ipc://in --joblog {joblog}"));
        producer.write("job\n");
        eventually("the job's row", || scene.read(joblog).ends_with('\n'));
        let row: Value = scene.read(joblog).parse().unwrap();
        let id = row["id"].as_str().unwrap().strip_suffix("-1").unwrap();
        let ended = if is_interrupted {
            producer.interrupt().exits(130)
        } else {
            producer.feed_and_close(std::io::empty());
            producer.finish().exits(0)
        };
        let log = ended.counts("1 stored").log;
        let line = log.lines().nth_back(1).unwrap();
        assert!(line.contains(&format!("stored as submission {id}; ")), "{log}");
    }
}

#[test]
fn only_the_tool_that_numbered_the_jobs_names_their_submission() {
    let scene = Scene::in_mode("reliable");
    let device = scene.start(DEVICE);
    let relay = scene.start("device --in ipc://relay --out-connect ipc://in");
    scene.feed("producer -c ipc://relay", "job\n").finish().exits(0).logs("as submission");
    let empty = scene.feed("producer -c ipc://relay", "").finish();

    let plain = Scene::new();
    let numbering = plain.start(DEVICE);
    let sender = plain.feed("producer -c ipc://in", "job\n").finish();
    plain.run("consumer -c ipc://out -n 1").exits(0);
    for ended in [empty, sender, relay.interrupt(), device.interrupt(), numbering.interrupt()] {
        assert!(!ended.log.contains("as submission"), "{}", ended.log);
    }
}

#[test]
fn only_the_refusal_of_a_flag_for_results_points_to_keep_results() {
    let scene = Scene::in_mode("reliable");
    let _device = scene.start(DEVICE);
    for (flag, points) in [("--results", true), ("-k", true), ("--tag", true), ("--tries 2", false)]
    {
        let producer = scene.feed(format!("producer -c ipc://in {flag}"), "job\n");
        let log = producer.finish().exits(2).logs("has a spool").log;
        for pointer in ["--keep-results", "`fanpipe spool results DIR ID`"] {
            assert_eq!(log.contains(pointer), points, "{log}");
        }
    }
}
