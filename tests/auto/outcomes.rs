//! A job whose outcome is needed never goes to a standard receiver.

use super::*;

const WHY_IT_WAITS: &str =
    "needs to learn how each job ends, and a standard PUSH/PULL receiver cannot tell";

#[test]
fn the_producer_says_why_it_waits_and_a_worker_then_gets_every_job() {
    std::thread::scope(|threads| {
        for flags in ["-k", "--results", "--tries 2", "--failed failed", "--max-fails 1"] {
            let test = move |scene: &Scene, producer: &str, port| {
                let pull = connected(zmq::PULL, port);
                let producer = scene.feed(format!("{producer} {flags}"), numbers(0..20));
                let flag = flags.split(' ').next().unwrap();
                producer.await_log(&format!("{flag} {WHY_IT_WAITS}"));

                let worker = scene.start(format!("consumer -c {port} --until-done -- echo {{}}"));
                let results = producer.finish().exits(0).counts("20 done").output;
                assert_eq!(sorted(&(results + &worker.finish().exits(0).output)), numbers(0..20));
                assert_eq!(pull.recv_bytes(zmq::DONTWAIT), Err(zmq::Error::EAGAIN));
            };
            threads.spawn(move || directly_and_through_a_device(1, test));
        }
    });
}

#[test]
fn such_jobs_and_a_flood_for_the_standard_receiver_do_not_hold_each_other_up() {
    let scene = Scene::in_default_mode();
    let (_device, input, output) = scene.device("");
    let pull = connected(zmq::PULL, output);
    let _flood = scene.start(format!("producer -c {input} --counter --message flood --hwm 1000"));
    let assert_only_flood = |count| assert!(receive(&pull, count) == "flood\n".repeat(count));
    assert_only_flood(1);

    let mut careful = scene.feed(format!("producer -c {input} -k"), numbers(0..50));
    eventually("the reason for waiting", || {
        assert_only_flood(100);
        careful.log().contains(WHY_IT_WAITS)
    });
    let _worker = scene.start(format!("consumer -c {output} -- echo {{}}"));
    eventually("the producer's exit", || {
        assert_only_flood(100);
        !careful.is_running()
    });
    assert_eq!(careful.finish().exits(0).counts("50 done").output, numbers(0..50));
}

#[test]
fn such_jobs_pass_a_standard_receiver_that_has_stopped_reading() {
    let scene = Scene::in_default_mode();
    let (_device, input, output) = scene.device("--socket-buffer 4KiB");
    let _pull = connected(zmq::PULL, output);
    let message = "x".repeat(1000);
    let flood =
        scene.start(format!("producer -c {input} --counter --message {message} --hwm 9000"));
    flood.await_log("full");

    let careful = scene.feed(format!("producer -c {input} -k"), numbers(0..50));
    let _worker = scene.start(format!("consumer -c {output} -- echo {{}}"));
    assert_eq!(careful.finish().exits(0).output, numbers(0..50));
}

#[test]
fn a_device_with_tries_keeps_a_standard_senders_jobs_for_a_worker() {
    let scene = Scene::in_default_mode();
    let (device, input, output) = scene.device("--tries 2");
    let (push, pull) = (connected(zmq::PUSH, input), connected(zmq::PULL, output));
    send(&push, 0..20);
    device.await_log(&format!("--tries {WHY_IT_WAITS}"));
    assert_eq!(scene.run(format!("consumer -c {output} -n 20")).exits(0).output, numbers(0..20));
    assert_eq!(pull.recv_bytes(zmq::DONTWAIT), Err(zmq::Error::EAGAIN));
}
