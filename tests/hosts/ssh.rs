//! `fanpipe run` on hosts that a real sshd serves.

use std::fs;
use std::path::Path;

use rustix::process::{Pid, kill_process};

use crate::sshd::Sshd;
use crate::support::{Ended, Signal, Tool, eventually, is_running, numbers, sorted};

/// A command that records its job and its sshd session, and prints the job once `go` exists.
pub const HOLD: &str = r#"set -- "$1" $(cat /proc/$PPID/stat)
echo "$5" >"session-$1"
echo "$1" >>started
until [ -e go ]; do sleep 0.1; done
echo "$1""#;

pub fn start_held(sshd: &Sshd, flags: &str, jobs: u32, slots: usize) -> Tool {
    sshd.install("hold", HOLD);
    let run = sshd.feed(&format!("{flags} -- hold {{}}"), numbers(0..jobs));
    await_starts(sshd, slots);
    run
}

#[track_caller]
pub fn await_starts(sshd: &Sshd, count: usize) {
    eventually("the commands' start", || sshd.scene.read("started").lines().count() >= count);
}

/// The server's process for the connection on which job 0 last started.
pub fn session(sshd: &Sshd) -> Pid {
    let pid = sshd.scene.read("session-0").trim().parse().unwrap();
    assert!(fs::read_to_string(format!("/proc/{pid}/comm")).unwrap().starts_with("sshd"));
    Pid::from_raw(pid).unwrap()
}

#[track_caller]
pub fn assert_left_out(ended: &Ended, host: &str, words: &str) {
    let start = format!("{host} is left out: ");
    let lines: Vec<_> = ended.log.lines().filter(|line| line.contains(&start)).collect();
    assert!(matches!(lines[..], [line] if line.contains(words)), "{}", ended.log);
}

#[test]
fn hosts_that_cannot_be_reached_are_named_and_the_others_do_the_work() {
    let sshd = Sshd::start();
    let run = start_held(&sshd, "--on down,locked,unknown,1/a", 5, 1);
    run.await_logs("is left out", 2);
    run.await_log("down is out of reach");
    sshd.scene.write("go", "");
    let ended = run.finish().exits(0);
    assert_eq!(sorted(&ended.output), numbers(0..5));
    assert_eq!(ended.log.matches("Connection refused").count(), 1, "{}", ended.log);
    assert_left_out(&ended, "locked", "Permission denied (publickey)");
    assert_left_out(&ended, "unknown", "Host key verification failed");
    sshd.await_nothing_left();
}

#[test]
fn lists_and_blocks_reach_a_host() {
    let sshd = Sshd::start();
    let ended = sshd.feed("--on a -k -- printf [%s] ::: 'a\tb' '' ::: c", "").finish().exits(0);
    assert_eq!(ended.output, "[a\tb][c][][c]");
    let input = numbers(0..500_000).replace('\n', "\r\n") + "last";
    let ended = sshd.feed("--on a -k --block 1MiB -- cat", input.clone()).finish().exits(0);
    assert!(ended.output == input);
}

#[test]
fn a_run_with_no_host_left_ends() {
    let sshd = Sshd::start();
    // Its input stays open, so the end of the jobs cannot be what ends it.
    let run = sshd.scene.start(sshd.line("--on locked,unknown -- echo"));
    run.finish().exits(2).logs("no machine is left");
}

#[test]
fn a_host_that_lacks_the_command_or_the_folder_is_left_out() {
    let sshd = Sshd::start();
    let ended = sshd.feed("--on a -- no-such-command", "1\n").finish().exits(2);
    assert_left_out(&ended, "a", "no-such-command");
    let ended = sshd.feed(r"--on a --workdir 'no\nsuch' -- echo", "1\n").finish().exits(2);
    assert_left_out(&ended, "a", r"it has no folder no\nsuch");
    sshd.await_nothing_left();
}

#[test]
fn a_host_whose_login_script_never_ends_is_left_out() {
    let sshd = Sshd::with("/bin/tcsh", "");
    sshd.scene.write("home/.cshrc", "cat >/dev/null\n");
    let run = sshd.feed("--peer-timeout 2s --connect-timeout 1s --on a -- echo", "1\n");
    assert_left_out(&run.finish().exits(2), "a", "its login did not finish within 11s");
    sshd.await_nothing_left();
}

#[test]
fn a_host_is_reached_through_a_jump_host() {
    let sshd = Sshd::start();
    let config = sshd.scene.read("ssh_config");
    sshd.scene.write("ssh_config", config + "Host inner\nProxyJump outer\n");
    assert_eq!(sshd.feed("--on inner -- echo {}", "1\n").finish().exits(0).output, "1\n");
    assert_eq!(sshd.logins(), 2);
    sshd.await_nothing_left();
}

#[test]
fn a_host_with_another_processor_gets_no_copy() {
    let sshd = Sshd::start();
    sshd.install("uname", "echo Linux vax");
    let ended = sshd.feed("--on a -- echo", "1\n").finish().exits(2);
    assert_left_out(&ended, "a", "it is Linux vax");
    assert!(sshd.cached().is_empty());
}

#[test]
fn a_matching_fanpipe_is_used_as_it_is() {
    let sshd = Sshd::start();
    sshd.scene.run(format!("cp {} bin", env!("CARGO_BIN_EXE_fanpipe"))).exits(0);
    assert_eq!(sshd.feed("--on a -- echo {}", "1\n").finish().exits(0).output, "1\n");
    assert!(sshd.cached().is_empty());
}

#[test]
fn two_runs_copy_at_once_to_a_host_with_another_version() {
    let sshd = Sshd::start();
    sshd.install("fanpipe", "echo 'fanpipe 0.0.1 (worker 1)'");
    sshd.install("head", r#"until [ -e go ]; do sleep 0.02; done; exec /usr/bin/head "$@""#);
    let runs = [(); 2].map(|()| sshd.feed("--on a -- echo {}", "1\n"));
    eventually("two copies", || sshd.cached().len() == 2);
    sshd.scene.write("go", "");
    for run in runs {
        assert_eq!(run.finish().exits(0).output, "1\n");
    }
    assert_eq!(sshd.cached().len(), 1);

    sshd.install("head", "exit 1");
    sshd.feed("--on a -- echo {}", "1\n").finish().exits(0);
}

#[test]
fn a_copy_that_is_cut_short_is_removed() {
    let sshd = Sshd::start();
    sshd.install("head", r#"until [ -e go ]; do sleep 0.02; done; exec /usr/bin/head "$@""#);
    let run = sshd.feed("--on a -- echo {}", "1\n");
    eventually("the copy's start", || sshd.cached().len() == 1);
    run.signal(Signal::KILL);
    sshd.scene.write("go", "");
    sshd.await_nothing_left();
    assert!(sshd.cached().is_empty());
}

#[test]
fn text_stays_text_under_a_login_shell_that_prints_banners() {
    for (shell, script) in [("/bin/tcsh", ".cshrc"), ("/bin/bash", ".bashrc")] {
        let sshd = Sshd::with(shell, "Banner /etc/passwd");
        sshd.scene.write(
            &format!("home/{script}"),
            "echo Welcome\necho -n Welcome\necho Welcome >/dev/stderr\n",
        );
        let text = r#"it's "a" $(touch x) `touch x` !! \n * é; "#;
        fs::create_dir(sshd.scene.path(text)).unwrap();
        let (folder, word) = (sshd.scene.path(text), shlex::try_quote(text).unwrap());
        let folder = folder.to_str().unwrap();
        let flags = format!(
            "--on a --workdir {} -- sh -c 'pwd\nprintf \"%s\\n\" \"$@\"' sh {word} {{}}",
            shlex::try_quote(folder).unwrap()
        );
        let ended = sshd.feed(&flags, format!("{text}\n")).finish().exits(0);
        assert_eq!(ended.output, format!("{folder}\n{text}\n{text}\n"));
        assert!(!ended.log.contains("Welcome"), "{}", ended.log);
        assert_eq!(sshd.scene.run("find . -name x").output, "");

        let ended = sshd.feed("--on a -- no-such-command", "1\n").finish().exits(2);
        assert!(!ended.log.contains("Welcome") && !ended.log.contains("sshd"), "{}", ended.log);
    }
}

#[test]
fn settings_for_interactive_logins_do_not_get_in_the_way() {
    let sshd = Sshd::start();
    let config = sshd.scene.read("ssh_config");
    sshd.scene.write("ssh_config", config + "RequestTTY force\nRemoteCommand echo hello\n");
    assert_eq!(sshd.feed("--on a -- echo {}", "1\n").finish().exits(0).output, "1\n");
}

#[test]
fn a_host_name_that_looks_like_an_option_is_refused() {
    let sshd = Sshd::start();
    for hosts in ["-V", "a,2/-V"] {
        let run = sshd.feed(&format!("--on={hosts} -- echo"), "1\n");
        run.finish().exits(2).logs("is not a host");
    }
    assert_eq!(sshd.logins(), 0);
}

#[test]
fn ssh_asks_about_a_host_key_on_the_terminal_and_never_reads_the_jobs() {
    let sshd = Sshd::start();
    let known = sshd.scene.read("known_hosts");
    let ended = sshd.feed("--on unknown -- echo {}", "yes\nyes\n").finish().exits(2);
    assert_left_out(&ended, "unknown", "Host key verification failed");
    assert_eq!(sshd.scene.read("known_hosts"), known);

    let line = sshd.line("--on unknown -- echo {} >out");
    let line = line.replacen("fanpipe", env!("CARGO_BIN_EXE_fanpipe"), 1);
    sshd.scene.write("ask", format!("echo no | {line}"));
    let run = sshd.scene.start_on_terminal("sh ask");
    run.await_output("Are you sure you want to continue connecting");
    run.press("yes\n");
    run.finish().exits(0);
    assert_eq!(sshd.scene.read("out"), "no\n");
}

#[test]
fn results_wait_while_a_question_is_open() {
    let sshd = Sshd::start();
    sshd.scene.write("jobs", "1\n2\n");
    let job = r#"sh -c 'until [ -e go ]; do sleep 0.01; done; echo job $1' _ {}"#;
    let run = sshd.scene.start_on_terminal(&sshd.line(&format!("--on unknown,1/: jobs -- {job}")));
    run.await_output("Are you sure you want to continue connecting");
    sshd.scene.write("go", "");
    let screen = run.finish().exits(0).output;
    let question = screen.lines().find(|line| line.contains("Are you sure")).unwrap();
    assert!(!question.contains("job 1") && screen.contains("job 1"), "{screen}");
    assert!(screen.contains("unknown was not used"), "{screen}");
}

#[test]
fn ssh_asks_for_a_password_on_the_terminal_only() {
    let sshd = Sshd::with("/bin/sh", "PasswordAuthentication yes\nPermitRootLogin yes");
    let password = sshd.set_password();
    let ended = sshd.feed("--on locked -- echo {}", &*password).finish().exits(2);
    assert_left_out(&ended, "locked", "Permission denied");

    sshd.scene.write("jobs", "1\n");
    let run = sshd.scene.start_on_terminal(&sshd.line("--on locked jobs -- echo job {}"));
    run.await_output("password:");
    run.press(&password);
    assert!(run.finish().exits(0).output.contains("job 1"));
}

#[test]
fn ctrl_c_at_a_question_ends_the_run() {
    let sshd = Sshd::start();
    let run =
        sshd.scene.start_on_terminal(&sshd.line("--on unknown,root@unknown key.pub -- echo {}"));
    run.await_output("Are you sure you want to continue connecting");
    run.press("\x03");
    assert_eq!(run.finish().exits(1).output.matches("Are you sure").count(), 1);
    sshd.await_nothing_left();
}

#[test]
fn a_dropped_link_is_dialled_again_while_its_jobs_go_elsewhere() {
    let sshd = Sshd::start();
    let run = start_held(&sshd, "-v --on 2/a,2/b", 1, 1);
    eventually("both logins", || sshd.logins() == 2);
    sshd.scene.write("server/authorized", "");
    kill_process(session(&sshd), Signal::KILL).unwrap();
    await_starts(&sshd, 2);
    run.await_logs("is still out of reach", 2);
    sshd.scene.write("server/authorized", sshd.scene.read("key.pub"));
    run.await_log("is back");
    sshd.scene.write("go", "");
    assert_eq!(run.finish().exits(0).output, "0\n");
    sshd.await_nothing_left();
}

#[test]
fn a_link_that_goes_silent_is_dialled_again() {
    let sshd = Sshd::start();
    let run = start_held(&sshd, "--peer-timeout 2s --on 1/a", 2, 1);
    let silent = session(&sshd);
    kill_process(silent, Signal::STOP).unwrap();
    await_starts(&sshd, 2);
    kill_process(silent, Signal::CONT).unwrap();
    sshd.scene.write("go", "");
    assert_eq!(sorted(&run.finish().exits(0).output), numbers(0..2));
    sshd.await_nothing_left();
}

#[test]
fn a_run_whose_hosts_stay_away_ends() {
    let sshd = Sshd::start();
    let run = start_held(&sshd, "--connect-timeout 300ms --on 1/a", 1, 1);
    sshd.scene.write("server/authorized", "");
    kill_process(session(&sshd), Signal::KILL).unwrap();
    run.finish().exits(1).logs("no host has been in reach");
    sshd.await_nothing_left();
}

/// Starts a run on a terminal, with a command running on each of two hosts.
fn start_on_terminal(sshd: &Sshd) -> Tool {
    sshd.install("hold", HOLD);
    sshd.scene.write("jobs", numbers(0..9));
    let run = sshd.scene.start_on_terminal(&sshd.line("--on 1/a,1/b --joblog log jobs -- hold {}"));
    await_starts(sshd, 2);
    run
}

#[test]
fn the_first_ctrl_c_lets_remote_commands_finish() {
    let sshd = Sshd::start();
    let run = start_on_terminal(&sshd);
    run.press("\x03");
    run.await_output("Ctrl-C");
    sshd.scene.write("go", "");
    run.finish().exits(1);
    sshd.await_nothing_left();
    assert_eq!(sshd.scene.read("started").lines().count(), 2);
    sshd.feed("--on a --joblog log --resume jobs -- hold {}", "").finish().exits(0);
    assert_eq!(sorted(&sshd.scene.read("started")), numbers(0..9));
}

#[test]
fn the_second_ctrl_c_kills_remote_commands() {
    let sshd = Sshd::start();
    let run = start_on_terminal(&sshd);
    run.press("\x03");
    run.await_output("Ctrl-C");
    run.interrupt_again().exits(130);
    sshd.await_nothing_left();
}

#[test]
fn a_killed_run_leaves_nothing_on_any_host() {
    let sshd = Sshd::start();
    let run = start_held(&sshd, "--on 1/a,1/b", 9, 2);
    // The watchdog works in `/`, so it is not among the scene's processes.
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", run.pid())).unwrap();
    let with_socket = |pid| {
        let words = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        Some((pid, words.split('\0').find(|word| word.ends_with("/socket"))?.to_owned()))
    };
    let (watchdog, socket) = children.split_whitespace().find_map(with_socket).unwrap();
    run.signal(Signal::KILL);
    sshd.await_nothing_left();
    eventually("the watchdog's end", || !is_running(watchdog));
    assert!(!Path::new(&socket).parent().unwrap().exists());
}

#[test]
fn a_run_completes_after_a_sigstop_that_outlasts_the_peer_timeout() {
    let sshd = Sshd::start();
    let run = start_held(&sshd, "--peer-timeout 2s --tries 1 --on 1/a,1/b", 4, 2);
    run.signal(Signal::STOP);
    eventually("the workers' end", || !sshd.process_words().contains(&"worker".into()));
    sshd.scene.write("go", "");
    run.signal(Signal::CONT);
    assert_eq!(sorted(&run.finish().exits(0).output), numbers(0..4));
    sshd.await_nothing_left();
}

#[test]
fn fifty_hosts_start_a_few_at_a_time_and_work_begins_with_the_first() {
    // This server refuses every connection that comes while ten others are logging in.
    let sshd = Sshd::with("/bin/sh", "MaxStartups 10");
    let hosts: Vec<_> = (0..50).map(|number| format!("1/host{number}")).collect();
    let run = start_held(&sshd, &format!("--on {}", hosts.join(",")), 50, 1);
    assert!(sshd.logins() < 50);
    await_starts(&sshd, 50);
    sshd.scene.write("go", "");
    assert_eq!(sorted(&run.finish().exits(0).output), numbers(0..50));
    assert_eq!(sshd.logins(), 50);
    sshd.await_nothing_left();
}

/// Starts a run of one job, and waits until its program is saving. That ends once `go` exists.
fn start_saving(sshd: &Sshd, status: u8) -> Tool {
    let program = r#"echo '{"fanpipe":1}'
        sed -u 's/"job"/"output"/'
        until [ -e go ]; do sleep 0.05; done
        echo yes >saved
        exit "$1""#;
    sshd.install("save", program);
    let run = sshd.feed(&format!("--on 1/a --persistent -- save {status}"), "1\n");
    run.await_log("waiting for the program to exit");
    run
}

#[test]
fn a_remote_program_is_waited_for_and_its_bad_end_fails_the_run() {
    for (status, code, log) in [(0, 0, "1 done"), (3, 1, "a: error: slot 1 did not finish")] {
        let sshd = Sshd::start();
        let run = start_saving(&sshd, status);
        run.signal(Signal::INT);
        run.await_log("stopping");
        sshd.scene.write("go", "");
        assert_eq!(run.finish().exits(code).logs(log).output, "1\n");
        assert_eq!(sshd.scene.read("saved"), "yes\n");
        sshd.await_nothing_left();
    }
}

#[test]
fn a_remote_program_that_is_ending_goes_with_a_second_ctrl_c_or_a_killed_run() {
    let sshd = Sshd::start();
    let run = start_saving(&sshd, 0);
    run.signal(Signal::INT);
    run.await_log("stopping");
    run.interrupt_again().exits(130);
    sshd.await_nothing_left();
    start_saving(&sshd, 0).signal(Signal::KILL);
    sshd.await_nothing_left();
}

#[test]
fn a_host_comes_back_after_cleaners_have_removed_the_folders_at_both_ends() {
    let sshd = Sshd::start();
    let run = start_held(&sshd, "-v --on 1/a", 1, 1);
    let log = run.log();
    let start = log.find("/tmp/fanpipe-run-").unwrap();
    fs::remove_dir_all(log[start..].split("/socket").next().unwrap()).unwrap();
    sshd.scene.run("sh -c 'rm -r server/tmp/fanpipe-run-*'").exits(0);
    kill_process(session(&sshd), Signal::KILL).unwrap();
    await_starts(&sshd, 2);
    sshd.scene.write("go", "");
    assert_eq!(run.finish().exits(0).output, "0\n");
    sshd.await_nothing_left();
}
