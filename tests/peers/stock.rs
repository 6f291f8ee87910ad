//! pyzmq and Node's zeromq as producer, device and consumer.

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

fn takes_every_role(peer: &str) {
    let peer = script(peer);
    let (in_hex, in_frames): (String, String) = (MESSAGES.iter().cycle().take(COUNT))
        .map(|(hex, frames)| (format!("{hex}\n"), format!("{frames}\n")))
        .unzip();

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
