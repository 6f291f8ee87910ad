//! Complete and incomplete submissions, and `wait`.

use super::*;

impl SpoolDevice {
    /// A producer named `open` that has stored one job through this port, and still reads its stdin.
    fn open_producer(&self, port: u16) -> Tool {
        let mut producer = self.scene.start(format!("producer --name open -c {port}"));
        producer.write("job\n");
        self.await_status(1, 0);
        producer
    }

    fn start_waiting(&self, id: &str) -> Tool {
        self.scene.start(format!("fanpipe spool wait spool {id}"))
    }
}

#[test]
fn wait_outlasts_a_restart_and_exits_0_only_if_all_jobs_are_done() {
    let (spool, device) = SpoolDevice::running("");
    let [good, bad] = ["spool\n", "spool\nmissing\n"].map(|jobs| spool.submit(jobs));
    drop(device);
    let [good, bad] = [good, bad].map(|id| spool.start_waiting(&id));
    good.await_log("no device is running");
    let (_device, _worker) = (spool.device(""), spool.consume("-- test -e {}"));
    good.finish().exits(0);
    bad.finish().exits(1).logs("of its 2 jobs, 1 failed").logs("missing");
}

#[test]
fn wait_ends_when_its_submission_is_deleted() {
    let spool = SpoolDevice::holding("job\n");
    let id = spool.list()[0]["id"].as_str().unwrap().to_owned();
    let waiting = spool.start_waiting(&id);
    waiting.await_log("no device is running");
    spool.command("delete", &id).exits(0);
    waiting.finish().exits(1);
}

#[test]
fn the_submission_of_a_killed_producer_is_incomplete() {
    let (spool, _device) = SpoolDevice::running("--keep-results");
    drop(spool.open_producer(spool.input));
    let _worker = spool.consume("-- echo {}");
    spool.command("wait", "open").exits(1).logs("is incomplete");
    assert_eq!(spool.command("results", "open").exits(1).logs("is incomplete").output, "job\n");
    assert!(spool.command("list", "").output.ends_with("1 done, 0 failed, incomplete\n"));
    assert_eq!(spool.list()[0]["complete"], false);
}

#[test]
fn a_producer_that_ends_while_the_device_is_down_waits_to_tell_it() {
    for has_relay in [false, true] {
        let (spool, device) = SpoolDevice::running("");
        let port = if has_relay { free_port() } else { spool.input };
        let start_relay = || {
            let line = format!("device --in {port} --out-connect {}", spool.input);
            has_relay.then(|| spool.scene.start(line))
        };
        let relay = start_relay();
        let mut producer = spool.open_producer(port);
        // The first job is confirmed no later than the second is stored.
        producer.write("another\n");
        spool.await_status(2, 0);
        drop((device, relay));
        producer.feed_and_close(std::io::empty());
        let (device, _relay) = (spool.device(""), start_relay());
        producer.finish().exits(0);
        drop(device);
        assert_eq!(spool.list()[0]["complete"], true);
    }
}

#[test]
fn devices_with_until_done_record_the_end_before_they_leave() {
    let (spool, device) = SpoolDevice::running("--until-done");
    let (port, _worker) = (free_port(), spool.consume(""));
    let relay =
        spool.scene.start(format!("device --until-done --in {port} --out-connect {}", spool.input));
    let producer = spool.scene.feed(format!("producer -c {port}"), "a\nb\n").finish().exits(0);
    relay.finish().exits(0);
    device.finish().exits(0);
    assert_eq!(spool.listed(&submission_in(&producer.log))["complete"], true);
}

#[test]
fn a_sender_that_never_tells_its_end_is_judged_by_its_jobs_alone() {
    let (spool, _device) = SpoolDevice::running("--in-mode auto");
    spool.produce("-m plain", "job\n").finish().exits(0);
    spool.await_status(1, 0);
    let (listed, _worker) = (spool.list().remove(0), spool.consume(""));
    assert_eq!(listed["complete"], Value::Null);
    spool.command("wait", listed["id"].as_str().unwrap()).exits(0);
}

#[test]
fn a_producer_expects_no_answer_from_a_forwarding_worker_that_has_left() {
    let (spool, _device) = SpoolDevice::running("");
    let (relay, input, output) = spool.scene.device("");
    let command = "sh -c 'echo > started; while [ ! -e go ] && [ -e spool ]; do sleep 0.01; done; echo $1' _ {}";
    let worker = spool
        .scene
        .start(format!("consumer -c {output} -n 1 --forward {} -- {command}", spool.input));
    let producer = spool.scene.feed(format!("producer -c {input}"), "job\n");
    eventually("the job's start", || spool.scene.path("started").exists());
    // The relay then reads the outcome and the worker's goodbye in one turn.
    relay.signal(Signal::STOP);
    spool.scene.write("go", "");
    worker.finish().exits(0);
    relay.signal(Signal::CONT);
    producer.finish().exits(0);
}
