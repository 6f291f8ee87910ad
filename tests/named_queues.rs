//! `--queue`.

use crate::support::*;

/// A worker's command. It prints its job, and ends once the file `go` exists.
const WAIT_FOR_GO: &str =
    "-- sh -c 'echo $1 >> runs; while [ ! -e go ] && [ -e runs ]; do sleep 0.01; done' _ {}";

#[test]
fn each_job_stays_in_its_queue_through_two_devices_and_workers_wait_only_for_their_own() {
    let scene = Scene::in_default_mode();
    let (_first, input, between) = scene.device("");
    let (_second, _, output) = scene.device(&format!("--in-connect {between}"));
    let unserved = scene.feed(format!("producer -c {input} --queue nobody"), "x\n");
    let queues = [("gpu", 0..3000), ("default", 3000..6000), ("a.b-c_D", 6000..6010)];
    let tools = queues.map(|(queue, jobs)| {
        let worker = scene.start(format!("consumer -c {output} --queue {queue} --until-done"));
        let line = format!("producer -c {input} --queue {queue}");
        (scene.feed(line, numbers(jobs.clone())), worker, jobs)
    });
    for (producer, worker, jobs) in tools {
        producer.finish().exits(0);
        assert_eq!(sorted(&worker.finish().exits(0).output), numbers(jobs));
    }
    unserved.await_log("no consumer serves the queue nobody yet");
}

#[test]
fn an_urgent_job_takes_the_next_free_slot() {
    for spool in ["", "--spool spool"] {
        let scene = Scene::in_default_mode();
        let (_device, input, output) = scene.device(spool);
        let queues = "--queue urgent --queue default";
        let worker = scene.start(format!("consumer -v -c {output} {queues} -n 3 {WAIT_FOR_GO}"));
        let _backlog = scene.feed(format!("producer -c {input}"), numbers(0..100_000));
        eventually("the first job", || scene.read("runs") == "0\n");
        let _urgent = scene.feed(format!("producer -c {input} --queue urgent"), "u\n");
        // This one explains its wait after a second, by which time the worker knows of the other.
        let (_empty, unserved, _) = scene.device("");
        scene.feed(format!("producer -c {} --queue a", unserved), "x\n").await_log("the queue a");
        scene.write("go", "");
        worker.finish().exits(0);
        assert!(scene.read("runs").starts_with("0\nu\n"), "{}", scene.read("runs"));
    }
}

#[test]
fn either_end_may_bind_and_output_comes_back() {
    for (producer, consumer) in [("-b", "-c"), ("-c", "-b")] {
        let (scene, port) = (Scene::in_default_mode(), free_port());
        let worker = scene.start(format!(
            "consumer {consumer} {port} --queue a --queue b --until-done -- seq {{}}"
        ));
        let ended =
            scene.feed(format!("producer {producer} {port} --queue b -k"), "200000\n").finish();
        assert!(ended.exits(0).output == numbers(1..200_001));
        worker.finish().exits(0);
    }
}

#[test]
fn wait_for_counts_the_receivers_of_each_queue_and_a_device_waits_for_all_producers() {
    let scene = Scene::in_default_mode();
    let (device, input, output) = scene.device("--wait-for 2 --until-done");
    let other = scene.start(format!("consumer -c {output}"));
    let first = scene.start(format!("consumer -c {output} --queue a --until-done"));
    let producer = scene.feed(format!("producer -c {input} --queue a"), numbers(0..2));
    device.await_logs("is here", 3);
    let second = scene.start(format!("consumer -c {output} --queue a --until-done"));
    producer.finish().exits(0);
    let outputs = [first, second].map(|worker| worker.finish().exits(0).output);
    assert_eq!(sorted(&outputs.concat()), numbers(0..2));
    assert_eq!(other.output(), "");
    device.finish().exits(0);
}

#[test]
fn standard_peers_are_in_default() {
    let scene = Scene::in_default_mode();
    let (_device, input, output) = scene.device("");
    let standard = scene.start(format!("consumer -m plain -c {output}"));
    let named = scene.feed(format!("producer -c {input} --queue gpu"), "named\n");
    named.await_log("the queue gpu");
    let worker = scene.start(format!("consumer -c {output} --queue gpu"));
    scene.feed(format!("producer -m plain -c {input}"), numbers(0..9)).finish().exits(0);
    named.finish().exits(0);
    assert_eq!(standard.await_lines(9), numbers(0..9));
    assert_eq!(worker.await_lines(1), "named\n");
}

#[test]
fn forwarded_jobs_are_in_default() {
    for command in ["", "-- echo {}"] {
        let scene = Scene::in_default_mode();
        let (_device, input, output) = scene.device("");
        let _stage =
            scene.start(format!("consumer -c {output} --queue a --forward {input} {command}"));
        let last = scene.start(format!("consumer -c {output} -n 3"));
        scene.feed(format!("producer -c {input} --queue a"), numbers(0..3)).finish().exits(0);
        assert_eq!(sorted(&last.finish().exits(0).output), numbers(0..3));
    }
}

#[test]
fn bad_names_and_modes_without_queues_are_refused() {
    let scene = Scene::in_default_mode();
    for tool in ["producer", "consumer"].map(|tool| format!("{tool} -c {}", free_port())) {
        for name in ["''", "'a b'", "é", &"x".repeat(65)] {
            scene.run(format!("{tool} --queue {name}")).exits(2).logs("1 to 64");
        }
        for mode in ["plain", "pubsub"] {
            scene.run(format!("{tool} -m {mode} --queue a")).exits(2).logs("--queue works only");
        }
    }
}
