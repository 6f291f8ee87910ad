//! Partitions, silent links and reboots. The device is on host 1.

use std::collections::BTreeSet;

use crate::lan::Lan;
use crate::support::*;

const DEVICE: &str = "device -v --in '*:9998' --out '*:9999' --peer-timeout 1s";

fn distinct(tools: &[&Tool]) -> usize {
    let output: String = tools.iter().map(|tool| tool.output()).collect();
    BTreeSet::from_iter(output.lines()).len()
}

#[test]
fn a_partitioned_workers_jobs_go_elsewhere_and_it_rejoins() {
    let lan = Lan::new("reliable", 4);
    let device = lan.start(1, DEVICE);
    let worker = "consumer -c 10.0.0.1 --peer-timeout 1s --delay 20ms";
    let (cut, spared) = (lan.start(2, worker), lan.start(3, worker));
    let mut producer = lan.start(4, "producer -c 10.0.0.1");
    producer.write(&numbers(0..200));
    cut.await_lines(3);
    lan.cut_off(2);
    device.await_log("was silent");
    eventually("all jobs", || distinct(&[&cut, &spared]) == 200);

    spared.interrupt().exits(0);
    lan.heal(2);
    producer.feed_and_close("last\n".as_bytes());
    producer.finish().exits(0).counts("201 done");
    cut.await_output("last");
}

#[test]
fn a_partitioned_producer_goes_on_where_it_was() {
    let lan = Lan::new("reliable", 3);
    let _device = lan.start(1, DEVICE);
    let worker = lan.start(2, "consumer -c 10.0.0.1 --delay 10ms");
    let producer = lan.start(3, "producer -c 10.0.0.1 --peer-timeout 1s --counter -n 200");
    worker.await_lines(10);
    lan.cut_off(3);
    producer.await_log("was silent");
    lan.heal(3);
    producer.finish().exits(0).counts("200 done");
    eventually("all jobs", || distinct(&[&worker]) == 200);
}

#[test]
fn a_quiet_subscriber_notices_a_silent_link_and_subscribes_again() {
    let lan = Lan::new("pubsub", 2);
    let mut publisher = lan.start(1, "producer -v -b '*:9999' --wait-for 1 --topic news");
    let subscriber = lan.start(2, "consumer -v -c 10.0.0.1 --topic news");
    publisher.write("before\n");
    subscriber.await_output("before");
    lan.cut_off(2);
    subscriber.await_log("a peer left");
    lan.heal(2);
    eventually("the new subscription", || {
        publisher.write("after\n");
        subscriber.output().contains("after")
    });
}

#[test]
fn a_quiet_consumer_finds_a_sender_that_has_rebooted() {
    let lan = Lan::new("plain", 2);
    let mut sender = lan.start(1, "producer -b '*:9999'");
    let consumer = lan.start(2, "consumer -c 10.0.0.1 -n 2");
    sender.write("before\n");
    consumer.await_output("before");
    lan.reboot(1, [sender]);
    lan.start(1, "producer -b '*:9999' --message after").finish().exits(0);
    assert_eq!(consumer.finish().exits(0).output, "before\nafter\n");
}

#[test]
fn a_spooling_device_reboots_and_loses_nothing() {
    let lan = Lan::new("reliable", 3);
    let spooling = format!("{DEVICE} --spool spool");
    let device = lan.start(1, &spooling);
    let worker = lan.start(2, "consumer -c 10.0.0.1 --delay 5ms");
    let mut producer = lan.start(3, "producer -c 10.0.0.1");
    producer.write(&numbers(0..200));
    worker.await_lines(20);
    lan.reboot(1, [device]);
    producer.feed_and_close(std::io::Cursor::new(numbers(200..400)));

    let _device = lan.start(1, &spooling);
    producer.finish().exits(0).counts("400 stored");
    eventually("all jobs", || distinct(&[&worker]) == 400);
}
