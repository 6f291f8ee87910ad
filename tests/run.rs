//! `fanpipe run` on this machine, without ssh.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use crate::support::*;

/// A command that notes its own and its worker's process id, and then waits for the file `go`.
const WAIT: &str = "sh -c 'echo $$ $PPID >> started; until [ -e go ]; do sleep 0.02; done; \
    echo $0 | tee -a finished' {}";

fn run(scene: &Scene, flags: &str, input: &str) -> Ended {
    scene.feed(format!("fanpipe run {flags}"), input).finish()
}

/// Waits for that many `WAIT` commands, and returns the ids of each and of its worker, in turn.
fn await_commands(scene: &Scene, count: usize) -> Vec<String> {
    eventually("the commands' start", || scene.read("started").matches('\n').count() >= count);
    scene.read("started").split_whitespace().map(String::from).collect()
}

fn socket_folder(worker: &str) -> PathBuf {
    let words = std::fs::read_to_string(format!("/proc/{worker}/cmdline")).unwrap();
    let socket = words.split('\0').skip_while(|&word| word != "--socket").nth(1).unwrap();
    PathBuf::from(socket).parent().unwrap().into()
}

#[test]
fn each_output_is_printed_whole_and_once() {
    let command = "sh -c 'echo $0; echo $0 >&2; sleep 0.01; echo $0; echo $0 >&2' {}";
    let ended = run(&Scene::new(), &format!("-q -j 4 -- {command}"), &numbers(0..20)).exits(0);
    for text in [ended.output, ended.log] {
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        assert!(lines.chunks(2).all(|pair| pair[0] == pair[1]), "{text}");
        assert_eq!(sorted(&lines.into_iter().step_by(2).collect::<String>()), numbers(0..20));
    }
}

#[test]
fn each_failure_is_named_once() {
    let ended = run(&Scene::new(), "-- test {} = good", "good\nrotten\ngood\n").exits(1);
    assert_eq!(ended.log.matches("rotten").count(), 1, "{}", ended.log);
    ended.counts("2 done, 1 failed");
}

#[test]
fn borrowed_flags_reach_their_tools() {
    let scene = Scene::new();
    for (flags, input, output) in [
        ("-k -j 2 -- sh -c 'sleep $0; echo $0' {}", "0.2\n0\n", "0.2\n0\n"),
        ("-k --tag -- echo x{}", "a\nb\n", "a\txa\nb\txb\n"),
        ("-k -j 1 --batch 3 -- echo {}", "a\nb\nc\n", "a b c\n"),
        ("-k --format csv -- echo {2} {1}", "a,\"b,c\"\r\n", "b,c a\n"),
        ("-k --format CSV --header -- echo {y} {x}", "x,y\n1,2\n", "2 1\n"),
        ("-k --format csv --header --stdin -- cat", "x\n1\n", "{\"x\":\"1\"}\n"),
        ("-k -0 -- printf [%s] {}", "a\nb\0c\0", "[a\nb][c]"),
        ("-k --delimiter , -- echo {}", "a,b", "a\nb\n"),
        ("-k --stdin -- sed s/a/{}/", "a\n", "{}\n"),
        ("-k --counter -n 2 --message=-x{n} -- echo {}", "", "-x0\n-x1\n"),
        ("-j 1 -- echo {#} {%} {/.} -- -j", "a/b.c\n", "1 1 b -- -j\n"),
    ] {
        assert_eq!(run(&scene, flags, input).exits(0).output, output, "{flags}");
    }
}

#[test]
fn a_persistent_program_serves_every_job_and_its_silence_is_explained() {
    let scene = Scene::new();
    let program = r#"until [ -e go ]; do sleep 0.02; done
        echo '{"fanpipe":1}'
        exec sed -u 's/"job"/"output"/'"#;
    scene.write("program", program);
    let tool = scene.feed("fanpipe run -k -j 1 --persistent -- sh program", "a\nb\n");
    tool.await_log("it may not have flushed its stdout");
    scene.write("go", "");
    assert_eq!(tool.finish().exits(0).output, "a\nb\n");
}

#[test]
fn limits_on_time_tries_and_failures_hold() {
    let scene = Scene::new();
    run(&scene, "--timeout 50ms -- sleep {}", "50\n").exits(1).logs("timed out");
    run(&scene, "--tries 3 --failed bad -- sh -c 'echo $0 >> tries; false' {}", "a\n").exits(1);
    assert_eq!([scene.read("tries"), scene.read("bad")], ["a\na\na\n", "a\n"]);
    let flags = "-j 1 --max-fails 2 -- sh -c 'echo $0; sleep 0.02; false' {}";
    let ended = run(&scene, flags, &numbers(0..100)).exits(1);
    assert!((2..10).contains(&ended.output.lines().count()), "{}", ended.output);
}

#[test]
fn slots_default_to_the_number_of_cores() {
    let cores = std::thread::available_parallelism().unwrap().get();
    for (flags, slots) in [("", cores), ("-j 5", 5), ("-j 5 --on 3/:", 3)] {
        let scene = Scene::new();
        let tool = scene.feed(format!("fanpipe run {flags} -- {WAIT}"), "a\n".repeat(slots + 2));
        await_commands(&scene, slots);
        tool.signal(Signal::INT);
        tool.await_log("stopping");
        assert_eq!(scene.read("started").lines().count(), slots);
    }
}

#[test]
fn a_dry_run_prints_what_a_shell_would_run() {
    let (scene, jobs) = (Scene::new(), "a b\0it's\0$(touch x)\0two\nlines\0*\0~\0");
    let script = run(&scene, "--dry-run -0 -- printf '%s\\0' {}", jobs).exits(0).output;
    assert!(script.starts_with("printf '%s\\0' 'a b'\n"), "{script}");
    assert_eq!(scene.feed("sh", script).finish().exits(0).output, jobs);
    let batches = run(&scene, "--dry-run --batch 2 -- rm {}", "a\nb\nc\n").exits(0).output;
    assert_eq!(batches, "rm a b\nrm c\n");
}

#[test]
fn a_dry_run_heeds_the_job_log_and_writes_no_file() {
    let (scene, flags) = (Scene::new(), "--joblog log --resume -- touch {}");
    let dry_run = || run(&scene, &format!("--dry-run --failed bad {flags}"), "a\nb\n").exits(0);
    assert_eq!(dry_run().output, "touch a\ntouch b\n");
    assert!(["log", "bad", "a"].iter().all(|name| !scene.path(name).exists()));
    run(&scene, flags, "a\n").exits(0);
    let log = scene.read("log");
    assert_eq!(dry_run().output, "touch b\n");
    assert_eq!(scene.read("log"), log);
}

#[test]
fn what_cannot_work_is_refused_before_any_job() {
    let scene = Scene::new();
    scene.write("empty", "# nobody\n");
    scene.write("option", ":\r\n-oProxyCommand=x\r\n");
    scene.write("words", "a b\n");
    for (flags, cause) in [
        ("-- no-such-program {}", "no-such-program"),
        ("--format csv --header -- touch ran {z}", "does not fit the table"),
        ("--dry-run --format csv --header -- touch ran {z}", "does not fit the table"),
        ("missing -- touch ran", "cannot read missing"),
        ("--hosts missing -- touch ran", "cannot use --hosts missing"),
        ("--hosts empty -- touch ran", "names no host"),
        ("--hosts option -- touch ran", "line 2"),
        ("--hosts words -- touch ran", "is not a host"),
        ("--on 0/: -- touch ran", "bad slots"),
    ] {
        run(&scene, flags, "x,y\n1,2\n").exits(2).logs(cause);
        assert!(!scene.path("ran").exists(), "{flags}");
    }
}

#[test]
fn a_hosts_file_is_read_as_people_save_it() {
    let scene = Scene::new();
    let utf16 = "\u{feff}1/:\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for text in ["\u{feff}1/:\r\n\r\n".as_bytes(), b"# here\n 1/: # one", b"# here\r1/:\r", &utf16]
    {
        scene.write("hosts", text);
        assert_eq!(run(&scene, "--hosts hosts -- echo {%}", "a\nb\n").exits(0).output, "1\n1\n");
    }
}

#[test]
fn usage_errors_speak_of_this_command() {
    for (flags, text) in [
        ("gzip {}", "put -- before the command"),
        ("gzip -9 {}", "put -- before the command"),
        ("grep -n x {}", "put -- before the command"),
        ("--resume -- true", "Usage: fanpipe run"),
        ("--persistent --columns -- cat", "Usage: fanpipe run"),
        ("-0 --format csv -- true", "Usage: fanpipe run"),
        ("--message a file -- true", "Usage: fanpipe run"),
        ("--header -- true", "--format csv"),
        ("-j 0 -- true", "--jobs"),
    ] {
        let log = run(&Scene::new(), flags, "").exits(2).logs(text).log;
        assert!(!log.contains("fanpipe-") && !log.contains("--mode"), "{log}");
    }
}

#[test]
fn completions_and_man_pages_cover_it() {
    let scene = Scene::new();
    for shell in ["bash", "zsh", "fish"] {
        assert!(scene.run(format!("fanpipe completions {shell}")).output.contains("dry-run"));
    }
    scene.run("fanpipe man pages").exits(0);
    assert!(scene.read("pages/fanpipe-run.1").contains("joblog"));
    assert!(!scene.path("pages/fanpipe-worker.1").exists());
}

#[test]
fn a_job_that_kills_its_worker_fails_alone() {
    let flags = "-k -j 1 -- sh -c '[ $0 = fatal ] && kill -9 $PPID || echo $0' {}";
    let ended = run(&Scene::new(), flags, "a\nfatal\nb\n").exits(1).counts("2 done, 1 failed");
    assert_eq!(ended.output, "a\nb\n");
}

#[test]
fn after_one_ctrl_c_the_run_resumes_without_repeating_a_job() {
    let (scene, flags) = (Scene::new(), format!("-j 2 --joblog log --resume -- {WAIT}"));
    let tool = scene.feed(format!("fanpipe run {flags}"), numbers(0..9));
    await_commands(&scene, 2);
    tool.signal(Signal::INT);
    tool.await_log("stopping: running commands finish first");
    scene.write("go", "");
    let first = tool.finish().exits(1).counts("2 done, 7 left").output;
    assert_eq!(scene.read("log").lines().count(), first.lines().count());
    let second = run(&scene, &flags, &numbers(0..9)).exits(0).output;
    assert_eq!(sorted(&(first + &second)), numbers(0..9));
    assert_eq!(sorted(&scene.read("finished")), numbers(0..9));
}

#[test]
fn nothing_is_left_however_the_run_ends() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::KILL] {
        let scene = Scene::new();
        let tool = scene.feed(format!("fanpipe run -j 2 -- {WAIT}"), numbers(0..9));
        let processes = await_commands(&scene, 2);
        let folder = socket_folder(&processes[1]);
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        tool.signal(signal);
        if [Signal::INT, Signal::TERM].contains(&signal) {
            tool.await_log("stopping");
            tool.interrupt_again().exits(130);
        } else if signal == Signal::HUP {
            scene.write("go", "");
            tool.finish();
        }
        eventually("the processes' end", || !processes.iter().any(|pid| is_running(pid)));
        eventually("the sockets' removal", || {
            !folder.exists() && scene.path("run").read_dir().unwrap().next().is_none()
        });
    }
}

#[test]
fn a_run_completes_after_a_long_ctrl_z() {
    let scene = Scene::new();
    scene.write("jobs", numbers(0..4));
    let line = format!("fanpipe run -k -j 2 --peer-timeout 1s jobs -- {WAIT}");
    let tool = Tool::start(scene.command(&line).process_group(0));
    let processes = await_commands(&scene, 2);
    tool.signal(Signal::TSTP);
    for pid in processes.into_iter().chain([tool.pid().to_string()]) {
        // A shell that waits in `vfork` for a stopped child shows as D.
        eventually("the stop", || {
            let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
            stat.contains(") T ") || stat.contains("(sh) D ")
        });
    }
    std::thread::sleep(std::time::Duration::from_millis(2500));
    tool.signal(Signal::CONT);
    scene.write("go", "");
    let ended = tool.finish().exits(0);
    assert_eq!(ended.output, numbers(0..4));
    assert_eq!(scene.read("started").lines().count(), 4, "{}", ended.log);
}

#[test]
fn workers_that_are_started_by_hand_may_join() {
    for secret in ["", "--password-file password"] {
        let (scene, port) = (Scene::in_mode("reliable"), free_port());
        scene.write("password", "a long enough password\n");
        let tool = scene.feed(format!("fanpipe run -j 1 -b {port} {secret} -- {WAIT}"), "a\nb\n");
        await_commands(&scene, 1);
        let guest =
            scene.start(format!("consumer -c {port} {secret} --until-done -- echo guest {{}}"));
        tool.await_output("guest b\n");
        scene.write("go", "");
        assert_eq!(tool.finish().exits(0).output, "guest b\na\n");
        guest.finish().exits(0);
    }
}

#[test]
fn a_password_in_the_environment_reaches_the_commands_and_locks_no_worker_out() {
    let scene = Scene::new();
    scene.write("password", "a long enough password\n");
    let line = "fanpipe run --message FANPIPE_PASSWORD_FILE -- printenv {}";
    let tool = scene.start_under("env FANPIPE_PASSWORD_FILE=password", line);
    assert_eq!(tool.finish().exits(0).output, "password\n");
}

#[test]
fn a_closed_pipe_and_empty_input_end_quietly() {
    let scene = Scene::new();
    let head = r#"bash -c 'set -o pipefail; "$0" "$@" | head -1'"#;
    let ended = scene.start_under(head, "fanpipe run -k --counter -- echo {}").finish().exits(0);
    assert_eq!(ended.output, "0\n");
    let empty = run(&scene, "-- echo {}", "").exits(0);
    assert_eq!(empty.output, "");
    for log in [ended.log, empty.log] {
        assert!(log.lines().count() <= 1 && !log.contains("warning"), "{log}");
    }
}

#[test]
fn top_shows_the_run_and_its_worker() {
    let scene = Scene::new();
    let _tool = scene.feed(format!("fanpipe run -- {WAIT}"), "a\n");
    await_commands(&scene, 1);
    eventually("both parts", || {
        let snapshot = scene.run("fanpipe top --once --json").output;
        snapshot.contains(r#""name":"run""#) && snapshot.contains(r#""kind":"consumer""#)
    });
}

/// The rows that a terminal shows after `output`. The progress line only returns and erases.
fn rows(output: &str) -> Vec<&str> {
    let rows = output.split("\r\n").map(|row| row.rsplit("\r\x1b[2K").next().unwrap());
    rows.collect()
}

#[test]
fn results_never_tear_the_progress_line() {
    for (print, expected) in [
        ("echo $0", &["a", "b", "c"][..]),
        ("echo $0 >&2", &["a", "b", "c"]),
        ("printf $0", &["abc"]),
        ("printf $0 >&2", &["abc"]),
    ] {
        let scene = Scene::new();
        scene.write("jobs", "a\nb\nc\n");
        let command =
            format!("sh -c 'until [ -e go ]; do sleep 0.02; done; sleep 0.3; {print}' {{}}");
        let tool = scene.start_on_terminal(&format!("fanpipe run -j 1 jobs -- {command}"));
        tool.await_output("0%");
        scene.write("go", "");
        let screen = tool.finish().exits(0).output;
        assert_eq!(rows(&screen), [expected, &["run: 3 done", ""]].concat(), "{screen:?}");
    }
}
