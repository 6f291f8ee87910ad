//! Many workers on one device.

use std::process::{Child, Stdio};

use crate::support::*;

/// Processes that are killed on drop. Using a `Tool` for each would take a thousand threads.
struct Workers(Vec<Child>);

impl Workers {
    fn start(scene: &Scene, count: usize, line: &str) -> Self {
        let mut command = scene.command(line);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        Self((0..count).map(|_| command.spawn().unwrap()).collect())
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|child| drop(child.kill()));
        self.0.iter_mut().for_each(|child| drop(child.wait()));
    }
}

#[test]
fn five_hundred_workers_each_get_a_job() {
    let scene = Scene::in_mode("reliable");
    let (_device, input, output) = scene.device("--wait-for 500 --peer-timeout 1m");
    let _workers =
        Workers::start(&scene, 500, &format!("consumer -c {output} -n 1 --peer-timeout 1m"));
    scene
        .feed(format!("producer -c {input}"), numbers(0..500))
        .finish()
        .exits(0)
        .counts("500 done");
}

#[test]
fn too_low_a_limit_on_open_files_is_named_at_the_start() {
    let device = Scene::new().start_under("prlimit --nofile=12", "device --in 0 --out 0");
    device.finish().exits(2).logs("raise `ulimit -n`");
}

#[test]
fn a_device_that_runs_short_of_descriptors_says_so_and_serves_on() {
    for output in [free_port().to_string(), "ipc://out".into()] {
        let scene = Scene::in_mode("reliable");
        let line = format!("device --in ipc://in --out {output}");
        let mut device = scene.start_under("prlimit --nofile=64", &line);
        device.await_log("listening for senders");
        let mut producer = scene.start("producer -c ipc://in");
        device.await_log("waiting for a receiver");

        let _workers = Workers::start(&scene, 80, &format!("consumer -c {output}"));
        device.await_log("limit of 64 open files");
        producer.feed_and_close(std::io::Cursor::new(numbers(0..1000)));
        producer.finish().exits(0).counts("1000 done");
        assert!(device.is_running());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_device_with_no_descriptor_left_still_turns_peers_away() {
    use std::io::Read;
    use std::net::TcpStream;

    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let scene = Scene::new();
    let (device, input, _) = scene.device("");
    // A connection that was accepted gets ZeroMQ's greeting.
    let connect = || {
        let mut peer = TcpStream::connect(("127.0.0.1", input)).unwrap();
        peer.set_read_timeout(Some(TIMEOUT)).unwrap();
        (peer.read(&mut [0]).unwrap(), peer)
    };
    let (greeted, _peer) = connect();
    assert_eq!(greeted, 1);

    let open = std::fs::read_dir(format!("/proc/{}/fd", device.pid())).unwrap();
    let numbers = open.map(|entry| entry.unwrap().file_name().to_str().unwrap().parse().unwrap());
    let limit = numbers.max().map(|highest: u64| highest + 1);
    let pid = Pid::from_raw(device.pid() as i32);
    prlimit(pid, Resource::Nofile, Rlimit { current: limit, maximum: limit }).unwrap();
    // A file that was open only for a moment may have left a gap among the numbers.
    let _in_gaps =
        Vec::from_iter(std::iter::repeat_with(connect).take_while(|(read, _)| *read == 1));
    assert_eq!([connect().0, connect().0], [0, 0]);
    device.await_log("new peers are turned away");
}
