//! Standard senders and receivers.

use super::*;

#[test]
fn both_kinds_of_sender_and_of_receiver_share_one_device() {
    let scene = Scene::in_default_mode();
    let (_device, input, output) = scene.device("--wait-for 2");
    let pull = connected(zmq::PULL, output);
    let printer = scene.start(format!("consumer -c {output}"));
    let push = connected(zmq::PUSH, input);
    send(&push, 0..100);
    scene.feed(format!("producer -c {input}"), numbers(100..200)).finish().exits(0);

    let outputs = [receive(&pull, 100), printer.await_lines(100)];
    assert_eq!(sorted(&outputs.concat()), numbers(0..200));
    for output in outputs {
        let from_push = output.lines().filter(|line| line.len() < 3).count();
        assert!((40..=60).contains(&from_push), "{output}");
    }
}

#[test]
fn one_senders_messages_keep_their_order() {
    const COUNT: u32 = 20_000;
    let scene = Scene::in_default_mode();
    let (_device, input, output) = scene.device("");
    let push = connected(zmq::PUSH, input);

    let printer = scene.start(format!("consumer -c {output} -n {COUNT}"));
    send(&push, 0..COUNT);
    assert!(printer.finish().exits(0).output == numbers(0..COUNT));

    let pull = connected(zmq::PULL, output);
    send(&push, 0..COUNT);
    assert!(receive(&pull, COUNT as usize) == numbers(0..COUNT));

    let producer = scene.feed(format!("producer -c {input}"), numbers(0..COUNT));
    assert!(receive(&pull, COUNT as usize) == numbers(0..COUNT));
    producer.finish().exits(0).counts("20000 sent");
}

#[test]
fn a_device_passes_multipart_messages_between_standard_peers() {
    let scene = Scene::in_default_mode();
    let (_device, input, output) = scene.device("");
    let (push, pull) = (connected(zmq::PUSH, input), connected(zmq::PULL, output));
    for frames in [&[&b"a"[..], b"", b"\xff\n\0"][..], &[b""], &[b"two\nlines"]] {
        push.send_multipart(frames, 0).unwrap();
        assert_eq!(pull.recv_multipart(0).unwrap(), frames);
    }
}

#[test]
fn the_notice_comes_once_for_each_side_and_never_for_a_fanpipe_peer() {
    let scene = Scene::in_default_mode();
    let (device, input, output) = scene.device("");
    let printer = scene.start(format!("consumer -c {output} -n 1"));
    let producer = scene.run(format!("producer -c {input} --message job")).exits(0);
    for log in [producer.log, printer.finish().exits(0).log, device.log()] {
        assert!(!log.contains(NOTICE), "{log}");
    }

    let mut pulls = Vec::new();
    for joined in [4, 6, 8] {
        pulls.push((connected(zmq::PUSH, input), connected(zmq::PULL, output)));
        device.await_logs("a peer joined", joined);
    }
    let log = device.interrupt().exits(0).log;
    assert_eq!(log.matches(&format!("{NOTICE} and keeps no copies")).count(), 1, "{log}");
    assert_eq!(log.matches(&format!("{NOTICE} and confirms nothing")).count(), 1, "{log}");
}

#[test]
fn a_device_retries_and_records_the_jobs_of_a_standard_sender() {
    let scene = Scene::in_default_mode();
    let (device, input, output) = scene.device("--tries 2 --failed failed");
    scene.write("job", "echo $1 $FANPIPE_ATTEMPT >>runs; [ $FANPIPE_ATTEMPT -ge $1 ]");
    let _worker = scene.start(format!("consumer -c {output} -- sh job {{}}"));
    let push = connected(zmq::PUSH, input);
    send(&push, 1..4);
    eventually("every run", || scene.read("runs").lines().count() == 5);
    device.await_log(r#""3" failed"#);
    device.interrupt().exits(1);
    assert_eq!(sorted(&scene.read("runs")), "1 1\n2 1\n2 2\n3 1\n3 2\n");
    assert_eq!(scene.read("failed"), "[\"3\"]\n");
}

#[test]
fn a_device_keeps_a_standard_senders_job_when_its_worker_is_killed() {
    let scene = Scene::in_default_mode();
    let (_device, input, output) = scene.device("");
    let doomed = scene.start(format!("consumer -c {output} {}", gated_command(&scene)));
    scene.feed(format!("producer -c {input} -m plain"), numbers(0..10)).finish().exits(0);
    await_starts(&scene, 1);
    drop(doomed);
    let heir = scene.run(format!("consumer -c {output} -n 10")).exits(0);
    assert_eq!(sorted(&heir.output), numbers(0..10));
}

#[test]
fn a_worker_owns_the_failures_of_a_standard_senders_jobs() {
    let (scene, port) = (Scene::in_default_mode(), free_port());
    let worker = scene.start(format!("consumer -b {port} -n 3 -- test {{}} != 1"));
    let push = connected(zmq::PUSH, port);
    send(&push, 0..3);
    worker.finish().exits(1).counts("2 done, 1 failed");
}

#[test]
fn until_done_ends_a_consumer_after_a_standard_sender_has_left() {
    let scene = Scene::in_default_mode();
    let (_device, input, output) = scene.device("--wait-for 1");
    let printer = scene.start(format!("consumer -c {output} --until-done"));
    scene.feed(format!("producer -c {input} -m plain"), numbers(0..500)).finish().exits(0);
    assert_eq!(printer.finish().exits(0).output, numbers(0..500));
}

#[test]
fn a_device_drops_what_a_standard_sender_sends_beyond_its_mark() {
    let scene = Scene::in_default_mode();
    let (device, input, output) = scene.device("--hwm 5 --when-full drop");
    scene.feed(format!("producer -c {input} -m plain"), numbers(1..21)).finish().exits(0);
    device.await_log("dropp");
    assert_eq!(scene.run(format!("consumer -c {output} -n 5")).exits(0).output, numbers(1..6));
    device.interrupt().exits(1).counts("5 done, 15 dropped");
}
