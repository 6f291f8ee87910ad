//! The three-terminal pipeline loses no job.

use super::*;

fn distinct(text: &str) -> String {
    let text = sorted(text);
    let mut lines = Vec::from_iter(text.split_inclusive('\n'));
    lines.dedup();
    lines.concat()
}

#[test]
fn every_job_runs_although_one_worker_is_interrupted_and_one_loses_its_terminal() {
    let scene = Scene::in_default_mode();
    let (_device, input, output) = scene.device("");
    let worker = format!("consumer -c {output} {}", gated_command(&scene));
    let [interrupted, hung_up, _third, _fourth] = [(); 4].map(|()| scene.start(&worker));
    let producer = scene.feed(format!("producer -c {input}"), numbers(0..60));
    await_starts(&scene, 4);

    interrupted.signal(Signal::INT);
    hung_up.signal(Signal::HUP);
    interrupted.await_log("stopping");
    hung_up.await_log("stopping");
    scene.write("go", "");
    producer.finish().exits(0).counts("60 done");
    interrupted.finish().exits(0).counts("1 done");
    assert_eq!(sorted(&scene.read("finished")), numbers(0..60));
}

#[test]
fn the_job_of_a_killed_worker_goes_to_another() {
    directly_and_through_a_device(1, |scene, producer, port| {
        let doomed = scene.start(format!("consumer -c {port} {}", gated_command(scene)));
        let producer = scene.feed(producer, numbers(0..60));
        await_starts(scene, 1);
        drop(doomed);
        let heir = scene.start(format!("consumer -c {port}"));
        producer.finish().exits(0).counts("60 done");
        assert_eq!(sorted(&heir.await_lines(60)), numbers(0..60));
    });
}

#[test]
fn a_late_worker_takes_its_turn_at_once() {
    let scene = Scene::in_default_mode();
    let (_device, input, output) = scene.device("");
    let worker = format!("consumer -c {output} {}", gated_command(&scene));
    let _early = [(); 4].map(|()| scene.start(&worker));
    let producer = scene.feed(format!("producer -c {input}"), numbers(0..60));
    await_starts(&scene, 4);

    let _late = scene.start(&worker);
    await_starts(&scene, 5);
    assert_eq!(sorted(&scene.read("started")), numbers(0..5));
    scene.write("go", "");
    producer.finish().exits(0).counts("60 done");
}

#[test]
fn the_next_consumer_gets_what_one_with_a_count_has_left() {
    directly_and_through_a_device(1, |scene, producer, port| {
        let producer = scene.feed(producer, numbers(1..101));
        assert_eq!(scene.run(format!("consumer -c {port} -n 3")).exits(0).output, numbers(1..4));
        let next = scene.start(format!("consumer -c {port}"));
        producer.finish().exits(0).counts("100 done");
        assert_eq!(next.await_lines(97), numbers(4..101));
    });
}

#[test]
fn nothing_is_lost_when_the_device_is_restarted() {
    for signal in [Signal::INT, Signal::KILL] {
        let scene = Scene::in_default_mode();
        let (device, input, output) = scene.device("--linger 0s");
        let _worker = scene.start(format!("consumer -c {output} -j 4 {}", gated_command(&scene)));
        let producer = scene.feed(format!("producer -c {input}"), numbers(0..60));
        await_starts(&scene, 4);
        device.signal(signal);
        device.finish();

        let _device = scene.start(format!("device --in {input} --out {output}"));
        scene.write("go", "");
        producer.finish().exits(0).counts("60 done");
        assert_eq!(distinct(&scene.read("finished")), numbers(0..60));
    }
}

#[test]
fn a_failed_command_sets_the_producers_exit_code_and_not_the_workers() {
    directly_and_through_a_device(1, |scene, producer, port| {
        let worker = scene.start(format!("consumer -c {port} --until-done -- test {{}} != bad"));
        let ended = scene.feed(producer, "good\nbad\nfine\n").finish();
        ended.exits(1).logs(r#""bad" failed"#).counts("2 done, 1 failed");
        worker.finish().exits(0).counts("2 done, 1 failed");
    });
}
