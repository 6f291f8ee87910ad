//! What the tools say when they have been set up wrongly.

use crate::support::*;

/// The line of a tool's log that contains `text`, once there is one.
fn line_with(tool: &Tool, text: &str) -> String {
    tool.await_log(text);
    tool.log().lines().find(|line| line.contains(text)).unwrap().into()
}

#[test]
fn both_ends_name_the_flag_for_a_missing_password_or_key() {
    let scene = Scene::new();
    scene.write("password", "sesame");
    // The flags of a bind and of a connect, and the flag that either should advise.
    scene.run("fanpipe keygen me").exits(0);
    let setups = [
        ("", "", "--password-file or --key"),
        ("--password-file password", "--password-file password", "--password-file"),
        ("--key me --authorized-keys me.pub", "--key me --server-key me.pub", "--key"),
    ];
    for (binds, _, bind_advises) in &setups {
        for (_, connects, connect_advises) in setups.iter().filter(|other| other.0 != *binds) {
            let port = free_port();
            let consumer = scene.start(format!("consumer -b {port} {binds}"));
            let producer = scene.start(format!("producer -c {port} --message job {connects}"));
            for (tool, flag) in [(consumer, bind_advises), (producer, connect_advises)] {
                let line = line_with(&tool, "the handshake failed");
                assert!(line.split(" -m").next().unwrap().contains(flag), "{line}");
            }
        }
    }
}

#[test]
fn both_ends_name_the_likely_mode() {
    for (binds, connects) in [("plain", "reliable"), ("reliable", "plain"), ("pubsub", "plain")] {
        let (scene, port) = (Scene::new(), free_port());
        let consumer = scene.start(format!("consumer -m {binds} -b {port}"));
        let producer = scene.start(format!("producer -m {connects} -c {port}"));
        for (tool, other_mode) in [(&consumer, connects), (&producer, binds)] {
            let line = line_with(tool, "the handshake failed");
            assert!(line.split_once("probably in").unwrap().1.contains(other_mode), "{line}");
        }
    }
}

#[test]
fn a_peer_that_timed_out_and_left_is_not_a_failed_handshake() {
    let (scene, port) = (Scene::in_mode("reliable"), free_port());
    let timeouts = "--peer-timeout 500ms --connect-timeout 3s";
    let producer = scene.start(format!("producer -v -b {port} {timeouts}"));
    producer.await_log("listening");
    let consumer = scene.start(format!("consumer -v -c {port} {timeouts}"));
    consumer.await_log("is here");

    // The consumer dials again, and the kernel queues that connection for the stopped producer.
    producer.signal(Signal::STOP);
    let consumer = consumer.finish();
    producer.signal(Signal::CONT);
    for ended in [consumer, producer.finish()] {
        assert!(!ended.log.contains("handshake"), "{}", ended.log);
        ended.logs("; start `fanpipe-");
    }
}

#[test]
fn a_shell_script_as_the_command_is_shown_with_sh() {
    let scene = Scene::new();
    for (command, advice) in [
        ("'cat {} | wc -c'", r#"sh -c 'cat "$1" | wc -c' _ {}"#),
        ("'sort|uniq'", "sh -c 'sort|uniq'\n"),
        ("'gzip <{} >{.}.gz'", r#"sh -c '... "$1"' _ {}"#),
        (r#""cat '{}' | wc""#, r#"sh -c '... "$1"' _ {}"#),
    ] {
        scene.run(format!("consumer -b 0 -- {command}")).exits(2).logs(advice);
    }
}

#[test]
fn a_topic_that_becomes_part_of_an_argument_is_warned_of_once() {
    for (topic, warnings, output) in [("--topic t", 1, "t\ta\nt\tb\n"), ("", 0, "a\nb\n")] {
        let (scene, port) = (Scene::in_mode("reliable"), free_port());
        let consumer = scene.start(format!("consumer -b {port} -j 1 -n 2 -- echo {{}}"));
        scene.feed(format!("producer -c {port} {topic}"), "a\nb\n").finish().exits(0);
        let ended = consumer.finish().exits(0);
        assert_eq!(ended.output, output);
        assert_eq!(ended.log.matches("the producer's --topic").count(), warnings);
    }
}
