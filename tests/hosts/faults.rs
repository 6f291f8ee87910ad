//! A resolver that hangs, names that move, and a wall clock that steps. `faults.c` fakes them.

use crate::support::*;

/// A scene whose folder has the library.
fn scene(mode: &'static str) -> Scene {
    let scene = Scene::in_mode(mode);
    scene.write("faults.c", include_str!("faults.c"));
    scene.run("cc -shared -fPIC -o faults.so faults.c -ldl").exits(0);
    scene
}

fn start_faulty(scene: &Scene, line: &str) -> Tool {
    scene.start_under("env LD_PRELOAD=./faults.so", line)
}

fn await_file(scene: &Scene, name: &str) {
    eventually(name, || scene.path(name).exists());
}

#[test]
fn a_lookup_that_hangs_leaves_the_other_link_alone() {
    let scene = scene("reliable");
    let (device, input, output) = scene.device("");
    scene.write("down.test", "127.0.0.1");
    let line = format!("consumer -v -c {output} -c down.test:{}", free_port());
    let worker = start_faulty(&scene, &line);
    worker.await_log("a peer joined");
    scene.write("down.test", "hang");
    await_file(&scene, "hanging");

    scene.run(format!("producer -c {input} --counter -n 20")).exits(0).counts("20 done");
    assert!(!device.log().contains("was silent"));
    worker.interrupt().exits(0);
}

#[test]
fn a_lookup_that_hangs_at_the_start_holds_up_only_its_own_endpoint() {
    let (scene, healthy, late) = (scene("reliable"), free_port(), free_port());
    scene.write("late.test", "hang");
    scene.write("healthy.test", "127.0.0.1");
    let report = format!("--report late.test:{}", free_port());
    let line = format!("consumer -c late.test:{late} -c healthy.test:{healthy} {report}");
    let worker = start_faulty(&scene, &line);
    scene.run(format!("producer -b {healthy} --message first")).exits(0).counts("1 done");

    std::fs::remove_file(scene.path("late.test")).unwrap();
    worker.await_log("will keep trying");
    scene.write("late.test", "127.0.0.1");
    scene.run(format!("producer -b {late} --message second")).exits(0).counts("1 done");
    assert_eq!(worker.interrupt().exits(0).output, "first\nsecond\n");
}

#[test]
fn a_name_that_does_not_resolve_at_the_start_is_a_usage_error() {
    let scene = scene("plain");
    scene.write("slow.test", "hang");
    for others in [String::new(), format!("-c {}", free_port()), "-c slow.test".into()] {
        let ended = start_faulty(&scene, &format!("consumer {others} -c typo.test")).finish();
        ended.exits(2).logs("check the name typo.test");
    }
}

#[test]
fn a_peer_that_moves_is_found_again() {
    for mode in ["plain", "pubsub", "reliable"] {
        let (scene, port) = (scene(mode), free_port());
        scene.write("hub.test", "127.0.0.1");
        let consumer = start_faulty(&scene, &format!("consumer -c hub.test:{port}"));
        for address in ["127.0.0.1", "127.0.0.2", "127.0.0.3"] {
            scene.write("hub.test", address);
            let line = format!("producer -b {address}:{port} --wait-for 1 --message {address}");
            scene.run(line).exits(0);
            consumer.await_output(address);
        }
    }
}

#[test]
fn a_tool_goes_on_dialling_after_the_wall_clock_steps_back() {
    for mode in ["plain", "reliable"] {
        let (scene, port) = (scene(mode), free_port());
        let consumer = start_faulty(&scene, &format!("consumer -c {port} -n 1 --delay 10ms"));
        consumer.await_log("waiting for a sender");
        scene.write("stepped", "");
        await_file(&scene, "noticed");
        scene.run(format!("producer -b {port} --message hello")).exits(0);
        assert_eq!(consumer.finish().exits(0).output, "hello\n");
    }
}

#[test]
fn a_name_whose_addresses_rotate_keeps_its_peer() {
    let (scene, port) = (scene("plain"), free_port());
    scene.write("hub.test", "127.0.0.1 127.0.0.2");
    let consumer = start_faulty(&scene, &format!("consumer -v -c hub.test:{port}"));
    let send = |text| {
        scene.run(format!("producer -b 127.0.0.1:{port} --message {text}")).exits(0);
        consumer.await_output(text);
    };
    send("before");
    consumer.await_log("a peer left");
    scene.write("hub.test", "127.0.0.2 127.0.0.1");
    for _ in 0..3 {
        let _ = std::fs::remove_file(scene.path("answered"));
        await_file(&scene, "answered");
    }
    send("after");
}
