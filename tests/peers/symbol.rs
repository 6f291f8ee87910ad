//! Transfers, as symbol-sdk-python writes and reads them.

use serde_json::{Map, Value};

use crate::script;
use crate::support::*;

#[test]
fn transfers_are_decoded_as_the_sdk_made_them() {
    let (scene, port) = (Scene::new(), free_port());
    let made = scene.run(script("tests/peers/symbol_transfers.py")).exits(0).output;
    let frames: String = made.split_inclusive('\n').step_by(2).collect();
    let _node = scene.feed(format!("producer -b {port} --format frames"), frames);
    let decoded = scene.run(format!("consumer -c {port} --decode symbol -n 40")).exits(0).output;

    for (event, expected) in decoded.lines().zip(made.lines().skip(1).step_by(2)) {
        let event: Value = serde_json::from_str(event).unwrap();
        for (key, value) in serde_json::from_str::<Map<_, _>>(expected).unwrap() {
            assert_eq!(event[&key], value, "{key} of {event}");
        }
    }
}
