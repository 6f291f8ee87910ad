//! Both protocols on every kind of address, with passwords and keys, and through longer pipelines.

use super::*;

/// Sends through a device from each kind of sender to each kind of receiver.
fn every_pair_works(scene: &Scene, input: &str, output: &str, flags: &str) {
    for (receiver, word) in [("auto", "done"), ("plain", "sent")] {
        let printer = scene.start(format!("consumer -c {output} -m {receiver} -n 20 {flags}"));
        let ended = scene.feed(format!("producer -c {input} {flags}"), numbers(0..10)).finish();
        ended.exits(0).counts(&format!("10 {word}"));
        let sender = format!("producer -c {input} -m plain {flags}");
        scene.feed(sender, numbers(10..20)).finish().exits(0);
        assert_eq!(printer.finish().exits(0).output, numbers(0..20));
    }
}

/// A tool in the default mode dials a standard peer on each side.
fn dialling_works(scene: &Scene, address: &str, server: &str, client: &str) {
    let printer = scene.start(format!("consumer -b {address} -m plain -n 1 {server}"));
    scene.run(format!("producer -c {address} --message a {client}")).exits(0).counts("1 sent");
    assert_eq!(printer.finish().exits(0).output, "a\n");

    let _sender = scene.start(format!("producer -b {address} -m plain --message b {server}"));
    assert_eq!(scene.run(format!("consumer -c {address} -n 1 {client}")).exits(0).output, "b\n");
}

fn addresses_work(address: impl Fn() -> String) {
    let (scene, input, output) = (Scene::in_default_mode(), address(), address());
    let _device = scene.start(format!("device --in {input} --out {output}"));
    every_pair_works(&scene, &input, &output, "");
    dialling_works(&scene, &address(), "", "");
}

#[test]
fn ipc() {
    addresses_work(|| format!("ipc://socket-{}", free_port()));
}

#[test]
fn ipv6() {
    if std::net::TcpListener::bind("[::1]:0").is_ok() {
        addresses_work(|| format!("[::1]:{}", free_port()));
    }
}

#[test]
fn a_host_name() {
    addresses_work(|| format!("localhost:{}", free_port()));
}

/// `stranger` has the flags of a client that must stay out, and what it and the device then say.
fn only_members_get_in(scene: &Scene, server: &str, member: &str, stranger: [&str; 3]) {
    let [flags, says, device_says] = stranger;
    let (device, input, output) = scene.device(server);
    let strangers = ["auto", "plain", "reliable"].map(|mode| {
        let writer = scene.start(format!("producer -c {input} -m {mode} --message no {flags}"));
        [writer, scene.start(format!("consumer -c {output} -m {mode} {flags}"))]
    });
    strangers.iter().flatten().for_each(|stranger| stranger.await_log(says));
    device.await_log(device_says);

    every_pair_works(scene, &input.to_string(), &output.to_string(), member);
    assert!(strangers.iter().flatten().all(|stranger| stranger.output().is_empty()));
    assert!(!device.log().contains("wrong socket type"), "{}", device.log());
    dialling_works(scene, &free_port().to_string(), server, member);

    for mode in ["plain", "reliable"] {
        let port = free_port();
        let printer = scene.start(format!("consumer -b {port} -m {mode} -n 1 {server}"));
        scene.start(format!("producer -c {port} --message no {flags}")).await_log(says);
        scene.run(format!("producer -c {port} --message yes {member}")).exits(0);
        assert_eq!(printer.finish().exits(0).output, "yes\n");
    }
}

#[test]
fn passwords() {
    let scene = Scene::in_default_mode();
    scene.write("right", "open sesame");
    scene.write("wrong", "shut sesame");
    let stranger =
        ["--password-file wrong", "does not accept our password", "its password is wrong"];
    only_members_get_in(&scene, "--password-file right", "--password-file right", stranger);
}

#[test]
fn a_missing_password_is_reported_as_one() {
    let scene = Scene::in_default_mode();
    scene.write("right", "open sesame");
    let stranger = ["", "give this tool --password-file", "it uses no password"];
    only_members_get_in(&scene, "--password-file right", "--password-file right", stranger);
}

#[test]
fn keys() {
    let scene = Scene::in_default_mode();
    for name in ["hub", "ada", "eve"] {
        scene.run(format!("fanpipe keygen {name}")).exits(0);
    }
    let (server, member) =
        ("--key hub --authorized-keys ada.pub", "--key ada --server-key hub.pub");
    let stranger =
        ["--key eve --server-key hub.pub", "does not know our key", "not in --authorized-keys"];
    only_members_get_in(&scene, server, member, stranger);
}

#[test]
fn two_chained_devices() {
    let (scene, last) = (Scene::in_default_mode(), free_port());
    let (_first, input, output) = scene.device("");
    let _second = scene.start(format!("device --in-connect {output} --out {last}"));
    every_pair_works(&scene, &input.to_string(), &last.to_string(), "");
}

#[test]
fn a_second_device_takes_over_from_one_that_is_killed() {
    let scene = Scene::in_default_mode();
    let [(doomed, in_1, out_1), (_spare, in_2, out_2)] = [(); 2].map(|()| scene.device(""));
    let _stuck = scene.start(format!("consumer -c {out_1} {}", gated_command(&scene)));
    let producer = scene.feed(format!("producer -c {in_1} -c {in_2}"), numbers(0..50));
    await_starts(&scene, 1);
    drop(doomed);
    let printer = scene.start(format!("consumer -c {out_1} -c {out_2}"));
    producer.finish().exits(0).counts("50 done");
    assert_eq!(sorted(&printer.await_lines(50)), numbers(0..50));
}

#[test]
fn a_spool_keeps_the_jobs_of_both_kinds_of_sender_for_both_kinds_of_receiver() {
    let scene = Scene::in_default_mode();
    let (device, input, output) = scene.device("--spool spool");
    scene.feed(format!("producer -c {input}"), numbers(0..10)).finish().counts("10 stored");
    let push = connected(zmq::PUSH, input);
    send(&push, 10..20);
    let status = || scene.run("fanpipe spool status spool").output;
    eventually("twenty stored jobs", || status().starts_with("waiting 20\n"));
    drop(device);

    let _device = scene.start(format!("device --in {input} --out {output} --spool spool"));
    assert_eq!(scene.run(format!("consumer -c {output} -n 5")).exits(0).output, numbers(0..5));
    assert_eq!(receive(&connected(zmq::PULL, output), 15), numbers(5..20));
    eventually("an empty spool", || status().starts_with("waiting 0\n"));
}

#[test]
fn stages_end_by_themselves_and_bring_the_results_back() {
    let (scene, first, second) = (Scene::in_default_mode(), free_port(), free_port());
    let stages = [
        scene.start(format!("consumer --until-done -b {first} --forward {second} -- seq {{}}")),
        scene.start(format!("consumer --until-done -b {second} -- echo n{{}}")),
    ];
    let ended = scene.feed(format!("producer -c {first} -k"), "2\n1\n").finish();
    assert_eq!(ended.exits(0).counts("2 done").output, "n1\nn2\nn1\n");
    stages.into_iter().for_each(|stage| drop(stage.finish().exits(0)));
}

#[test]
fn a_stage_stands_between_standard_peers() {
    let (scene, first, last) = (Scene::in_default_mode(), free_port(), free_port());
    let pull = bound(zmq::PULL, last);
    let _stage = scene.start(format!("consumer -b {first} --forward {last} -- seq {{}}"));
    let push = connected(zmq::PUSH, first);
    send(&push, 1..4);
    assert_eq!(receive(&pull, 6), "1\n1\n2\n1\n2\n3\n");
    scene.run(format!("producer -c {first} --message 2")).exits(0);
    assert_eq!(receive(&pull, 2), "1\n2\n");
}

#[test]
fn one_side_of_a_device_can_have_another_mode() {
    let scene = Scene::in_default_mode();
    for (flags, senders, receiver) in [
        ("--in-mode plain", &["auto", "plain"][..], "auto"),
        ("--in-mode reliable", &["auto", "reliable"], "plain"),
        ("--out-mode plain", &["auto", "plain"], "auto"),
        ("--out-mode reliable", &["auto", "plain"], "auto"),
        ("--out-mode pubsub --wait-for 1", &["auto", "plain"], "pubsub"),
        ("--in-mode pubsub", &["pubsub --wait-for 1"], "auto"),
        ("--in-mode pubsub", &["pubsub --wait-for 1"], "plain"),
        ("-m plain --in-mode auto", &["reliable", "plain"], "plain"),
    ] {
        eprintln!("{flags}");
        let (input, output) = (free_port(), free_port());
        let _device = scene.start(format!("device --in {input} --out {output} {flags}"));
        let printer = scene.start(format!("consumer -c {output} -m {receiver}"));
        for (number, mode) in senders.iter().enumerate() {
            scene.run(format!("producer -c {input} -m {mode} --message {number}")).exits(0);
            assert_eq!(printer.await_lines(number + 1), numbers(0..number as u32 + 1));
        }
    }
}
