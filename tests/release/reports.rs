//! `fanpipe top --json` on the tools of another version.

use serde_json::Value;

use crate::support::*;
use crate::versions::*;

/// The tool of this name in the latest snapshot, once it is as expected.
#[track_caller]
fn await_tool(top: &Tool, name: &str, expected: impl Fn(&Value) -> bool) -> Value {
    let mut found = None;
    eventually(name, || {
        let latest = top.output().lines().rev().find_map(|line| line.parse::<Value>().ok());
        let tools = latest.and_then(|snapshot| snapshot["tools"].as_array().cloned());
        found = tools.into_iter().flatten().find(|tool| tool["name"] == name && expected(tool));
        found.is_some()
    });
    found.unwrap()
}

#[test]
fn top_shows_the_wiring_and_counts_of_local_tools() {
    in_every_mix(|[top, tools]| {
        let scene = Scene::in_mode("reliable");
        let top = scene.start(top.tool("fanpipe top --json"));
        let _device = scene.start(tools.tool("device --in ipc://in --out ipc://out"));
        let mut producer = scene.start(tools.tool("producer -c ipc://in"));
        await_tool(&top, "producer", |tool| tool["state"] == "running");
        let _consumer = scene.start(tools.tool("consumer -c ipc://out -- test {} = good"));
        producer.write("good\nbad\ngood\n");

        let has_counts = |tool: &Value| tool["done"] == 2 && tool["failed"] == 1;
        let consumer = await_tool(&top, "consumer", has_counts);
        assert_eq!(consumer["inputs"][0]["mode"], "reliable");
        let device = await_tool(&top, "device", |tool| tool["feeds"][0] == consumer["id"]);
        await_tool(&top, "producer", |tool| tool["feeds"][0] == device["id"] && has_counts(tool));
        producer.feed_and_close(std::io::empty());
        await_tool(&top, "producer", |tool| tool["state"] == "ended" && tool["exit_code"] == 1);
    });
}

#[test]
fn top_shows_why_a_tool_elsewhere_waits() {
    in_every_mix(|[top, tool]| {
        let (here, elsewhere, port) = (Scene::new(), Scene::new(), free_port());
        let top = here.start(top.tool(format!("fanpipe top --json --bind {port}")));
        let producer = format!("producer -b 0 --counter --hwm 5 --name producer --report {port}");
        let _producer = elsewhere.start(tool.tool(producer));
        await_tool(&top, "producer", |tool| tool["waiting"] == "no-peer" && tool["queue"] == 5);
    });
}

#[test]
fn a_snapshot_keeps_its_keys() {
    let scene = Scene::new();
    let _consumer = scene.start("consumer -b 0");
    let tops = [&RELEASE, &TODAY].map(|version| scene.start(version.tool("fanpipe top --json")));
    let [old, new] = tops.map(|top| await_tool(&top, "consumer", |_| true));
    for (key, value) in old.as_object().unwrap() {
        let kind = new.get(key).map(std::mem::discriminant);
        assert_eq!(kind, Some(std::mem::discriminant(value)), "{key} in {new}");
    }
}
