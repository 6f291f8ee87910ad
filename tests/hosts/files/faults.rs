//! Signals, lost links and full disks while files are on a host or on their way.

use rustix::process::{Pid, kill_process};

use super::{Site, WAIT};
use crate::support::{Signal, eventually};

/// It takes no room on disk, and no test waits for the end of its transfer.
const MAKE_HUGE: &str = "truncate -s 100G";

impl Site {
    /// Waits until some of a file has arrived below `folder`.
    fn await_part(&self, folder: &str) {
        let find = format!("find {folder} -name '.fanpipe-part-*' -size +1M 2>/dev/null || true");
        eventually("a transfer", || !self.sh(&find).is_empty());
    }

    /// Kills the process whose id a job has noted.
    fn kill(&self, name: &str) {
        self.signal(name, Signal::KILL);
    }

    pub(super) fn signal(&self, name: &str, signal: Signal) {
        let pid = self.0.scene.read(&format!("home/{name}")).trim().parse().unwrap();
        kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
    }
}

const NOTE_IDS: &str = "echo $PPID >~/worker; cut -d' ' -f4 /proc/$PPID/stat >~/session";

#[test]
fn no_folder_is_left_however_the_run_ends() {
    for (signal, is_twice) in [(Signal::INT, false), (Signal::INT, true), (Signal::KILL, false)] {
        let site = Site::new("mkdir -p d/locked; touch d/locked/x 1 2; chmod 555 d/locked");
        let flags = "--on 1/a --copy d --copy {} --fetch out/{} -- job ::: 1 2";
        let run = site.start(flags, &format!("touch out/$1; {WAIT}"));
        site.await_starts(1);
        run.signal(signal);
        (signal == Signal::INT).then(|| run.await_log("stopping"));
        let is_orderly = signal == Signal::INT && !is_twice;
        is_orderly.then(|| site.go());
        if is_twice {
            run.interrupt_again()
        } else {
            run.finish()
        };
        site.await_clean();
        assert_eq!(site.sh("ls out 2>/dev/null || true"), if is_orderly { "1\n" } else { "" });
    }
}

#[test]
fn a_run_that_is_killed_during_a_transfer_leaves_nothing_on_either_side() {
    for (flags, side) in
        [("--copy huge", "../home"), ("--copy {}", "../home"), ("--fetch o/{}", ".")]
    {
        let site = Site::new(&format!("{MAKE_HUGE} huge"));
        let run =
            site.start(&format!("--on a {flags} -- job ::: huge"), &format!("{MAKE_HUGE} o/huge"));
        site.await_part(side);
        run.signal(Signal::KILL);
        site.await_clean();
        assert_eq!(site.sh("find . -type f"), "./huge\n");
    }
}

#[test]
fn a_link_or_a_worker_that_is_lost_during_a_fetch_leaves_no_partial_file() {
    for victim in ["session", "worker"] {
        let site = Site::new("echo once >once");
        let job = format!(
            "{NOTE_IDS}; echo $FANPIPE_ATTEMPT >a
            if [ $FANPIPE_ATTEMPT = 1 ]; then {MAKE_HUGE} b; else {WAIT}; cp once b; fi"
        );
        let run = site.start("--on a --copy once --fetch a --fetch b -- job ::: 1", &job);
        site.await_part(".");
        site.kill(victim);
        site.await_starts(1);
        assert_eq!(site.sh("ls"), "once\n");
        site.go();
        run.finish().exits(0);
        assert_eq!(site.sh("cat a b"), "2\nonce\n");
        site.await_clean();
    }
}

#[test]
fn other_jobs_go_on_beside_a_large_copy_and_a_lost_copy_starts_again() {
    let site = Site::new(&format!("{MAKE_HUGE} huge; touch 1 2 3"));
    let run =
        site.start("--on 2/a --copy {} -- job ::: huge 1 2 3", &format!("{NOTE_IDS}; wc -c $1"));
    run.await_lines(3);
    site.await_part("../home");
    // The run holds its own file in memory, which is large in a debug build.
    let program = std::fs::metadata(env!("CARGO_BIN_EXE_fanpipe")).unwrap().len() / 1_000_000;
    assert!(run.peak_megabytes() < program + 80);
    site.sh("echo >small; mv small huge");
    site.kill("session");
    assert!(run.finish().exits(0).output.ends_with("1 huge\n"));
    site.await_clean();
}

#[test]
fn a_full_disk_on_a_host_fails_the_job_or_the_host_with_the_cause() {
    let site = Site::new("truncate -s 20M large; touch small");
    let on = format!("--on 1/a --workdir {}", site.0.scene.path("local").display());
    let ended = site.run(&format!("{on} --copy {{}} -- job ::: large small"), "ls");
    assert_eq!(ended.exits(1).logs(r#"cannot copy "large": No space left"#).output, "small\n");
    let ended = site.run(&format!("{on} --copy large -- job ::: 1"), "");
    ended.exits(2).logs(r#"cannot copy "large": No space left"#);
}

#[test]
fn a_host_with_a_full_disk_leaves_its_jobs_to_one_that_is_busy() {
    let site = Site::new("truncate -s 2M 1 2 3; mkdir ../roomy");
    // The hosts differ only in the disk that `~/w` leads to when they log in.
    let link =
        |to: &str| site.sh(&format!("ln -sfn {} ../home/w", site.0.scene.path(to).display()));
    link("roomy");
    site.0.install("late", r#"case "$*" in *" full "*) until [ -e ~/linked ]; do sleep 0.05; done; esac; exec ssh -F ../ssh_config "$@""#);
    let job = format!("{WAIT}; echo $FANPIPE_ATTEMPT");
    let run = site.start_with_ssh(
        "late",
        "--on 1/a,1/full --workdir ~/w --copy {} -- job ::: 1 2 3",
        &job,
    );
    site.await_starts(1);
    link("local");
    site.0.scene.write("home/linked", "");
    for job in [2, 3] {
        run.await_log(&format!(r#"cannot copy "{job}": No space left"#));
    }
    site.go();
    assert_eq!(run.finish().exits(0).output, "1\n2\n2\n");
}

#[test]
fn a_killed_ssh_is_not_taken_for_the_worker() {
    let site = Site::new("");
    site.0.install("noted", r#"echo $$ >~/ssh; exec ssh -F ../ssh_config "$@""#);
    let run =
        site.start_with_ssh("noted", "--on a --fetch {} -- job ::: 1", &format!("{WAIT}; touch 1"));
    site.await_starts(1);
    site.kill("ssh");
    run.await_log("the ssh connection to a has gone (signal: 9");
    site.go();
    run.finish().exits(0);
}

#[test]
fn a_full_disk_here_fails_the_job_with_the_cause() {
    let site = Site::new("mkdir out");
    let script = r#"mount -t tmpfs -o size=1m none out; "$@"; code=$?; ls -A out; exit $code"#;
    let wrapper = format!("unshare --mount sh -c '{script}' sh");
    let flags = "--on 1/a --fetch out/{} -- job ::: 20M 1K";
    let ended = site.start_under(&wrapper, flags, "truncate -s $1 out/$1").finish().exits(1);
    assert_eq!(ended.logs(r#"cannot write "out/20M": No space left"#).output, "1K\n");
}
