//! `--decode symbol`, on the sample that the docs replay.

use serde_json::Value;

use crate::support::*;

const FEED: &str = include_str!("../examples/symbol-feed.jsonl");
const PAYEE: &str = "NB65S3ZVCUCKEX7EHEY6ONI6OOHL5HY6GDJCBJQ";

fn events(output: &str) -> Vec<Value> {
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn every_message_becomes_a_line_in_every_mode_and_a_bad_one_does_not_stop_the_feed() {
    for mode in ["pubsub", "plain", "reliable"] {
        let (scene, port) = (Scene::in_mode(mode), free_port());
        let line = format!("producer -b {port} --format frames --wait-for 1");
        let _node = scene.feed(line, format!("[\"rubbish\"]\n{FEED}"));
        let count = FEED.lines().count() + 1;
        let line = format!("consumer -c {port} --decode symbol -n {count} --hwm-bytes 2000");
        let events = events(&scene.run(line).exits(0).output);
        assert_eq!(events[0]["frames"][0], "72756262697368");
        assert!(
            events.len() == count && events[1..].iter().all(|event| event["topic"].is_string())
        );
    }
}

#[test]
fn a_named_topic_is_a_real_subscription() {
    let (scene, port, node) = (Scene::in_mode("pubsub"), free_port(), socket(zmq::XPUB));
    node.bind(&tcp(port)).unwrap();
    let topic = format!("Transaction:{}", PAYEE.to_lowercase());
    let _consumer = scene.start(format!("consumer -c {port} --decode symbol --topic {topic}"));
    let subscription = node.recv_bytes(0).unwrap();
    assert_eq!((&subscription[..3], subscription.len()), (&b"\x01a\x68"[..], 26));
}

#[test]
fn decoded_lines_reach_commands_and_the_next_stage() {
    let (scene, node, next) = (Scene::in_mode("pubsub"), free_port(), free_port());
    let _node = scene.feed(format!("producer -b {node} --format frames --wait-for 1"), FEED);
    let last = scene.start(format!("consumer -b {next} -n 1"));
    let topic = format!("--topic transaction:{PAYEE}");
    let _decoder =
        scene.start(format!("consumer -c {node} --decode symbol {topic} --forward {next} -- cat"));
    assert_eq!(events(&last.finish().exits(0).output)[0]["recipient_address"], PAYEE);
}

#[test]
fn a_bad_topic_is_refused() {
    let line = "consumer -m pubsub -b 0 --decode symbol --topic blocks";
    Scene::new().run(line).exits(2).logs("choose from block, drop, finalized");
}
