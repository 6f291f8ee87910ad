//! What commands inherit over ssh, and a hang-up that reaches ssh too.

use std::os::unix::process::CommandExt;

use rustix::process::{Pid, kill_process_group};

use crate::sshd::Sshd;
use crate::support::{Signal, Tool, eventually};

#[test]
fn remote_commands_get_what_the_login_would_give_them() {
    let sshd = Sshd::with("/bin/bash", "");
    sshd.scene.write("home/.bashrc", "ulimit -Sn 100; trap '' TERM; export build=a system=b");
    // This leaves out signal 33, which is glibc's own and which no program with threads ignores.
    let ignored = "grep ^SigIgn /proc/self/status | tail -c 9";
    sshd.install("probe", &format!("ulimit -Sn; echo $build $system; {ignored}"));
    let expected = sshd.scene.run("ssh -F ssh_config a probe").exits(0).output;
    assert!(expected.starts_with("100\na b\n"), "{expected}");
    assert_eq!(sshd.feed("--on 50/a -- probe", "1\n").finish().exits(0).output, expected);
}

#[test]
fn a_remote_job_finishes_after_a_hang_up_of_the_whole_group() {
    let sshd = Sshd::start();
    sshd.install("hold", "echo >started; until [ -e go ]; do sleep 0.1; done; echo finished");
    let line = sshd.line("--on a --message 1 -- hold");
    let run = Tool::start(sshd.scene.command(&line).process_group(0));
    eventually("the command's start", || sshd.scene.path("started").exists());
    kill_process_group(Pid::from_raw(run.pid() as i32).unwrap(), Signal::HUP).unwrap();
    run.await_log("stopping");
    sshd.scene.write("go", "");
    assert_eq!(run.finish().exits(0).output, "finished\n");
}
