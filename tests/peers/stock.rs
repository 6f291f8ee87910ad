//! Other ZeroMQ libraries as producer, device and consumer.

use std::path::Path;
use std::process::Command;

use crate::script;
use crate::support::*;

const COUNT: usize = 400;

/// Text, multipart, empty and binary messages, as the peer scripts and as fanpipe write them.
const MESSAGES: [(&str, &str); 4] = [
    (r#"["6869"]"#, r#"["hi"]"#),
    (r#"["61","","620a63"]"#, r#"["a","","b\nc"]"#),
    (r#"[""]"#, r#"[""]"#),
    (r#"["74","00ff80"]"#, r#"["t",{"hex":"00ff80"}]"#),
];

fn messages() -> (String, String) {
    (MESSAGES.iter().cycle().take(COUNT))
        .map(|(hex, frames)| (format!("{hex}\n"), format!("{frames}\n")))
        .unzip()
}

fn takes_every_role(peer: &str) {
    let (peer, (in_hex, in_frames)) = (script(peer), messages());

    for (mode, [sender, relay, receiver]) in
        [("plain", ["push", "proxy", "pull"]), ("pubsub", ["pub", "xproxy", "sub"])]
    {
        let scene = Scene::in_mode(mode);
        let produce = |port| {
            scene.feed(format!("producer -c {port} --format frames --wait-for 1"), &*in_frames)
        };
        let consume = |port| scene.run(format!("consumer -c {port} --format frames -n {COUNT}"));

        let (_device, input, output) = scene.device("");
        let _peer = scene.feed(format!("{peer} {sender} {}", tcp(input)), &*in_hex);
        assert_eq!(consume(output).exits(0).output, in_frames, "as {sender}");

        let (input, output) = (free_port(), free_port());
        let _peer = scene.start(format!("{peer} {relay} {} {}", tcp(input), tcp(output)));
        let _producer = produce(input);
        assert_eq!(consume(output).exits(0).output, in_frames, "as {relay}");

        let (_device, input, output) = scene.device("");
        let _producer = produce(input);
        let received = scene.run(format!("{peer} {receiver} {} {COUNT}", tcp(output))).exits(0);
        assert_eq!(received.output.replace(' ', ""), in_hex, "as {receiver}");
    }
}

#[test]
fn pyzmq() {
    takes_every_role("tests/peers/peer.py");
}

#[test]
fn node() {
    takes_every_role("tests/peers/peer.mjs");
}

#[test]
fn node_with_the_classic_api() {
    takes_every_role("tests/peers/classic.mjs");
}

/// The peer sends and receives, binding and connecting, with tools that are given no mode.
fn meets_the_default_mode(peer: &str) {
    let (scene, (in_hex, in_frames)) = (Scene::in_default_mode(), messages());
    let assert_one_good_handshake = |peer: &Tool| {
        peer.await_log("handshake");
        assert_eq!(peer.log(), "handshake succeeded\n");
    };
    for (prefix, flag) in [("", "-b"), ("@", "-c")] {
        let port = free_port();
        let sender = scene.feed(format!("{peer} push {prefix}{}", tcp(port)), &*in_hex);
        let ended = scene.run(format!("consumer {flag} {port} --format frames -n {COUNT}"));
        assert_eq!(ended.exits(0).output, in_frames, "to a consumer with {flag}");
        assert_one_good_handshake(&sender);

        let port = free_port();
        let producer = scene.feed(format!("producer {flag} {port} --format frames"), &*in_frames);
        let receiver = scene.start(format!("{peer} pull {prefix}{} {COUNT}", tcp(port)));
        let received = receiver.await_lines(COUNT).replace(' ', "");
        assert_eq!(received, in_hex, "from a producer with {flag}");
        producer.finish().exits(0).counts(&format!("{COUNT} sent"));
        assert_one_good_handshake(&receiver);
    }

    let (_device, input, output) = scene.device("");
    let sender = scene.feed(format!("{peer} push {}", tcp(input)), &*in_hex);
    let receiver = scene.start(format!("{peer} pull {} {COUNT}", tcp(output)));
    assert_eq!(receiver.await_lines(COUNT).replace(' ', ""), in_hex, "through a device");
    [sender, receiver].iter().for_each(assert_one_good_handshake);
}

/// Builds an example of `tests/peers/rust`, and returns the command that runs it.
fn rust_peer(name: &str) -> String {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("rust-peers");
    let status = Command::new(env!("CARGO"))
        .args(["build", "--quiet", "--locked", "--examples"])
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/rust"))
        .env("CARGO_TARGET_DIR", &target)
        .env("CARGO_BUILD_BUILD_DIR", &target)
        .status()
        .unwrap();
    assert!(status.success(), "cannot build tests/peers/rust, which needs Rust 1.93");
    shlex::try_quote(target.join("debug/examples").join(name).to_str().unwrap()).unwrap().into()
}

#[test]
fn pyzmq_meets_the_default_mode() {
    meets_the_default_mode(&script("tests/peers/peer.py"));
}

#[test]
fn node_meets_the_default_mode() {
    meets_the_default_mode(&script("tests/peers/peer.mjs"));
}

#[test]
fn omq_meets_the_default_mode() {
    meets_the_default_mode(&rust_peer("omq"));
}

#[test]
fn the_zeromq_crate_meets_the_default_mode() {
    meets_the_default_mode(&rust_peer("zeromq"));
}
