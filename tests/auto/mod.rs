//! The default mode, among fanpipe's tools and with standard PUSH and PULL sockets.

mod dealing;
mod losses;
mod outcomes;
mod replacing;
mod restarts;
mod saving;
mod standard;
mod strangers;
mod wiring;

use std::ops::Range;

use crate::support::*;

/// What a tool says when it meets its first standard peer.
const NOTICE: &str = "speaks standard PUSH/PULL";

/// Runs `test` without a device and with one. It gets the start of a producer's command line, and
/// the port for receivers. Nothing is dealt until there are this many `receivers`.
fn directly_and_through_a_device(receivers: usize, test: impl Fn(&Scene, &str, u16)) {
    let (scene, port) = (Scene::in_default_mode(), free_port());
    // These lines show if the test fails.
    eprintln!("directly");
    test(&scene, &format!("producer -b {port} --wait-for {receivers}"), port);

    eprintln!("through a device");
    let scene = Scene::in_default_mode();
    let (_device, input, output) = scene.device(&format!("--wait-for {receivers}"));
    test(&scene, &format!("producer -c {input}"), output);
}

fn connected(kind: zmq::SocketType, port: u16) -> zmq::Socket {
    let socket = socket(kind);
    socket.connect(&tcp(port)).unwrap();
    socket
}

fn bound(kind: zmq::SocketType, port: u16) -> zmq::Socket {
    let socket = socket(kind);
    socket.bind(&tcp(port)).unwrap();
    socket
}

fn send(push: &zmq::Socket, range: Range<u32>) {
    push.set_sndtimeo(TIMEOUT.as_millis() as i32).unwrap();
    range.for_each(|number| push.send(&number.to_string(), 0).unwrap());
}

/// The next `count` messages, one on each line.
fn receive(pull: &zmq::Socket, count: usize) -> String {
    (0..count).map(|_| pull.recv_string(0).unwrap().unwrap() + "\n").collect()
}

/// A command that notes each job in `started`, waits for a file named `go`, and then notes the job
/// in `finished`. It also ends when the scene is removed.
fn gated_command(scene: &Scene) -> &'static str {
    scene.write(
        "job",
        r#"echo "$1" >> started
           while [ ! -e go ] && [ -e job ]; do sleep 0.01; done
           echo "$1" >> finished"#,
    );
    "-- sh job {}"
}

#[track_caller]
fn await_starts(scene: &Scene, count: usize) {
    eventually("the jobs' start", || scene.read("started").lines().count() >= count);
}
