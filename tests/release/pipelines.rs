//! The wire protocols: pipelines that are made of old and new tools.

use crate::support::*;
use crate::versions::*;

/// Starts a device on free ports, and returns it with its input and its output.
fn start_device(scene: &Scene, version: &Version) -> (Tool, u16, u16) {
    let (input, output) = (free_port(), free_port());
    (scene.start(version.tool(format!("device --in {input} --out {output}"))), input, output)
}

/// Runs `test` on every mix of versions, through a device and without one. It gets the start of a
/// producer's and of a consumer's command line, which wires the two together.
fn in_every_pipeline(mode: &'static str, test: impl Fn(&Scene, &str, &str)) {
    in_every_mix(|[producer, device, consumer]| {
        let scene = Scene::in_mode(mode);
        let (_device, input, output) = start_device(&scene, device);
        let producer = producer.tool(format!("producer -c {input}"));
        test(&scene, &producer, &consumer.tool(format!("consumer -c {output}")));
    });
    in_every_mix(|[producer, consumer]| {
        let (scene, port) = (Scene::in_mode(mode), free_port());
        let producer = producer.tool(format!("producer -b {port}"));
        test(&scene, &producer, &consumer.tool(format!("consumer -c {port}")));
    });
}

/// Enough lines for many batches, and then messages with several frames and with bytes that are not
/// text.
fn messages() -> String {
    let lines: String = (0..3000).map(|number| format!("[\"{number}\"]\n")).collect();
    lines + "[\"two\",\"frames\"]\n[\"\"]\n[\"é\",{\"hex\":\"ff00\"}]\n"
}

#[test]
fn messages_arrive_whole_and_in_order_with_no_mode_and_in_plain_and_reliable_mode() {
    for mode in ["", "plain", "reliable"] {
        in_every_pipeline(mode, |scene, producer, consumer| {
            let count = messages().lines().count();
            let consumer = scene.start(format!("{consumer} --format frames -n {count}"));
            scene.feed(format!("{producer} --format frames"), messages()).finish().exits(0);
            assert_eq!(consumer.finish().exits(0).output, messages());
        });
    }
}

#[test]
fn each_subscriber_gets_its_topic() {
    in_every_pipeline("pubsub", |scene, producer, consumer| {
        let everything = scene.start(format!("{consumer} -n 3"));
        let news = scene.start(format!("{consumer} --topic news -n 2"));
        let producer = scene.feed(format!("{producer} --wait-for 2"), "news 1\nsport\nnews 2\n");
        producer.finish().exits(0).counts("3 sent");
        assert_eq!(everything.finish().exits(0).output, "news 1\nsport\nnews 2\n");
        assert_eq!(news.finish().exits(0).output, "news 1\nnews 2\n");
    });
}

#[test]
fn results_come_in_order_and_until_done_ends_the_worker() {
    in_every_pipeline("reliable", |scene, producer, consumer| {
        scene.write("job", "echo $1; echo err $1 >&2");
        let worker = scene.start(format!("{consumer} -j 3 --until-done -- sh job {{}}"));
        let ended = scene.feed(format!("{producer} -k"), numbers(0..30)).finish();
        assert_eq!(ended.exits(0).logs("err 29\n").counts("30 done").output, numbers(0..30));
        worker.finish().exits(0).counts("30 done");
    });
}

#[test]
fn a_failing_job_gets_its_tries() {
    in_every_pipeline("reliable", |scene, producer, consumer| {
        scene.write("job", "echo $1 $FANPIPE_ATTEMPT >>runs; [ $FANPIPE_ATTEMPT -ge $1 ]");
        let _worker = scene.start(format!("{consumer} --name ant -- sh job {{}}"));
        let producer = scene.feed(format!("{producer} --tries 2 --failed failed"), "1\n2\n3\n");
        producer.finish().exits(1).logs("ant").logs("exit status 1").counts("2 done, 1 failed");
        assert_eq!(sorted(&scene.read("runs")), "1 1\n2 1\n2 2\n3 1\n3 2\n");
        assert_eq!(scene.read("failed"), "3\n");
    });
}

#[test]
fn the_job_of_a_killed_worker_goes_to_another() {
    in_every_pipeline("reliable", |scene, producer, consumer| {
        scene.write("job", "touch started; while [ -e job ]; do sleep 0.01; done");
        let doomed = scene.start(format!("{consumer} -- sh job"));
        let producer = scene.feed(format!("{producer} -k"), numbers(0..10));
        eventually("the job's start", || scene.path("started").exists());
        drop(doomed);
        let heir = scene.start(format!("{consumer} --until-done -- echo {{}}"));
        assert_eq!(producer.finish().exits(0).counts("10 done").output, numbers(0..10));
        heir.finish().exits(0).counts("10 done");
    });
}

#[test]
fn a_password_admits_the_other_version() {
    in_every_mix(|[producer, consumer]| {
        let (scene, port) = (Scene::in_mode("reliable"), free_port());
        scene.write("password", "sesame\n");
        let flags = "--password-file password";
        let consumer = scene.start(consumer.tool(format!("consumer -b {port} -n 1 {flags}")));
        scene.run(producer.tool(format!("producer -c {port} --message job {flags}"))).exits(0);
        assert_eq!(consumer.finish().exits(0).output, "job\n");
    });
}

#[test]
fn a_released_python_worker_serves_todays_tools() {
    let (scene, port) = (Scene::in_mode("reliable"), free_port());
    let (_device, input, output) = start_device(&scene, &TODAY);
    for (wiring, source) in [(format!("-c {input}"), output), (format!("-b {port}"), port)] {
        let _worker = scene.start(format!("{} {}", RELEASE.python_worker(), tcp(source)));
        let jobs = [b"one\n\xff\n", numbers(0..500).as_bytes()].concat();
        let ended = scene.feed(format!("producer {wiring} -k"), jobs).finish();
        let ended = ended.exits(1).counts("501 done, 1 failed");
        assert_eq!(ended.output, format!("ONE\n{}", numbers(0..500)));
    }
}

#[test]
fn todays_default_dials_a_released_tool_in_either_mode() {
    let scene = Scene::in_default_mode();
    for (mode, counts) in [("", "1 sent"), ("-m reliable", "1 done")] {
        let (input, output) = (free_port(), free_port());
        let _device =
            scene.start(RELEASE.tool(format!("device --in {input} --out {output} {mode}")));
        let consumer = scene.start(format!("consumer -c {output} -n 1"));
        scene.run(format!("producer -c {input} --message a")).exits(0).counts(counts);
        assert_eq!(consumer.finish().exits(0).output, "a\n");

        let [first, last, input, output] = [(); 4].map(|()| free_port());
        let consumer = scene.start(RELEASE.tool(format!("consumer -b {last} -n 1 {mode}")));
        let _device = scene.start(format!("device --in-connect {first} --out-connect {last}"));
        scene.run(RELEASE.tool(format!("producer -b {first} --message b {mode}"))).exits(0);
        assert_eq!(consumer.finish().exits(0).output, "b\n");

        let consumer = scene.start(RELEASE.tool(format!("consumer -b {output} -n 1 {mode}")));
        scene.run(format!("producer -c {output} --message c")).exits(0).counts(counts);
        assert_eq!(consumer.finish().exits(0).output, "c\n");

        let _producer =
            scene.start(RELEASE.tool(format!("producer -b {input} --message d {mode}")));
        assert_eq!(scene.run(format!("consumer -c {input} -n 1")).exits(0).output, "d\n");
    }
}

#[test]
fn a_released_reliable_peer_that_dials_a_default_port_is_refused_with_advice() {
    let scene = Scene::in_default_mode();
    let peers: [fn(u16, u16) -> String; 4] = [
        |input, _| RELEASE.tool(format!("producer -m reliable -c {input} --message old")),
        |_, output| RELEASE.tool(format!("consumer -m reliable -c {output}")),
        |_, output| RELEASE.tool(format!("device -m reliable --in-connect {output} --out 0")),
        |_, output| format!("{} {}", RELEASE.python_worker(), tcp(output)),
    ];
    for peer in peers {
        let (device, input, output) = scene.device("");
        // The advice must come although the device has no lack of peers.
        let consumer = scene.start(format!("consumer -c {output}"));
        let mut producer = scene.start(format!("producer -c {input}"));
        producer.write("0\n");
        consumer.await_lines(1);

        let _old = scene.start(peer(input, output));
        device.await_log("upgrade it, or give this tool -m reliable");
        producer.write(&numbers(1..10));
        assert_eq!(consumer.await_lines(10), numbers(0..10));
    }
}

#[test]
fn output_flags_work_with_a_device_or_a_worker_that_has_no_extensions() {
    in_every_mix(|[device, consumer]| {
        let scene = Scene::in_mode("reliable");
        let (_device, input, output) = start_device(&scene, device);
        let _worker = scene.start(consumer.tool(format!("consumer -c {output} -- seq {{}}")));
        for flags in ["-k --line-buffer", "--stdout {}.txt"] {
            let ended = scene.feed(format!("producer -c {input} {flags}"), "100000\n").finish();
            assert!(ended.exits(0).output + &scene.read("100000.txt") == numbers(1..100_001));
        }
    });
}

#[test]
fn each_job_gets_its_own_file_from_a_batch_worker() {
    let test = |scene: &Scene, producer: String, consumer: String| {
        let _worker = scene.start(format!("{consumer} --batch 10 -- echo {{}}"));
        scene.feed(format!("{producer} --stdout {{}}.txt"), numbers(0..20)).finish().exits(0);
        (0..20).for_each(|job| assert_eq!(scene.read(&format!("{job}.txt")), format!("{job}\n")));
    };
    let (scene, port) = (Scene::in_mode("reliable"), free_port());
    test(&scene, format!("producer -b {port}"), RELEASE.tool(format!("consumer -c {port}")));
    in_every_mix(|[device, consumer]| {
        let scene = Scene::in_mode("reliable");
        let (_device, input, output) = start_device(&scene, device);
        test(
            &scene,
            format!("producer -c {input}"),
            consumer.tool(format!("consumer -c {output}")),
        );
    });
}

#[test]
fn a_block_waits_for_a_worker_that_takes_it() {
    let bytes = "a\r\n\n".repeat(20) + "last";
    for device in [None, Some(&*TODAY)] {
        let scene = Scene::in_mode("reliable");
        let device = device.map(|version| start_device(&scene, version));
        let port = free_port();
        let (side, output) = match &device {
            Some((_, input, output)) => (format!("-c {input}"), *output),
            None => (format!("-b {port} --wait-for 2"), port),
        };
        let old = scene.start(RELEASE.tool(format!("consumer -c {output} -- cat")));
        let _example = scene.start(format!("{} {}", TODAY.python_worker(), tcp(output)));
        let producer = scene.feed(format!("producer {side} -k --block 8"), bytes.clone());
        producer.await_log("which no worker in reach can take");
        let _new = scene.start(format!("consumer -c {output} -- cat"));
        assert_eq!(producer.finish().exits(0).output, bytes);
        old.interrupt().counts("0 done");
    }
}

#[test]
fn a_block_is_not_sent_to_a_released_device() {
    let scene = Scene::in_mode("reliable");
    let (_device, input, output) = start_device(&scene, &RELEASE);
    let _worker = scene.start(format!("consumer -c {output} -- cat"));
    let producer = scene.feed(format!("producer -c {input} --block 8"), "a\n");
    producer.await_log("with no older device on the way");
}

#[test]
fn the_releases_tools_are_in_the_queue_default() {
    let scene = Scene::in_mode("reliable");
    let (_device, input, output) = start_device(&scene, &TODAY);
    let old = scene.start(RELEASE.tool(format!("consumer -c {output} --until-done")));
    let named = scene.feed(format!("producer -c {input} --queue gpu"), "named\n");
    named.await_log("the queue gpu");
    let new = scene.start(format!("consumer -c {output} --queue gpu"));
    scene.feed(RELEASE.tool(format!("producer -c {input}")), numbers(0..9)).finish().exits(0);
    assert_eq!(old.finish().exits(0).output, numbers(0..9));
    named.finish().exits(0);
    assert_eq!(new.await_lines(1), "named\n");
}

#[test]
fn the_releases_device_is_sent_no_job_of_another_queue_and_deals_none_there() {
    let scene = Scene::in_mode("reliable");
    let (_device, input, output) = start_device(&scene, &RELEASE);
    let elsewhere = scene.start(format!("consumer -c {output} --queue gpu"));
    let worker =
        scene.start(format!("consumer -c {output} --queue gpu --queue default --until-done"));
    let named = scene.feed(format!("producer -c {input} --queue gpu"), "named\n");
    named.await_log("the queue gpu");
    scene.feed(format!("producer -c {input}"), numbers(0..9)).finish().exits(0);
    assert_eq!(worker.finish().exits(0).output, numbers(0..9));
    assert_eq!(elsewhere.output(), "");
}
