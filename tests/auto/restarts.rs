//! A fanpipe peer is never taken for a standard one, however often it restarts.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use super::*;

/// Returns a port that leads to `target` over a slow link. The link cuts the start of each
/// connection into pieces, so that a ZeroMQ signature never arrives whole.
fn slow_link(target: u16) -> u16 {
    fn carry(mut from: TcpStream, mut to: TcpStream) {
        let (mut buffer, mut sizes) = ([0; 4096], [1, 7, 1].into_iter());
        to.set_nodelay(true).unwrap();
        while let Ok(length @ 1..) = from.read(&mut buffer[..sizes.next().unwrap_or(4096)]) {
            thread::sleep(Duration::from_millis(5));
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
    }

    let port = free_port();
    let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(("127.0.0.1", target)) else { continue };
            let (near_copy, far_copy) = (near.try_clone().unwrap(), far.try_clone().unwrap());
            thread::spawn(move || carry(near, far_copy));
            thread::spawn(move || carry(far, near_copy));
        }
    });
    port
}

/// Runs each command line this many `times` in a row, and all the lines at once.
fn restart(scene: &Scene, lines: &[String], times: usize) {
    thread::scope(|threads| {
        for line in lines {
            threads.spawn(move || {
                (0..times).for_each(|_| assert_met_only_fanpipe(scene.run(line), "1 done"));
            });
        }
    });
}

#[track_caller]
fn assert_met_only_fanpipe(ended: Ended, counts: &str) {
    let log = ended.exits(0).counts(counts).log;
    assert!(!log.contains(NOTICE) && !log.contains("refused"), "{log}");
}

/// Four lanes to `port`, one of them slow.
fn lanes(port: u16) -> [u16; 4] {
    [port, port, port, slow_link(port)]
}

#[test]
fn four_hundred_producers_dial_one_device() {
    let scene = Scene::in_default_mode();
    let (device, input, output) = scene.device("");
    let printer = scene.start(format!("consumer -c {output} -n 400"));
    let ports = [lanes(input), lanes(input)].concat();
    let lines = Vec::from_iter(ports.iter().map(|port| format!("producer -c {port} --message a")));
    restart(&scene, &lines, 50);
    assert_met_only_fanpipe(printer.finish(), "400 done");
    assert_met_only_fanpipe(device.interrupt(), "400 done");
}

#[test]
fn four_hundred_consumers_dial_one_device_under_load() {
    let scene = Scene::in_default_mode();
    let (device, input, output) = scene.device("");
    let _flood = scene.start(format!("producer -c {input} --counter --hwm 5000"));
    let ports = [lanes(output), lanes(output)].concat();
    let lines = Vec::from_iter(ports.iter().map(|port| format!("consumer -c {port} -n 1")));
    restart(&scene, &lines, 50);
    assert_met_only_fanpipe(device.interrupt(), "400 done");
}

#[test]
fn one_producer_dials_two_hundred_consumers() {
    let scene = Scene::in_default_mode();
    let ports = [(); 10].map(|()| free_port());
    let dialled = ports.map(|port| if port % 2 == 0 { port } else { slow_link(port) });
    let flags = dialled.map(|port| format!("-c {port}")).join(" ");
    let producer = scene.feed(format!("producer {flags} --linger 0s"), numbers(0..200));
    restart(&scene, &ports.map(|port| format!("consumer -b {port} -n 1")), 20);
    assert_met_only_fanpipe(producer.finish(), "200 done");
}
