//! `fanpipe run` with the ssh settings that people have, with hosts that come late, and under Ctrl-Z.

use std::fs;
use std::net::TcpListener;
use std::time::Duration;

use rustix::process::kill_process;
use serde_json::{Value, json};

use crate::ssh::{HOLD, assert_left_out, await_starts, session, start_held};
use crate::sshd::Sshd;
use crate::support::{Signal, Tool, eventually, numbers, sorted};

const SHARING: &str = "ControlMaster auto\nControlPath master";

const PASSWORDS: &str = "PasswordAuthentication yes\nPermitRootLogin yes";

const QUESTION: &str = "Are you sure you want to continue connecting";

/// A login of the user's own, which echoes its input.
fn log_in(sshd: &Sshd) -> Tool {
    let login = sshd.scene.start("ssh -F ssh_config a 'echo in; exec cat'");
    login.await_output("in");
    login
}

/// Whether the process whose id is in `file` is stopped.
fn is_stopped(sshd: &Sshd, file: &str) -> bool {
    let stat = fs::read_to_string(format!("/proc/{}/stat", sshd.scene.read(file).trim()));
    // A shell that waits in `vfork` for a stopped child shows as D.
    stat.is_ok_and(|stat| stat.contains(") T ") || stat.contains(") D "))
}

/// Starts a run from a shell with job control. After Ctrl-Z the shell reads a line, and runs it.
fn start_in_shell(sshd: &Sshd, flags: &str) -> Tool {
    let line = sshd.line(flags).replacen("fanpipe", env!("CARGO_BIN_EXE_fanpipe"), 1);
    sshd.scene.write("pause", format!("{line}\necho paused\nread -r next\neval \"$next\"\n"));
    sshd.scene.start_on_terminal("bash -m pause")
}

#[test]
fn the_first_ctrl_c_spares_commands_that_run_through_a_master() {
    let sshd = Sshd::start();
    sshd.configure(&format!("Host a\n{SHARING}\nHost inner unknown\nProxyJump a"));
    let _master = log_in(&sshd);
    sshd.install("hold", HOLD);
    sshd.scene.write("jobs", numbers(0..9));
    let run =
        sshd.scene.start_on_terminal(&sshd.line("--on 1/a,1/inner,1/unknown jobs -- hold {}"));
    run.await_output(QUESTION);
    run.press("yes\n");
    await_starts(&sshd, 3);
    run.press("\x03");
    run.await_output("Ctrl-C");
    sshd.scene.write("go", "");
    let screen = run.finish().exits(1).output;
    assert!(screen.contains("3 done"), "{screen}");
    assert_eq!(sshd.logins(), 3);
}

#[test]
fn a_run_never_becomes_a_master() {
    for persist in ["no", "60"] {
        let sshd = Sshd::start();
        sshd.configure(&format!("{SHARING}\nControlPersist {persist}"));
        let run = start_held(&sshd, "--on 1/a", 1, 1);
        assert!(!sshd.scene.path("master").exists());
        sshd.scene.write("go", "");
        run.finish().exits(0);
        sshd.await_nothing_left();
    }
}

#[test]
fn a_run_shares_a_master_and_leaves_it_alive() {
    let sshd = Sshd::start();
    sshd.configure(SHARING);
    let mut master = log_in(&sshd);
    assert_eq!(sshd.feed("--on a -- echo {}", "1\n").finish().exits(0).output, "1\n");
    assert_eq!(sshd.logins(), 1);
    master.write("still here\n");
    master.await_output("still here");
}

#[test]
fn a_silent_link_is_dialled_again_whatever_ssh_would_put_up_with() {
    for has_master in [false, true] {
        let sshd = Sshd::start();
        sshd.configure(&format!("{SHARING}\nServerAliveInterval 30\nServerAliveCountMax 120"));
        let _master = has_master.then(|| log_in(&sshd));
        let run = start_held(&sshd, "--peer-timeout 2s --on 1/a", 1, 1);
        let silent = session(&sshd);
        kill_process(silent, Signal::STOP).unwrap();
        await_starts(&sshd, 2);
        kill_process(silent, Signal::CONT).unwrap();
        sshd.scene.write("go", "");
        assert_eq!(run.finish().exits(0).output, "0\n");
    }
}

#[test]
fn a_master_that_is_stopped_is_passed_over() {
    let sshd = Sshd::start();
    sshd.configure(SHARING);
    let master = log_in(&sshd);
    let early = start_held(&sshd, "--peer-timeout 2s --on 1/a", 1, 1);
    master.signal(Signal::STOP);
    let late = sshd.feed("--connect-timeout 1s --on a -- echo {}", "1\n");
    await_starts(&sshd, 2);
    sshd.scene.write("go", "");
    assert_eq!(early.finish().exits(0).output, "0\n");
    assert_eq!(late.finish().exits(0).output, "1\n");
}

#[test]
fn a_question_about_a_jump_host_is_asked_once_and_has_no_time_limit() {
    let sshd = Sshd::start();
    sshd.configure("LogLevel QUIET\nHost a b c\nProxyJump unknown");
    sshd.install("hold", HOLD);
    sshd.scene.write("jobs", numbers(0..3));
    let line = sshd.line("--connect-timeout 1s --on 1/a,1/b,1/c jobs -- hold {}");
    let run = sshd.scene.start_on_terminal(&line);
    run.await_output(QUESTION);
    // A login that asks nothing would get 11 s.
    std::thread::sleep(Duration::from_secs(12));
    run.press("yes\n");
    await_starts(&sshd, 3);
    sshd.scene.write("go", "");
    assert_eq!(run.finish().exits(0).output.matches(QUESTION).count(), 1);
    sshd.await_nothing_left();
}

#[test]
fn a_jump_host_gets_no_password_but_the_one_that_is_typed() {
    let sshd = Sshd::with("/bin/sh", PASSWORDS);
    let password = sshd.set_password();
    sshd.configure("Host a\nProxyJump locked");
    let ended = sshd.feed("--on a -- echo {}", "1\n").finish().exits(2);
    assert_left_out(&ended, "a", "ssh needs a terminal to ask: root@server's password:");

    sshd.scene.write("jobs", "1\n");
    let run = sshd.scene.start_on_terminal(&sshd.line("--on a jobs -- echo job {}"));
    run.await_output("password:");
    run.press(&password);
    assert!(run.finish().exits(0).output.contains("job 1"));
    assert!(!sshd.log().contains("Failed"), "{}", sshd.log());
}

#[test]
fn a_question_about_a_jump_host_ends_with_the_run() {
    let sshd = Sshd::start();
    sshd.configure("Host a\nProxyJump unknown");
    sshd.install("hold", HOLD);
    let job = "--on a,1/: -- bin/hold ::: 0";
    let line = sshd.line(job).replacen("fanpipe", env!("CARGO_BIN_EXE_fanpipe"), 1);
    // The shell stays, as the end of the terminal would end the question too.
    sshd.scene.write("ask", format!("{line}\necho ended\nexec sleep 600"));
    let shell = sshd.scene.start_on_terminal("sh ask");
    shell.await_output(QUESTION);
    sshd.scene.write("go", "");
    shell.await_output("ended");
    eventually("the question's end", || !sshd.process_words().contains(&"-W".into()));
}

#[test]
fn ctrl_c_at_a_jump_hosts_password_sends_none() {
    let sshd = Sshd::with("/bin/sh", PASSWORDS);
    sshd.configure("Host a\nProxyJump locked");
    let run = sshd.scene.start_on_terminal(&sshd.line("--on a -- echo ::: 1"));
    run.await_output("password:");
    run.press("\x03");
    assert_eq!(run.finish().exits(1).output.matches("password:").count(), 1);
    sshd.await_nothing_left();
    assert!(!sshd.log().contains("Failed"), "{}", sshd.log());
}

#[test]
fn a_slow_proxy_gets_the_whole_connect_timeout() {
    let sshd = Sshd::start();
    sshd.configure("Host a\nProxyCommand sh -c 'sleep 12; exec ssh -F ssh_config -W %h:%p b'");
    let ended = sshd.feed("--on a -- echo {}", "1\n").finish().exits(0);
    assert_eq!(ended.logs("a has not answered yet").output, "1\n");
    assert_eq!(sshd.logins(), 2);
}

#[test]
fn tunnels_and_local_commands_of_a_host_are_left_out() {
    let sshd = Sshd::start();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap();
    sshd.configure(&format!(
        "ExitOnForwardFailure yes\nLocalForward {taken} {taken}\nRemoteForward {taken} {taken}\n\
         PermitLocalCommand yes\nLocalCommand touch local-command"
    ));
    assert_eq!(sshd.feed("--on a -- echo {}", "1\n").finish().exits(0).output, "1\n");
    assert!(!sshd.scene.path("local-command").exists());
}

#[test]
fn a_quiet_ssh_still_names_causes_and_asks() {
    let sshd = Sshd::start();
    sshd.configure("LogLevel QUIET");
    let ended = sshd.feed("--on locked -- echo", "1\n").finish().exits(2);
    assert_left_out(&ended, "locked", "Permission denied");
    let run = sshd.scene.start_on_terminal(&sshd.line("--on unknown -- echo job ::: 1"));
    run.await_output(QUESTION);
    run.press("yes\n");
    assert!(run.finish().exits(0).output.contains("job 1"));
}

#[test]
fn a_host_that_is_down_at_the_start_joins_when_it_is_up() {
    let sshd = Sshd::start();
    let config = sshd.scene.read("ssh_config");
    sshd.configure("Host inner\nProxyJump down");
    let run = start_held(&sshd, "--on 1/a,1/down,1/inner", 3, 1);
    run.await_logs("is out of reach, and will be tried again", 2);
    let port = config.lines().rfind(|line| line.starts_with("Port")).unwrap();
    sshd.configure(port);
    await_starts(&sshd, 3);
    sshd.scene.write("go", "");
    let ended = run.finish().exits(0).logs("down has joined").logs("inner has joined");
    assert_eq!(sorted(&ended.output), numbers(0..3));
    sshd.await_nothing_left();
}

#[test]
fn a_run_whose_only_host_is_down_says_so_at_once_and_ends_at_the_connect_timeout() {
    let sshd = Sshd::start();
    let run = sshd.feed("--connect-timeout 1h --on down -- echo", "1\n");
    run.await_log("Connection refused");
    let run = sshd.feed("--connect-timeout 500ms --on down -- echo", "1\n");
    run.finish().exits(2).logs("Connection refused").logs("no host has been in reach");
}

#[test]
fn a_mistyped_name_or_option_is_not_waited_for() {
    let sshd = Sshd::start();
    // No name server is asked about a name with an empty part.
    sshd.configure("Host typo\nHostName no..such");
    let ended = sshd.feed("--connect-timeout 1h --on typo -- echo", "1\n").finish().exits(2);
    assert_left_out(&ended, "typo", "Could not resolve hostname");
    sshd.configure("NoSuchOption yes");
    let ended = sshd.feed("--connect-timeout 1h --on a -- echo", "1\n").finish().exits(2);
    assert_left_out(&ended, "a", "Bad configuration option");
}

#[test]
fn top_shows_remote_workers_by_name() {
    let sshd = Sshd::start();
    let run = start_held(&sshd, "--on 1/a,1/b", 2, 2);
    let top = sshd.scene.start("fanpipe top --json");
    let shows = |state: &str| {
        let output = top.output();
        let Some(now) = output.lines().rev().find_map(|line| line.parse::<Value>().ok()) else {
            return false;
        };
        let tool = |name: &str| now["tools"].as_array()?.iter().find(|tool| tool["name"] == name);
        let is_shown = |name: &str| {
            tool("run").zip(tool(name)).is_some_and(|(run, worker)| {
                worker["state"] == state && run["feeds"].as_array().unwrap().contains(&worker["id"])
            })
        };
        is_shown("a") && is_shown("b") && now["unreported"] == json!([])
    };
    eventually("two running workers", || shows("running"));
    eventually("their jobs", || {
        let jobs = sshd.scene.run("fanpipe top --jobs").output;
        jobs.contains("attempt 1  0\n") && jobs.contains("attempt 1  1\n")
    });
    sshd.scene.write("go", "");
    assert!(!run.finish().exits(0).log.contains('{'));
    eventually("two ended workers", || shows("ended"));
}

/// Pauses a run with a command on each of two hosts. ssh has asked a question about the second.
fn start_paused(sshd: &Sshd) -> Tool {
    sshd.configure("Host b\nProxyJump unknown");
    sshd.install("hold", &format!("echo $$ >\"pid-$1\"\n{HOLD}"));
    let flags = "--peer-timeout 2s --timeout 1h --on 1/a,1/b -- hold ::: 0 1 >out";
    let shell = start_in_shell(sshd, flags);
    shell.await_output(QUESTION);
    shell.press("yes\n");
    await_starts(sshd, 2);
    shell.press("\x1a");
    shell.await_output("paused");
    eventually("the commands' stop", || is_stopped(sshd, "pid-0") && is_stopped(sshd, "pid-1"));
    shell
}

#[test]
fn ctrl_z_pauses_remote_commands_for_longer_than_the_peer_timeout() {
    let sshd = Sshd::start();
    let shell = start_paused(&sshd);
    sshd.scene.write("go", "");
    std::thread::sleep(Duration::from_secs(5));
    assert!(is_stopped(&sshd, "pid-0") && is_stopped(&sshd, "pid-1"));
    shell.press("fg\n");
    let screen = shell.finish().exits(0).output;
    assert!(!screen.contains("warning"), "{screen}");
    assert_eq!(sorted(&sshd.scene.read("out")), numbers(0..2));
    assert_eq!(sorted(&sshd.scene.read("started")), numbers(0..2));
    sshd.await_nothing_left();
}

#[test]
fn paused_remote_commands_go_with_a_killed_run() {
    let sshd = Sshd::start();
    let shell = start_paused(&sshd);
    shell.press("kill -KILL %1\n");
    shell.finish();
    sshd.await_nothing_left();
}

#[test]
fn ctrl_z_pauses_a_remote_program_that_is_ending() {
    let sshd = Sshd::start();
    let program = r#"echo '{"fanpipe":1}'
        sed -u 's/"job"/"output"/'
        echo $$ >pid
        until [ -e go ]; do sleep 0.05; done"#;
    sshd.install("save", program);
    let shell = start_in_shell(&sshd, "--on 1/a --persistent -- save ::: 1");
    eventually("the program's saving", || !sshd.scene.read("pid").is_empty());
    shell.press("\x1a");
    shell.await_output("paused");
    eventually("the program's stop", || is_stopped(&sshd, "pid"));
    sshd.scene.write("go", "");
    shell.press("fg\n");
    shell.finish().exits(0);
    sshd.await_nothing_left();
}

#[test]
fn copies_that_have_not_been_used_for_a_month_leave_the_cache() {
    let sshd = Sshd::start();
    sshd.feed("--on a -- echo", "1\n").finish().exits(0);
    let own = sshd.cached().remove(0);
    let touch = |flags: &str, name: &str| {
        sshd.scene.run(format!("touch {flags} home/.cache/fanpipe/{name}")).exits(0);
    };
    for name in [&*own, "fanpipe-0.0.1-old", "fanpipe-0.0.2-read", "notes"] {
        touch("-d '40 days ago'", name);
    }
    touch("-a", "fanpipe-0.0.2-read");
    touch("-d '20 days ago'", "fanpipe-0.0.3-recent");
    sshd.feed("--on a -- echo", "1\n").finish().exits(0);
    let mut left = sshd.cached();
    left.sort();
    assert_eq!(left, ["fanpipe-0.0.2-read", "fanpipe-0.0.3-recent", &own, "notes"]);
}
