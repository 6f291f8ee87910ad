//! Turns, shares and the high-water mark, as the guide shows them.

use super::*;

#[track_caller]
fn assert_alternate(mut outputs: [String; 2], range: Range<u32>) {
    outputs.sort();
    let every_other = |first| (first..range.end).step_by(2).map(|n| format!("{n}\n")).collect();
    let expected: [String; 2] = [every_other(range.start), every_other(range.start + 1)];
    assert_eq!(outputs, expected);
}

#[test]
fn two_printers_get_1_3_5_and_2_4_6() {
    for mode in ["", "-m reliable"] {
        directly_and_through_a_device(2, |scene, producer, port| {
            let producer = scene.feed(format!("{producer} {mode}"), numbers(1..7));
            let printers =
                [(); 2].map(|()| scene.start(format!("consumer -c {port} --until-done {mode}")));
            producer.finish().exits(0).counts("6 done");
            assert_alternate(printers.map(|printer| printer.finish().exits(0).output), 1..7);
        });
    }
}

#[test]
fn a_thousand_waiting_messages_still_go_one_at_a_time() {
    directly_and_through_a_device(2, |scene, producer, port| {
        let printers = [(); 2].map(|()| scene.start(format!("consumer -c {port} --until-done")));
        scene.feed(producer, numbers(0..1000)).finish().exits(0);
        assert_alternate(printers.map(|printer| printer.finish().exits(0).output), 0..1000);
    });
}

#[test]
fn a_standard_receiver_and_a_printer_take_turns() {
    directly_and_through_a_device(2, |scene, producer, port| {
        let pull = connected(zmq::PULL, port);
        let printer = scene.start(format!("consumer -c {port} --until-done"));
        scene.feed(producer, numbers(1..7)).finish().exits(0).counts("3 done, 3 sent");
        assert_alternate([printer.finish().exits(0).output, receive(&pull, 3)], 1..7);
    });
}

#[test]
fn wait_for_counts_standard_receivers() {
    let (scene, port) = (Scene::in_default_mode(), free_port());
    let first = connected(zmq::PULL, port);
    let producer = scene.feed(format!("producer -b {port} --wait-for 2"), numbers(1..7));
    producer.await_log("waiting for 2 receivers");
    let second = connected(zmq::PULL, port);
    producer.finish().exits(0).counts("6 sent");
    assert_alternate([receive(&first, 3), receive(&second, 3)], 1..7);
}

#[test]
fn workers_with_batch_get_runs() {
    directly_and_through_a_device(2, |scene, producer, port| {
        let worker = format!("consumer -c {port} --until-done --batch 5 -- echo {{}}");
        let workers = [(); 2].map(|()| scene.start(&worker));
        scene.feed(producer, numbers(0..10)).finish().exits(0).counts("10 done");
        let mut outputs = workers.map(|worker| worker.finish().exits(0).output);
        outputs.sort();
        assert_eq!(outputs, ["0 1 2 3 4\n", "5 6 7 8 9\n"]);
    });
}

#[test]
fn equal_printers_get_equal_shares_of_a_long_backlog_in_runs() {
    directly_and_through_a_device(3, |scene, producer, port| {
        scene.write("jobs", numbers(0..30_000));
        let printers = [(); 3].map(|()| scene.start(format!("consumer -c {port} --until-done")));
        scene.run(format!("{producer} jobs")).exits(0).counts("30000 done");
        let outputs = printers.map(|printer| printer.finish().exits(0).output);
        assert!(sorted(&outputs.concat()) == numbers(0..30_000));
        for output in outputs {
            let share = Vec::from_iter(output.lines().map(|line| line.parse::<u32>().unwrap()));
            assert!((9000..=11_000).contains(&share.len()), "a share of {}", share.len());
            let runs = share.chunk_by(|one, next| one + 1 == *next).count();
            assert!(runs < 1000, "{runs} runs");
        }
    });
}

/// Checks that a message which `trickle` sends overtakes the flood that waits for `consumer`.
#[track_caller]
fn assert_overtakes(consumer: &Tool, mut trickle: impl FnMut(&str)) {
    consumer.await_output("flood 3\n");
    // Only the first message has to wait for a connection.
    trickle("trickle 0");
    consumer.await_output("trickle 0\n");
    let before = consumer.output().lines().count();
    trickle("trickle 1");
    consumer.await_output("trickle 1\n");
    let ahead = consumer.output().lines().skip(before).position(|line| line == "trickle 1");
    assert!(ahead.unwrap() <= 10, "{}", consumer.output());
}

#[test]
fn a_trickle_overtakes_a_flood_whichever_protocol_each_speaks() {
    let modes = ["", "-m plain"];
    for (flood, trickle) in modes.into_iter().flat_map(|flood| modes.map(|other| (flood, other))) {
        eprintln!("flood {flood:?}, trickle {trickle:?}");
        let (scene, port) = (Scene::in_default_mode(), free_port());
        let consumer = scene.start(format!("consumer -b {port} --delay 50ms"));
        let flood = format!("producer -c {port} --counter --message 'flood {{n}}' {flood}");
        let _flood = scene.start(format!("{flood} -n 5000"));
        let mut trickle = scene.start(format!("producer -c {port} {trickle}"));
        assert_overtakes(&consumer, |message| trickle.write(&format!("{message}\n")));
    }
}

#[test]
fn with_a_mark_of_5_a_producer_queues_5_and_drops_15() {
    let (scene, port) = (Scene::in_default_mode(), free_port());
    let producer =
        scene.feed(format!("producer -c {port} --hwm 5 --when-full drop"), numbers(1..21));
    producer.await_log("dropp");
    let consumer = scene.run(format!("consumer -b {port} --until-done"));
    assert_eq!(consumer.output, numbers(1..6));
    producer.finish().exits(1).counts("5 done, 15 dropped");
}
