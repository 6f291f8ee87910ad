//! `--forward` and `--until-done`.

use super::*;

/// Runs three stages. The first turns a job N into the numbers 1 to N, the second puts an `n`
/// before each number and fails on 3, and the third prints the results.
fn three_stages(scene: &Scene, flags: &str, jobs: &str) -> (Ended, Ended) {
    let [first, second, third] = [(); 3].map(|()| free_port());
    scene.write("second", "[ $1 != 3 ] && echo n$1");
    let stages = [
        format!("consumer --until-done -b {first} --forward {second} -j 2 -- seq {{}}"),
        format!("consumer --until-done -b {second} --forward {third} -j 2 -- sh second {{}}"),
        format!("consumer --until-done -b {third} -- echo {{}}"),
    ];
    let stages = stages.map(|line| scene.start(line));
    let producer = scene.feed(format!("producer -c {first} --linger 1m {flags}"), jobs).finish();
    let [.., last] = stages.map(|stage| stage.finish().exits(0));
    (producer, last)
}

#[test]
fn chained_stages_end_by_themselves() {
    let (producer, last) = three_stages(&scene(), "", "2\n0\n1\n");
    producer.exits(0).counts("3 done");
    assert_eq!(sorted(&last.output), "n1\nn1\nn2\n");
}

#[test]
fn chained_stages_end_on_empty_input() {
    let (producer, last) = three_stages(&scene(), "", "");
    producer.exits(0).counts("0 done");
    last.counts("0 done");
}

#[test]
fn a_failure_downstream_fails_the_job_it_came_from() {
    let (producer, _) = three_stages(&scene(), "", "2\n4\n");
    let producer = producer.exits(1).logs(r#""4" failed"#).logs(r#"its output "3" failed"#);
    producer.counts("1 done, 1 failed");
}

#[test]
fn results_are_those_of_the_last_stage() {
    let (producer, last) = three_stages(&scene(), "-k", "2\n1\n2\n");
    assert_eq!(producer.exits(0).output, "n1\nn2\nn1\nn1\nn2\n");
    assert_eq!(last.output, "");
}

#[test]
fn a_consumer_without_a_command_forwards_and_counts_as_a_producer() {
    let (scene, first, second) = (scene(), free_port(), free_port());
    let middle = scene.start(format!("consumer -b {first} --forward {second} --until-done 2"));
    let last = scene.start(format!("consumer -b {second} --until-done"));
    for jobs in [0..5, 5..9] {
        scene.feed(format!("producer -c {first}"), numbers(jobs)).finish().exits(0);
    }
    middle.finish().exits(0).counts("9 done");
    assert_eq!(last.finish().exits(0).output, numbers(0..9));
}

#[test]
fn until_done_ignores_a_producer_that_ended_before_the_consumer_started() {
    let scene = scene();
    let (device, input, output) = scene.device("");
    for job in ["yesterday", "today"] {
        let joined = device.log().matches("is here").count();
        let consumer = scene.start(format!("consumer -c {output} --until-done"));
        device.await_logs("is here", joined + 1);
        scene.run(format!("producer -c {input} --message {job}")).exits(0);
        assert_eq!(consumer.finish().exits(0).output, format!("{job}\n"));
    }
}

#[test]
fn a_retry_avoids_a_bad_worker_in_a_later_stage() {
    let (scene, first) = (scene(), free_port());
    let (_device, input, output) = scene.device("--wait-for 2");
    let _forwarder = scene.start(format!("consumer -b {first} --forward {input} -- echo {{}}"));
    let _workers =
        ["false", "true"].map(|command| scene.start(format!("consumer -c {output} -- {command}")));
    scene.feed(format!("producer -c {first} --tries 2"), numbers(0..20)).finish().exits(0);
}
