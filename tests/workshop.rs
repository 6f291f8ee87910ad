//! `fanpipe top`, the lessons, completions and man pages.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::*;

/// Waits for a snapshot in which the tool with this name is as `expected`, and returns that tool.
#[track_caller]
fn await_tool(top: &Tool, name: &str, expected: impl Fn(&Value) -> bool) -> Value {
    let mut found = None;
    eventually(name, || {
        let output = top.output();
        let mut snapshots =
            output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let tools =
            snapshots.next_back().and_then(|snapshot| snapshot["tools"].as_array().cloned());
        found = tools.into_iter().flatten().find(|tool| tool["name"] == name && expected(tool));
        found.is_some()
    });
    found.unwrap()
}

#[test]
fn top_finds_tools_that_started_before_or_after_it_and_their_wiring() {
    for (mode, success) in
        [("auto", "done"), ("plain", "sent"), ("pubsub", "sent"), ("reliable", "done")]
    {
        let (scene, output) = (Scene::in_mode(mode), free_port());
        let _device = scene.start(format!("device --in ipc://in --out '*:{output}' --wait-for 1"));
        let top = scene.start("fanpipe top --json");
        let _consumer = scene.start(format!("consumer -c localhost:{output}"));
        let mut producer = scene.start("producer -c ipc://in --wait-for 1");
        producer.write("secret\nsecret\n");

        let consumer = await_tool(&top, "consumer", |tool| tool["done"] == 2);
        let device = await_tool(&top, "device", |tool| tool["feeds"][0] == consumer["id"]);
        await_tool(&top, "producer", |tool| tool["feeds"][0] == device["id"] && tool[success] == 2);
        assert_eq!(consumer["inputs"][0]["mode"], mode);
        assert!(!top.interrupt().exits(0).output.contains("secret"));
    }
}

/// Waits until the only group of peers that do not report has this many messages, and returns the
/// snapshot.
#[track_caller]
fn await_unreported(top: &Tool, messages: u64) -> Value {
    let mut snapshot = Value::Null;
    eventually("the peers that do not report", || {
        let latest = top.output().lines().rev().find_map(|line| line.parse().ok());
        snapshot = latest.unwrap_or_default();
        snapshot["unreported"][0]["messages"] == messages
    });
    assert_eq!(snapshot["unreported"].as_array().unwrap().len(), 1, "{snapshot}");
    snapshot
}

#[test]
fn top_gives_a_consumer_that_does_not_report_its_share() {
    for (mode, kind, each) in
        [("auto", zmq::PULL, 10), ("plain", zmq::PULL, 10), ("pubsub", zmq::SUB, 30)]
    {
        let (scene, elsewhere) = (Scene::in_mode(mode), Scene::in_mode(mode));
        let (port, reports) = (free_port(), free_port());
        let top = scene.start(format!("fanpipe top --json --bind {reports}"));
        let mut producer = scene.start(format!("producer -b {port} --wait-for 3"));
        let _near = scene.start(format!("consumer -c {port} --name near"));
        let _far = elsewhere.start(format!("consumer -c {port} --name far --report {reports}"));
        let stock = socket(kind);
        if kind == zmq::SUB {
            stock.set_subscribe(b"").unwrap();
        }
        stock.connect(&tcp(port)).unwrap();
        producer.write(&numbers(0..30));

        for name in ["near", "far"] {
            await_tool(&top, name, |tool| tool["done"] == each && tool["share"] == 1.0 / 3.0);
        }
        let snapshot = await_unreported(&top, each);
        let expected = json!({
            "kind": "consumer", "peers": 1, "messages": each, "share": 1.0 / 3.0,
            "fed_by": [snapshot["tools"][0]["id"]], "feeds": [],
        });
        assert_eq!(snapshot["unreported"][0], expected);
        assert_eq!(snapshot["tools"].as_array().unwrap().len(), 3);
        let text = scene.run("fanpipe top --once").output;
        assert!(text.contains("3 consumers") && text.contains("2 others"), "{text}");
    }
}

#[test]
fn top_counts_a_producer_that_does_not_report_in_every_mode() {
    for mode in ["auto", "plain", "pubsub", "reliable"] {
        let (scene, elsewhere, port) = (Scene::in_mode(mode), Scene::in_mode(mode), free_port());
        let top = scene.start("fanpipe top --json");
        let _consumer = scene.start(format!("consumer -b {port}"));
        let mut producers =
            [&scene, &elsewhere].map(|at| at.start(format!("producer -c {port} --wait-for 1")));
        producers[0].write(&numbers(0..10));
        producers[1].write(&numbers(0..30));
        await_tool(&top, "producer", |tool| tool["share"] == 0.25);
        assert_eq!(await_unreported(&top, 30)["unreported"][0]["kind"], "producer");
    }
}

#[test]
fn top_draws_tools_of_three_modes_around_a_default_device() {
    let (scene, input, output) = (Scene::in_default_mode(), free_port(), free_port());
    let top = scene.start("fanpipe top --json");
    let _device = scene.start(format!("device --in {input} --out {output} --wait-for 3"));
    let start = |tool: &str, port, mode: &str| {
        scene.start(format!("{tool} -m {mode} -c {port} --name {mode}-{tool}"))
    };
    let modes = ["auto", "plain", "reliable"];
    let _consumers = modes.map(|mode| start("consumer", output, mode));
    let mut producers = modes.map(|mode| start("producer", input, mode));
    let device = await_tool(&top, "device", |tool| tool["feeds"][2].is_string());
    eventually("a count of confirmed jobs", || {
        scene.run("fanpipe top --once").output.matches(" 0 done").count() == 6
    });

    for (producer, mode) in producers.iter_mut().zip(modes) {
        producer.write(&numbers(0..3));
        await_tool(&top, &format!("{mode}-producer"), |tool| {
            tool["feeds"] == json!([device["id"]]) && tool["taken"] == 3 && tool["queue"] == 0
        });
    }
    await_tool(&top, "device", |tool| tool["done"] == 6 && tool["sent"] == 3);
    let text = scene.run("fanpipe top --once").output;
    assert!(text.starts_with("auto+plain+reliable: 3") && text.contains("3 consumers"), "{text}");
}

#[test]
fn top_tells_waiting_from_ended_from_dead() {
    let scene = Scene::new();
    let top = scene.start("fanpipe top --json");
    let [ending, dying] = ["ending", "dying"].map(|name| {
        let producer =
            scene.start(format!("producer -b 0 --counter --hwm 5 --linger 0s --name {name}"));
        await_tool(&top, name, |tool| tool["waiting"] == "no-peer" && tool["queue"] == 5);
        producer
    });
    ending.interrupt().exits(130);
    drop(dying);
    await_tool(&top, "ending", |tool| tool["state"] == "ended" && tool["exit_code"] == 130);
    await_tool(&top, "dying", |tool| tool["state"] == "died");
    assert_eq!(std::fs::read_dir(scene.path("run")).unwrap().count(), 0);
}

#[test]
fn top_shows_what_a_spool_holds_even_after_a_restart() {
    let scene = Scene::in_mode("reliable");
    let top = scene.start("fanpipe top --json");
    let start_device = |name| {
        scene.start(format!("device --spool spool --in ipc://in --out ipc://out --name {name}"))
    };
    let device = start_device("first");
    scene.feed("producer -c ipc://in", "bad\n").finish().exits(0);
    let consumer = scene.start("consumer -c ipc://out -- false");
    await_tool(&top, "first", |tool| tool["spool"] == json!({"waiting": 0, "failed": 1}));
    assert_eq!(await_tool(&top, "consumer", |_| true).get("spool"), Some(&Value::Null));
    consumer.interrupt().exits(0);
    scene.feed("producer -c ipc://in", "a\nb\n").finish().exits(0);
    device.interrupt();

    let _device = start_device("second");
    await_tool(&top, "second", |tool| tool["spool"] == json!({"waiting": 2, "failed": 1}));
    let text = scene.run("fanpipe top --once").output;
    assert!(text.contains("2 waiting, 1 failed"), "{text}");
}

#[test]
fn the_strips_name_each_sender_in_every_mode() {
    for (mode, address) in [
        ("auto", free_port().to_string()),
        ("plain", free_port().to_string()),
        ("plain", "ipc://s".into()),
        ("reliable", "ipc://s".into()),
    ] {
        let scene = Scene::in_mode(mode);
        let consumer = scene.start(format!("consumer -b {address}"));
        let mut producers =
            ["x", "y"].map(|name| scene.start(format!("producer -c {address} --name {name}")));
        for (count, index) in (1..).zip([0, 1, 1, 0]) {
            producers[index].write("job\n");
            consumer.await_lines(count);
        }
        eventually("the strip", || {
            scene.run("fanpipe top --once").output.ends_with("from  X  Y  Y  X\n")
        });
    }
}

#[test]
fn tools_elsewhere_report_to_a_bound_top_which_ignores_rubbish() {
    let (teacher, pupil, port) = (Scene::new(), Scene::new(), free_port());
    let top = teacher.start(format!("fanpipe top --json --bind {port}"));
    let stranger = socket(zmq::XPUB);
    stranger.connect(&tcp(port)).unwrap();
    stranger.recv_bytes(0).unwrap();
    stranger.send("{not json", 0).unwrap();
    let _tool = pupil.start(format!("consumer -b 0 --name ada --report {port}"));
    await_tool(&top, "ada", |tool| tool["state"] == "running");
}

#[test]
fn reports_are_offered_only_in_a_private_folder() {
    let scene = Scene::new();
    scene.run("fanpipe top --once").exits(0);
    assert_eq!(scene.path("run").metadata().unwrap().permissions().mode() & 0o777, 0o700);

    std::fs::set_permissions(scene.path("run"), PermissionsExt::from_mode(0o755)).unwrap();
    scene.run("fanpipe top --once").exits(2).logs("not private");
    scene.run("consumer -v -b 0 --idle-timeout 0s").exits(0).logs("hidden from fanpipe top");
}

#[test]
fn warnings_stay_out_of_tops_screen() {
    let (scene, port) = (Scene::new(), free_port());
    scene.write("password", "secret");
    let top = scene.start_on_terminal(&format!("fanpipe top -b {port} --password-file password"));
    top.await_output("quit");
    scene.write("wrong", "guess");
    scene
        .start(format!("consumer -b 0 --report {port} --password-file wrong"))
        .await_log("does not accept our password");
    top.press("q");
    let output = top.finish().exits(0).output;
    let (screen, afterwards) = output.split_once("\x1b[?1049l").unwrap();
    assert!(!screen.contains("warning") && afterwards.contains("warning"), "{output}");
}

#[test]
fn top_restores_the_terminal_however_it_is_stopped() {
    for stop in [Ok("q"), Ok("\x03"), Err(Signal::TERM), Err(Signal::QUIT)] {
        let top = Scene::new().start_on_terminal("fanpipe top");
        top.await_output("quit");
        stop.map_or_else(|signal| top.signal(signal), |key| top.press(key));
        assert!(top.finish().exits(0).output.ends_with("\x1b[?25h\x1b[?1049l"));
    }
}

/// The figures in each row of the lesson's table.
fn lesson(name: &str) -> Vec<Vec<f64>> {
    let scene = Scene::new();
    let output = scene.run(format!("fanpipe demo {name}")).exits(0).output;
    assert!(output.contains("\nfanpipe-consumer -"), "{output}");
    assert_eq!(std::fs::read_dir(scene.path("run")).unwrap().count(), 0, "every tool has gone");
    println!("{output}");
    let rows = output.rsplit("\n\n").next().unwrap().lines().skip(1);
    rows.map(|row| row.split(' ').filter_map(|word| word.parse().ok()).collect()).collect()
}

#[test]
fn round_robin_shares_equally() {
    assert_eq!(lesson(""), [[6.0, 6.0], [6.0, 6.0], [6.0, 6.0], [6.0, 0.0]]);
}

#[test]
fn an_early_consumer_gets_more_unless_the_sender_waits() {
    let rows = lesson("late-joiner");
    assert!(rows[0][0] > rows[1][0] + rows[2][0]);
    assert!(rows.iter().all(|row| row[1] == 8.0));
}

#[test]
fn a_trickle_is_served_despite_a_flood() {
    let [flood, trickle] = &lesson("fair-queue")[..] else { panic!() };
    assert!(flood[1] < flood[0] / 5.0);
    assert!(trickle[1] >= 10.0 && trickle[1] > trickle[0] / 5.0);
}

#[test]
fn at_the_mark_one_producer_blocks_and_the_other_drops() {
    let [blocks, drops] = &lesson("high-water")[..] else { panic!() };
    assert_eq!((blocks[0], blocks[2], drops[0]), (10.0, 0.0, 10.0));
    assert!(drops[2] >= 15.0);
}

#[test]
fn only_plain_mode_gives_a_slow_worker_a_full_share() {
    let [plain, auto] = &lesson("slow-worker")[..] else { panic!() };
    assert_eq!(plain[..3], [10.0; 3]);
    assert!(auto[2] < 10.0 && auto[..3].iter().sum::<f64>() == 30.0);
}

#[test]
fn only_plain_mode_loses_jobs_in_a_crash() {
    let lost: Vec<_> = lesson("crash").iter().map(|row| row[2]).collect();
    assert!(lost[0] > 0.0 && lost[1..] == [0.0, 0.0]);
}

#[test]
fn a_key_takes_over_from_the_script_and_quick_presses_take_turns() {
    let scene = Scene::new();
    let demo = scene.start_on_terminal("fanpipe demo fair-queue");
    demo.await_output("worker-1");
    demo.press("ssq");
    let transcript = demo.finish().exits(0).output;
    let (_, played) = transcript.rsplit_once("# From here on").unwrap();
    assert_eq!(played.matches("kill -KILL").count(), 2, "{played}");
}

#[test]
fn no_tool_outlives_a_killed_lesson() {
    let scene = Scene::new();
    let demo = scene.start_on_terminal("fanpipe demo");
    demo.await_output("worker-4");
    demo.press(" ");
    demo.await_output("Paused");
    let children =
        std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", demo.pid())).unwrap();
    assert_eq!(children.split_whitespace().count(), 6);
    drop(demo);
    eventually("their end", || !children.split_whitespace().any(is_running));
}

#[test]
fn completions_and_man_pages_cover_every_tool() {
    let scene = Scene::new();
    let script = scene.run("fanpipe completions bash").exits(0).output;
    scene.run("fanpipe man pages").exits(0);
    for (tool, word) in [
        ("fanpipe", "demo"),
        ("fanpipe-producer", "joblog"),
        ("fanpipe-device", "tries"),
        ("fanpipe-consumer", "forward"),
    ] {
        assert!(script.contains(&format!("default {tool}\n")) && script.contains(word), "{tool}");
        assert!(scene.read(&format!("pages/{tool}.1")).contains(word), "{tool}");
    }
    assert!(scene.read("pages/fanpipe-producer.1").contains("{n} in it"));
    assert!(scene.run("producer --help").output.contains("{n} in it"));
}
