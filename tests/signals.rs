//! Signals that reach a whole pipeline, terminals that close, and what commands inherit.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;

use fanpipe_os::platform::SEES_DESCENDANTS;
use rustix::process::{Pid, kill_process_group};
use rustix::pty::{self, OpenptFlags};

use crate::support::*;

/// Job 0 ends at once. The others wait for a file of their own, and job 2 prints nothing.
const JOB: &str = r#"echo "$1" >>started
[ "$1" = 0 ] || until [ -e "go$1" ]; do sleep 0.01; done
echo "$1" >>finished
[ "$1" = 2 ] || echo "$1""#;

/// The same as a persistent program.
const PROGRAM: &str = r#"echo '{"fanpipe":1}'
while read -r line; do
    id=$(echo "$line" | grep -oE '[0-9]{10}')
    job=$(echo "$line" | grep -oE '"[0-9]"' | tr -d '"')
    output=$(sh job "$job")
    echo "{\"id\":$id${output:+,\"output\":$output}}"
done"#;

fn scene_with_job() -> Scene {
    let scene = Scene::in_default_mode();
    scene.write("job", JOB);
    scene.write("program", PROGRAM);
    scene
}

#[track_caller]
fn await_lines(scene: &Scene, file: &str, count: usize) {
    eventually(file, || scene.read(file).lines().count() >= count);
}

fn signal_group(tool: &Tool, signal: Signal) {
    let _ = kill_process_group(Pid::from_raw(tool.pid() as i32).unwrap(), signal);
}

/// Starts `tool | cat` as a shell would, and returns both.
fn start_with_reader(scene: &Scene, line: &str) -> (Tool, Tool) {
    let (reader, writer) = std::io::pipe().unwrap();
    let tool = Tool::start(scene.command(line).stdout(writer).process_group(0));
    // A test run that was started with `&` ignores SIGINT, and `cat` would inherit that.
    let cat = Tool::start(
        scene
            .command("env --default-signal=INT cat")
            .stdin(reader)
            .process_group(tool.pid() as i32),
    );
    (tool, cat)
}

/// Job 1 ends first, so that its output finds no reader while job 2 still runs.
fn finish_jobs_1_and_2(scene: &Scene) {
    scene.write("go1", "");
    eventually("the end of job 1", || scene.read("finished").contains('1'));
    scene.write("go2", "");
}

#[test]
fn ctrl_c_with_a_reader_lets_jobs_finish_and_logs_none_whose_output_is_lost() {
    for is_run in [true, false] {
        let (scene, port) = (scene_with_job(), free_port());
        scene.write("jobs", numbers(0..3));
        let line = match is_run {
            true => "fanpipe run -j 2 --joblog log --resume jobs -- sh job {}".into(),
            false => format!("producer -b {port} --results --linger 1m --joblog log --resume jobs"),
        };
        let _worker =
            (!is_run).then(|| scene.start(format!("consumer -c {port} -j 2 -- sh job {{}}")));
        let (tool, cat) = start_with_reader(&scene, &line);
        cat.await_output("0\n");
        await_lines(&scene, "started", 3);
        signal_group(&tool, Signal::INT);
        cat.finish();
        finish_jobs_1_and_2(&scene);
        tool.finish().exits(1).counts("2 done, 1 left");
        assert_eq!(scene.read("finished"), numbers(0..3));
        assert_eq!(scene.run(&line).exits(0).output, "1\n");
    }
}

#[test]
fn no_job_of_a_batch_whose_output_is_lost_is_logged() {
    let scene = scene_with_job();
    scene.write("jobs", "1\n3\n4\n");
    let line = "fanpipe run -j 1 --batch 3 --joblog log --resume jobs -- sh job {}";
    let (tool, cat) = start_with_reader(&scene, line);
    await_lines(&scene, "started", 1);
    signal_group(&tool, Signal::INT);
    cat.finish();
    scene.write("go1", "");
    tool.finish().exits(1).counts("0 done, 3 left");
    scene.run(line).exits(0).counts("3 done");
}

#[test]
fn ctrl_c_on_a_worker_with_a_reader_hands_back_the_jobs_whose_output_is_lost() {
    for command in ["-- sh job {}", "--persistent -- sh program"] {
        let (scene, port) = (scene_with_job(), free_port());
        let (worker, cat) =
            start_with_reader(&scene, &format!("consumer -b {port} -j 2 {command}"));
        let producer = scene.feed(format!("producer -c {port}"), numbers(1..3));
        await_lines(&scene, "started", 2);
        signal_group(&worker, Signal::INT);
        cat.finish();
        worker.await_log("stopping");
        finish_jobs_1_and_2(&scene);
        worker.finish().exits(0).counts("1 done");
        assert_eq!(scene.read("finished"), numbers(1..3));
        let _next = scene.start(format!("consumer -b {port} -- sh job {{}}"));
        producer.finish().exits(0).counts("2 done");
        assert_eq!(scene.read("finished"), "1\n2\n1\n");
    }
}

#[test]
fn a_reader_that_goes_just_before_the_signal_has_not_left_by_itself() {
    let (scene, port) = (Scene::in_default_mode(), free_port());
    let _consumer = scene.start(format!("consumer -b {port}"));
    for line in [
        "fanpipe run --dry-run --counter -- echo {}".into(),
        format!("producer -c {port} --counter --echo"),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        let tool = Tool::start(scene.command(&line).stdout(writer));
        BufReader::new(reader).lines().next().unwrap().unwrap();
        tool.interrupt().exits(130);
    }
}

#[test]
fn a_run_whose_reader_leaves_by_itself_exits_0() {
    let scene = Scene::in_default_mode();
    let (reader, writer) = std::io::pipe().unwrap();
    let tool = Tool::start(scene.command("fanpipe run --counter -- echo {}").stdout(writer));
    BufReader::new(reader).lines().next().unwrap().unwrap();
    tool.finish().exits(0);
}

#[test]
fn a_job_finishes_when_the_terminal_closes_however_many_hang_ups_follow() {
    for slots in [1, 2] {
        let (scene, port) = (scene_with_job(), free_port());
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let screen = pty::openpt(flags).unwrap();
        pty::unlockpt(&screen).unwrap();
        let terminal = pty::ioctl_tiocgptpeer(&screen, flags).unwrap();
        let line = format!("consumer -b {port} -j {slots} -- sh job {{}}");
        let worker = Tool::start(scene.command(&line).stdout(terminal));
        let producer = scene.feed(format!("producer -c {port}"), "2\n");
        await_lines(&scene, "started", 1);
        drop(screen);
        worker.await_log("stopping");
        for _ in 0..3 {
            // Signals that are closer together count as one anyway.
            std::thread::sleep(std::time::Duration::from_millis(60));
            worker.signal(Signal::HUP);
        }
        scene.write("go2", "");
        worker.finish().exits(0).counts("1 done");
        producer.finish().exits(0);
    }
}

#[test]
fn ctrl_z_while_children_start_hangs_nothing() {
    let (scene, port) = (Scene::in_default_mode(), free_port());
    let _producer = scene.start(format!("producer -b {port} --counter"));
    let worker = format!("consumer -c {port} -j 2 -n 300 -- true {{}}");
    let run = "fanpipe run --message 1 -- true {}";
    // A worker starts nothing for a while after Ctrl-Z, so it gets a stop that it does not handle.
    let tries = [(run, Signal::TSTP); 10].into_iter().chain([(&*worker, Signal::TTOU); 2]);
    for (line, stop) in tries {
        let mut tool = Tool::start(scene.command(line).process_group(0));
        // The moment is short, so it takes many tries to hit it.
        for _ in 0..if line == run { 100 } else { 1000 } {
            for signal in [stop, Signal::CONT] {
                signal_group(&tool, signal);
                std::thread::sleep(std::time::Duration::from_micros(100));
            }
        }
        eventually("the tool's exit", || {
            // A shell would have waited for the stop before its SIGCONT.
            signal_group(&tool, Signal::CONT);
            !tool.is_running()
        });
        tool.finish().exits(0);
    }
}

const WANTED: &str = "it wanted the terminal";

#[test]
fn a_job_that_wants_the_terminal_fails_and_the_others_run() {
    let scene = Scene::in_default_mode();
    scene.write("read", "echo $$ >>pids; read -r answer </dev/tty");
    scene.write("grandchild", "sh read; true");
    scene.write("settings", "stty -echo </dev/tty; true");
    scene.write("stubborn", "trap '' TERM; sh read; true");
    scene.write("fine", "true");
    // Only Linux can look beyond the command's own process.
    let wrapped = if SEES_DESCENDANTS { "timeout 1h sh read; true" } else { "sh read" };
    scene.write("wrapped", wrapped);
    scene.write("jobs", "read\ngrandchild\nsettings\nstubborn\nwrapped\nfine\n");
    let screen = scene.start_on_terminal("fanpipe run -j 3 jobs -- sh {}").finish().exits(1).output;
    assert_eq!(screen.matches(WANTED).count(), 5, "{screen}");
    assert!(screen.contains("1 done, 5 failed"), "{screen}");
    eventually("the commands' end", || !scene.read("pids").lines().any(is_running));
}

#[test]
fn a_worker_fails_a_job_that_writes_to_a_terminal_with_tostop() {
    let (scene, port) = (Scene::in_default_mode(), free_port());
    let consumer = env!("CARGO_BIN_EXE_fanpipe-consumer");
    scene.write("start", format!("stty tostop; exec '{consumer}' -b {port} -- echo {{}}"));
    let _worker = scene.start_on_terminal("sh start");
    scene.run(format!("producer -c {port} --message a")).exits(1).logs(WANTED);
}

#[test]
fn a_persistent_program_that_wants_the_terminal_is_named() {
    let scene = Scene::in_default_mode();
    scene.write("loading", "read -r answer </dev/tty");
    scene.write("working", r#"echo '{"fanpipe":1}'; read -r job; read -r answer </dev/tty"#);
    for (program, code) in [("loading", 2), ("working", 1)] {
        let line = format!("fanpipe run -j 1 --message a --persistent -- sh {program}");
        let screen = scene.start_on_terminal(&line).finish().exits(code).output;
        assert!(screen.contains(WANTED) && !screen.contains("JSON"), "{screen}");
    }
}

#[test]
fn commands_get_what_the_shell_would_give_them() {
    let probe = "grep -ahE ^Sig(Ign|Blk)|^Max /proc/self/status /proc/self/limits";
    let probe = shlex::try_join(probe.split(' ')).unwrap();
    // Signal 33 is glibc's own. It arrives ignored from this test's `posix_spawn`, and no program
    // with threads keeps it so.
    let shown = |ended: Ended| ended.exits(0).output.replace("Ign:\t00000001", "Ign:\t00000000");
    for signals in ["", "--ignore-signal=INT,TERM,HUP,PIPE,TSTP,USR1 --block-signal=USR2"] {
        let (scene, port) = (Scene::in_default_mode(), free_port());
        let shell = format!("prlimit --nofile=100: env {signals} KEPT=1");
        let environment = "sh -c 'env | grep -v ^FANPIPE_ | sort'";
        for command in [&probe, environment] {
            let expected = shown(scene.run(format!("{shell} {command}")));
            let run = format!("fanpipe run -j 50 --message a -- {command}");
            assert_eq!(shown(scene.start_under(&shell, &run).finish()), expected);
            let consumer = format!("consumer -b {port} -n 1 -j 50 -- {command}");
            let consumer = scene.start_under(&shell, &consumer);
            scene.run(format!("producer -c {port} --message a")).exits(0);
            assert_eq!(shown(consumer.finish()), expected);
        }
    }
}
