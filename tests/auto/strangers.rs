//! Connections that speak neither protocol.

use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::*;

/// Opens 1,000 connections to a device, which send these bytes in turn, and then uses the device.
fn real_peers_get_past(openings: &[&[u8]]) {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let scene = Scene::in_default_mode();
    let (device, input, output) = scene.device("--wait-for 2");
    let descriptors = || std::fs::read_dir(format!("/proc/{}/fd", device.pid())).unwrap().count();
    let (descriptors_before, megabytes_before) = (descriptors(), device.peak_megabytes());

    let open = |port, opening: &[u8]| {
        let mut stranger = TcpStream::connect(("127.0.0.1", port)).unwrap();
        // The device may have hung up already.
        let _ = stranger.write_all(opening);
        stranger
    };
    let _strangers = [input, output].map(|port| {
        Vec::from_iter(openings.iter().cycle().take(1000).map(|opening| open(port, opening)))
    });

    let started = Instant::now();
    let (push, pull) = (connected(zmq::PUSH, input), connected(zmq::PULL, output));
    let printer = scene.start(format!("consumer -c {output}"));
    scene.feed(format!("producer -c {input}"), numbers(0..10)).finish().exits(0);
    send(&push, 10..20);
    assert_eq!(sorted(&(receive(&pull, 10) + &printer.await_lines(10))), numbers(0..20));
    // A silent connection is given ten seconds, and nobody may have to wait behind it.
    assert!(started.elapsed() < Duration::from_secs(4), "{:?}", started.elapsed());

    let added = descriptors() - descriptors_before;
    assert!(added <= 2 * 256 + 20, "{added} more descriptors");
    let added = device.peak_megabytes() - megabytes_before;
    assert!(added <= 20, "{added} more megabytes");
    assert!(device.log().lines().count() < 30, "{}", device.log());
}

#[test]
fn real_peers_get_past_silent_connections() {
    real_peers_get_past(&[b"", b"", b"\xff\0\0"]);
}

#[test]
fn real_peers_get_past_connections_that_send_junk() {
    real_peers_get_past(&[b"GET / HTTP/1.1\r\n\r\n", b"\x16\x03\x01\x02\0\x01", &[0; 2000], b"\n"]);
}

#[test]
fn a_reliable_peer_without_the_mark_is_refused_with_advice() {
    let scene = Scene::in_default_mode();
    let (device, _, output) = scene.device("");
    let _dealer = connected(zmq::DEALER, output);
    device.await_log("upgrade it, or give this tool -m reliable");
}

#[test]
fn a_pubsub_peer_is_named_at_both_ends() {
    for (ours, theirs) in [("-c", "-b"), ("-b", "-c")] {
        let (scene, port) = (Scene::in_default_mode(), free_port());
        let producer = scene.start(format!("producer {ours} {port} --message job"));
        let subscriber = scene.start(format!("consumer {theirs} {port} -m pubsub"));
        producer.await_log("the peer is probably in pubsub");
        subscriber.await_log("give both the same -m");
    }
}
