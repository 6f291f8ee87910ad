//! What the signals that reach a worker do to its commands.

use std::os::unix::process::CommandExt;
use std::time::Duration;

use rustix::process::{Pid, kill_process_group};

use super::*;

/// A command that notes its process id in `runs`, and waits for `go`. It survives SIGHUP, which
/// the system sends to a stopped group whose parent dies.
fn waiting_command(scene: &Scene) -> &'static str {
    scene.write(
        "job",
        r#"trap '' HUP; echo $$ >> runs
           while [ ! -e go ] && [ -e job ]; do sleep 0.01; done; echo "$1""#,
    );
    "-- sh job {}"
}

fn first_command(scene: &Scene) -> String {
    await_runs(scene, 1);
    scene.read("runs").lines().next().unwrap().into()
}

/// SIGTSTP stops only a process whose group has a parent outside it, as under a shell.
fn start_as_shell_job(scene: &Scene, line: &str) -> Tool {
    Tool::start(scene.command(line).env("TMPDIR", "/no/such/folder").process_group(0))
}

fn suspend(worker: &Tool, command: &str) {
    worker.signal(Signal::TSTP);
    // A shell that waits in `vfork` for a stopped child shows as D.
    for (pid, states) in [(&*worker.pid().to_string(), "T"), (command, "TD")] {
        eventually("the stop", || {
            let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
            states.chars().any(|state| stat.contains(&format!(") {state} ")))
        });
    }
}

#[test]
fn commands_end_with_a_killed_worker_even_if_suspended() {
    for is_suspended in [false, true] {
        let (scene, port) = (scene(), free_port());
        let line = format!("consumer -c {port} {}", waiting_command(&scene));
        let worker = start_as_shell_job(&scene, &line);
        let _producer = scene.feed(format!("producer -b {port}"), "a\n");
        let command = first_command(&scene);
        if is_suspended {
            suspend(&worker, &command);
        }
        worker.signal(Signal::KILL);
        eventually("the command's end", || !is_running(&command));
    }
}

#[test]
fn what_a_finished_job_left_running_outlives_a_killed_worker() {
    let (scene, port) = (scene(), free_port());
    waiting_command(&scene);
    scene.write("starter", "sh job survived > left 2>&1 &");
    let worker = scene.start(format!("consumer -c {port} -- sh starter {{}}"));
    scene.feed(format!("producer -b {port}"), "a\n").finish().exits(0);
    let children = format!("/proc/{0}/task/{0}/children", worker.pid());
    let watchdog = std::fs::read_to_string(children).unwrap();
    assert!(is_running(watchdog.trim()));
    worker.signal(Signal::KILL);
    eventually("the watchdog's end", || !is_running(watchdog.trim()));
    scene.write("go", "");
    eventually("the survivor's output", || scene.read("left") == "survived\n");
}

#[test]
fn commands_pause_with_their_worker_and_the_pause_is_not_timed() {
    for mode in ["reliable", "plain"] {
        let (scene, port) = (Scene::in_mode(mode), free_port());
        let line = format!("consumer -c {port} --timeout 2s {}", waiting_command(&scene));
        let worker = start_as_shell_job(&scene, &line);
        let _producer = scene.feed(format!("producer -b {port}"), "a\n");
        suspend(&worker, &first_command(&scene));
        scene.write("go", "");
        // The time limit has to pass.
        std::thread::sleep(Duration::from_millis(2100));
        assert_eq!(worker.output(), "");
        worker.signal(Signal::CONT);
        worker.await_output("a\n");
        assert_eq!(scene.read("runs").lines().count(), 1);
    }
}

#[test]
fn a_command_that_was_given_up_during_a_pause_is_ended() {
    let (scene, port) = (scene(), free_port());
    let line = format!("consumer -c {port} {}", waiting_command(&scene));
    let worker = start_as_shell_job(&scene, &line);
    let producer = scene.feed(format!("producer -b {port} --peer-timeout 1s"), "a\n");
    let command = first_command(&scene);
    suspend(&worker, &command);
    producer.await_log("was silent for 1s");
    worker.signal(Signal::CONT);
    eventually("the command's end", || !is_running(&command));
    scene.write("go", "");
    producer.finish().exits(0).counts("1 done");
}

#[test]
fn sigterm_to_a_worker_and_its_command_uses_up_no_try() {
    for (worker_first, forwards) in [(true, false), (false, false), (true, true), (false, true)] {
        let (scene, port, next) = (scene(), free_port(), free_port());
        let _printer = scene.start(format!("consumer -b {next}"));
        let forward = if forwards { format!("--forward {next}") } else { String::new() };
        let line = format!("consumer -c {port} {forward} {}", waiting_command(&scene));
        let worker = scene.start(&line);
        let producer = scene.feed(format!("producer -b {port}"), "a\n");
        let command = first_command(&scene);
        if worker_first {
            worker.signal(Signal::TERM);
        }
        kill_process_group(Pid::from_raw(command.parse().unwrap()).unwrap(), Signal::TERM).unwrap();
        if !worker_first {
            eventually("the command's end", || !is_running(&command));
            worker.signal(Signal::TERM);
        }
        worker.finish();
        scene.write("go", "");
        let _heir = scene.start(&line);
        producer.finish().exits(0).counts("1 done");
    }
}

#[test]
fn a_worker_may_start_with_sigchld_ignored() {
    let (scene, port) = (scene(), free_port());
    let wrapper = r#"bash -c 'trap "" CHLD; exec "$0" "$@"'"#;
    let _worker = scene.start_under(wrapper, &format!("consumer -c {port} -- true {{}}"));
    scene.feed(format!("producer -b {port}"), "a\nb\n").finish().exits(0).counts("2 done");
}
