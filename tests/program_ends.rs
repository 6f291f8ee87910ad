//! The end of a persistent program, which may be when it saves the work of all its jobs.

use std::time::Duration;

use crate::support::*;

/// Once its stdin ends, it notes its own and its worker's process id, and runs `$1`.
const PROGRAM: &str = r#"echo '{"fanpipe":1}'
sed -u 's/"job"/"output"/'
echo $$ $PPID > pids; mv pids ending
eval "$1""#;

const SAVE: &str = "until [ -e go ]; do sleep 0.02; done; echo yes > saved";
const WAITING: &str = "waiting for the program to exit";

fn command(scene: &Scene, at_end: &str) -> String {
    scene.write("program", PROGRAM);
    format!("-j 1 --persistent -- sh program '{at_end}'")
}

/// Starts a run that does one job, and then a consumer that does, each in a scene of its own.
fn each_tool(flags: &str, at_end: &str) -> [(Scene, Tool); 2] {
    let (first, second, port) = (Scene::in_default_mode(), Scene::in_default_mode(), free_port());
    let run = first.feed(format!("fanpipe run {flags} {}", command(&first, at_end)), "a\n");
    let worker = second
        .start(format!("consumer -b {port} -n 1 --linger 0s {flags} {}", command(&second, at_end)));
    second.feed(format!("producer -c {port}"), "a\n").finish().exits(0);
    [(first, run), (second, worker)]
}

fn await_ending(scene: &Scene) -> Vec<String> {
    eventually("the end of the program's stdin", || scene.path("ending").exists());
    scene.read("ending").split_whitespace().map(String::from).collect()
}

#[test]
fn a_program_that_is_paused_while_it_ends_goes_on_afterwards() {
    for (scene, tool) in each_tool("", SAVE) {
        let stat = format!("/proc/{}/stat", await_ending(&scene)[0]);
        tool.signal(Signal::TSTP);
        // A shell that waits in `vfork` for a stopped child shows as D.
        eventually("the program's stop", || {
            let stat = std::fs::read_to_string(&stat).unwrap();
            stat.contains(") T ") || stat.contains(") D ")
        });
        tool.signal(Signal::CONT);
        scene.write("go", "");
        tool.finish().exits(0);
        assert_eq!(scene.read("saved"), "yes\n");
    }
}

#[test]
fn a_program_is_waited_for_beyond_every_limit_and_after_one_ctrl_c() {
    let (plain, signalled) = (each_tool("--timeout 3s", SAVE), each_tool("", SAVE));
    for (_, tool) in &signalled {
        tool.await_log(WAITING);
        tool.signal(Signal::INT);
        tool.await_log("a second Ctrl-C stops at once");
    }
    // This outlasts the time that a run gives a worker without programs.
    std::thread::sleep(Duration::from_secs(11));
    for (scene, tool) in plain.into_iter().chain(signalled) {
        scene.write("go", "");
        assert_eq!(tool.finish().exits(0).logs(WAITING).output, "a\n");
        assert_eq!(scene.read("saved"), "yes\n");
    }
}

#[test]
fn a_ctrl_c_that_ends_the_work_leaves_the_program_its_time() {
    let (scene, port) = (Scene::in_default_mode(), free_port());
    let worker = scene.start(format!("consumer -b {port} --linger 0s {}", command(&scene, SAVE)));
    scene.feed(format!("producer -c {port}"), "a\n").finish().exits(0);
    worker.signal(Signal::INT);
    worker.await_log(WAITING);
    scene.write("go", "");
    worker.finish().exits(0);
    assert_eq!(scene.read("saved"), "yes\n");
}

#[test]
fn a_bad_end_is_named_and_fails_the_tool() {
    for (at_end, cause) in [("exit 3", "exit status 3"), ("kill -9 $$", "killed by signal 9")] {
        for (_scene, tool) in each_tool("", at_end) {
            let ended = tool.finish().exits(1).logs("slot 1 did not finish cleanly").logs(cause);
            ended.counts("1 done, but a program did not finish cleanly");
        }
    }
}

#[test]
fn a_bad_end_fails_the_run_although_its_worker_is_left_out() {
    let scene = Scene::new();
    scene.write("program", PROGRAM);
    scene.write("slot", format!("[ $1 = 1 ] && exec sh program 'exit 3'; {SAVE}"));
    // A run that others may join goes on without a worker.
    let mut run =
        scene.start(format!("fanpipe run -b {} -j 2 --persistent -- sh slot {{%}}", free_port()));
    run.write("a\n");
    run.await_output("a\n");
    scene.write("go", "");
    run.await_log("is left out");
    run.feed_and_close(std::io::empty());
    run.finish().exits(1).logs("worker: error: slot 1 did not finish cleanly");
}

#[test]
fn a_run_says_that_it_waits_for_a_stopped_worker() {
    let scene = Scene::new();
    let run = scene.feed(format!("fanpipe run {}", command(&scene, "kill -STOP $PPID")), "a\n");
    run.await_log("waiting for the worker on this machine");
    scene.run(format!("sh -c 'kill -CONT {}'", await_ending(&scene)[1])).exits(0);
    run.finish().exits(0);
}

#[test]
fn a_worker_that_is_lost_while_its_program_ends_fails_the_run() {
    let scene = Scene::new();
    let run = scene.feed(format!("fanpipe run {}", command(&scene, SAVE)), "a\n");
    scene.run(format!("sh -c 'kill -9 {}'", await_ending(&scene)[1])).exits(0);
    run.finish().exits(1).logs("before its programs had ended");
}

#[test]
fn a_second_ctrl_c_kills_the_program_and_says_so() {
    for (scene, tool) in each_tool("", SAVE) {
        let processes = await_ending(&scene);
        tool.signal(Signal::INT);
        tool.await_log("stopping");
        tool.interrupt_again().exits(130).logs("the program is killed");
        eventually("the processes' end", || !processes.iter().any(|pid| is_running(pid)));
    }
}

#[test]
fn a_killed_tool_leaves_no_program_behind() {
    for (scene, tool) in each_tool("", SAVE) {
        let processes = await_ending(&scene);
        tool.signal(Signal::KILL);
        eventually("the processes' end", || !processes.iter().any(|pid| is_running(pid)));
    }
}

#[test]
fn a_program_gets_its_end_when_the_reader_of_the_results_leaves() {
    let head = r#"bash -c 'set -o pipefail; "$0" "$@" | head -1'"#;
    for (at_end, code) in [("sleep 0.3; echo yes > saved", 0), ("echo yes > saved; exit 3", 1)] {
        let (scene, port) = (Scene::in_default_mode(), free_port());
        let _producer = scene.start(format!("producer -b {port} --counter"));
        for tool in ["fanpipe run --counter".into(), format!("consumer -c {port}")] {
            scene.write("saved", "");
            let line = format!("{tool} {}", command(&scene, at_end));
            scene.start_under(head, &line).finish().exits(code);
            assert_eq!(scene.read("saved"), "yes\n", "{tool}");
        }
    }
}

#[test]
fn a_job_far_larger_than_a_pipe_arrives_whole() {
    let (scene, jobs) = (Scene::new(), format!("a\n{}\nb\n", "x".repeat(300_000)));
    let run = scene.feed(format!("fanpipe run -k {}", command(&scene, "")), &*jobs);
    assert!(run.finish().exits(0).output == jobs);
}
