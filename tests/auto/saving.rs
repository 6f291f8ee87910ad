//! A tool that ends while it holds a standard sender's messages saves them.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::*;

/// Sends the numbers from a standard socket, and returns once they have all left it.
fn push_all(scene: &Scene, port: u16, range: Range<u32>) {
    scene.feed(format!("producer -m plain -c {port}"), numbers(range)).finish().exits(0);
}

fn saved_files(scene: &Scene) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(scene.path("state/fanpipe")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// Checks that the printed command gives exactly these numbers to a consumer with these flags.
#[track_caller]
fn assert_sends_again(scene: &Scene, ended: &Ended, flags: &str, range: Range<u32>) {
    let printer = scene.start(format!("consumer {flags} --until-done"));
    scene.send_again(ended).finish().exits(0).counts(&format!("{} done", range.len()));
    assert!(printer.finish().exits(0).output == numbers(range));
}

#[test]
fn an_interrupted_device_saves_them_in_a_private_file() {
    let scene = Scene::in_default_mode();
    let (device, input, output) = scene.device("");
    let messages = "[\"one\"]\n[\"two\",\"\",\"frames\"]\n[{\"hex\":\"ff0a00\"}]\n[\"\"]\n";
    let sender = format!("producer -m plain -c {input} --format frames");
    scene.feed(sender, messages).finish().exits(0);
    device.await_log(NOTICE);
    let ended = device.interrupt().exits(1).logs("saved 4 from a standard sender");

    let [file] = &saved_files(&scene)[..] else { panic!("not one file") };
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(file.parent().unwrap()), mode(file)), (0o700, 0o600));

    let _device = scene.start(format!("device --in {input} --out {output}"));
    let printer = scene.start(format!("consumer -c {output} --format frames -n 4"));
    scene.send_again(&ended).finish().exits(0).counts("4 done");
    assert_eq!(printer.finish().exits(0).output, messages);
}

#[test]
fn an_interrupted_worker_finishes_its_job_and_saves_the_rest() {
    let (scene, port) = (Scene::in_default_mode(), free_port());
    // With so low a mark, most of the messages are still in the kernel's buffer.
    let worker = scene.start(format!("consumer -b {port} --hwm 10 {}", gated_command(&scene)));
    push_all(&scene, port, 0..5000);
    await_starts(&scene, 1);
    worker.signal(Signal::INT);
    worker.await_log("stopping");
    scene.write("go", "");
    let ended = worker.finish().exits(1).logs("1 done, 4999 saved");
    assert_sends_again(&scene, &ended, &format!("-b {port}"), 1..5000);
}

#[test]
fn after_a_second_ctrl_c_a_worker_saves_its_running_job_too() {
    let (scene, port) = (Scene::in_default_mode(), free_port());
    let worker = scene.start(format!("consumer -b {port} {}", gated_command(&scene)));
    push_all(&scene, port, 0..100);
    await_starts(&scene, 1);
    worker.signal(Signal::INT);
    worker.await_log("stopping");
    let ended = worker.interrupt_again().exits(130);
    assert_sends_again(&scene, &ended, &format!("-b {port}"), 0..100);
}

#[test]
fn a_device_saves_the_job_that_is_with_a_worker_after_one_ctrl_c_or_two() {
    for (linger, code) in [("0s", 1), ("1m", 130)] {
        let scene = Scene::in_default_mode();
        let (device, input, output) = scene.device(&format!("--linger {linger}"));
        let _worker = scene.start(format!("consumer -c {output} {}", gated_command(&scene)));
        push_all(&scene, input, 0..100);
        await_starts(&scene, 1);
        device.signal(Signal::INT);
        device.await_log("stopping");
        let ended = if code == 1 { device.finish() } else { device.interrupt_again() }.exits(code);
        assert_sends_again(&scene, &ended, &format!("-b {input}"), 0..100);
    }
}

#[test]
fn a_consumer_with_a_count_saves_the_rest_and_exits_0() {
    let (scene, port) = (Scene::in_default_mode(), free_port());
    let consumer = scene.start(format!("consumer -c {port} -n 3 {}", gated_command(&scene)));
    scene.feed(format!("producer -m plain -b {port}"), numbers(0..100)).finish().exits(0);
    scene.write("go", "");
    let ended = consumer.finish().exits(0).logs("3 done, 97 saved");
    assert_eq!(scene.read("finished"), numbers(0..3));
    assert_sends_again(&scene, &ended, &format!("-c {port}"), 3..100);
}

#[test]
fn the_command_works_where_a_password_is_needed() {
    let scene = Scene::in_default_mode();
    scene.write("the password", "sesame");
    let flag = "--password-file 'the password'";
    let (device, input, _) = scene.device(flag);
    scene.feed(format!("producer -m plain -c {input} {flag}"), numbers(0..5)).finish().exits(0);
    let ended = device.interrupt().exits(1).logs("--password-file");
    assert_sends_again(&scene, &ended, &format!("-b {input} {flag}"), 0..5);
}

#[test]
fn a_sender_that_is_turned_away_keeps_the_rest_for_the_next_device() {
    let scene = Scene::in_default_mode();
    let (device, input, output) = scene.device("--hwm 100");
    let push = connected(zmq::PUSH, input);
    send(&push, 0..5000);
    device.await_log(NOTICE);
    let ended = device.interrupt().exits(1);
    send(&push, 5000..5001);

    let _device = scene.start(format!("device --in {input} --out {output}"));
    let printer = scene.start(format!("consumer -c {output}"));
    scene.send_again(&ended).finish().exits(0);
    assert!(sorted(&printer.await_lines(5001)) == numbers(0..5001));
}

#[test]
fn the_jobs_of_a_fanpipe_producer_are_not_saved() {
    let scene = Scene::in_default_mode();
    let (device, input, output) = scene.device("--linger 0s");
    let _worker = scene.start(format!("consumer -c {output} {}", gated_command(&scene)));
    let _producer = scene.feed(format!("producer -c {input}"), numbers(0..10));
    await_starts(&scene, 1);
    device.interrupt().exits(0);
    assert_eq!(saved_files(&scene), [] as [PathBuf; 0]);
}

#[test]
fn a_state_folder_that_cannot_be_written_is_named_with_the_loss() {
    let scene = Scene::in_default_mode();
    // Permissions would not stop root, but a file in the folder's place does.
    scene.write("state", "");
    let (device, input, _) = scene.device("");
    push_all(&scene, input, 0..10);
    device.await_log(NOTICE);
    let ended = device.interrupt().exits(1).logs("state/fanpipe").logs("XDG_STATE_HOME");
    assert_eq!(ended.log.matches("10 messages from a standard sender are lost").count(), 1);
    assert!(!ended.log.contains("send them again"), "{}", ended.log);
}

#[test]
fn the_command_works_while_the_sender_still_holds_its_address() {
    let (scene, port) = (Scene::in_default_mode(), free_port());
    let push = bound(zmq::PUSH, port);
    let worker = scene.start(format!("consumer -c {port} -n 1 {}", gated_command(&scene)));
    send(&push, 0..5);
    await_starts(&scene, 1);
    scene.write("go", "");
    let ended = worker.finish().exits(0);
    let (_, flags) = ended.log.trim_end().split_once("run: fanpipe-").unwrap();

    let producer = scene.start(flags);
    producer.await_log("; start `fanpipe-consumer");
    let log = producer.log();
    let advice = log.split("; start `fanpipe-").nth(1).unwrap().split('`').next().unwrap();
    assert_eq!(scene.run(format!("{advice} --until-done")).exits(0).output, numbers(1..5));
    scene.device("").0.await_log("earlier runs have saved messages");
}

/// A sender that closed long ago answers with a reset when it is turned away.
#[test]
fn what_arrived_before_a_reset_is_saved() {
    use std::net::{TcpListener, TcpStream};

    let (scene, port, relay_port) = (Scene::in_default_mode(), free_port(), free_port());
    let worker = scene.start(format!("consumer -b {port} --hwm 10 {}", gated_command(&scene)));
    worker.await_log("listening");
    let relay = TcpListener::bind(("127.0.0.1", relay_port)).unwrap();
    // One read then holds fewer messages than the queue, so that libzmq goes back to its poll.
    let messages = format!("{:01499}\n", 0).repeat(40);
    let sender = scene.feed(format!("producer -m plain -c {relay_port}"), messages);
    let (near, far) = (relay.accept().unwrap().0, TcpStream::connect(("127.0.0.1", port)).unwrap());
    far.set_nodelay(true).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| std::io::copy(&mut &far, &mut &near));
        std::io::copy(&mut &near, &mut &far).unwrap();
        far.shutdown(std::net::Shutdown::Read).unwrap();
    });
    sender.finish().exits(0);
    await_starts(&scene, 1);
    rustix::net::sockopt::set_socket_linger(&far, Some(std::time::Duration::ZERO)).unwrap();
    drop(far);

    worker.signal(Signal::INT);
    worker.await_log("stopping");
    scene.write("go", "");
    worker.finish().exits(1).logs("1 done, 39 saved");
}
