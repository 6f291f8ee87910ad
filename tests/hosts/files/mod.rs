//! `--copy`, `--fetch` and `--env`, on hosts that cannot see the run's folder.

mod faults;
mod mock;
mod workdir;

use std::fs;

use crate::sshd::Sshd;
use crate::support::{Ended, Tool, eventually};

/// Without this, root would not notice a read-only folder.
const AS_A_USER: &str = "setpriv --bounding-set=-dac_override";
/// Shell code that notes its start, and waits until the test has made the file `go`.
const WAIT: &str = "echo >>~/started; until [ -e ~/go ]; do sleep 0.05; done";

/// A server, and a run that works in the folder `local`.
struct Site(Sshd);

impl Site {
    fn new(setup: &str) -> Self {
        let site = Self(Sshd::with("/bin/sh", &format!("ForceCommand {AS_A_USER} /bin/sh")));
        site.sh(setup);
        site
    }

    /// Runs a script in the run's folder, and returns its output.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.0.scene.feed("env -C local sh -e", script).finish().exits(0).output
    }

    /// `job` is the script of the command `job`, which both sides have.
    fn start_under(&self, wrapper: &str, flags: &str, job: &str) -> Tool {
        self.0.install("job", job);
        let root = self.0.scene.path("");
        let root = root.display();
        self.0.scene.start_under(
            &format!("env -C local HOME={root}home PATH={root}bin:/usr/bin:/bin FANPIPE_SSH='ssh -F ../ssh_config' {wrapper}"),
            &format!("fanpipe run {flags}"),
        )
    }

    fn start_with_ssh(&self, ssh: &str, flags: &str, job: &str) -> Tool {
        self.start(&format!("--ssh {ssh} {flags}"), job)
    }

    fn start(&self, flags: &str, job: &str) -> Tool {
        self.start_under(AS_A_USER, flags, job)
    }

    fn run(&self, flags: &str, job: &str) -> Ended {
        self.start(flags, job).finish()
    }

    #[track_caller]
    fn await_starts(&self, count: usize) {
        eventually("the commands' start", || self.0.scene.read("home/started").len() >= count);
    }

    fn go(&self) {
        self.0.scene.write("home/go", "");
    }

    #[track_caller]
    fn await_clean(&self) {
        let find = "find .. -name 'work-*' -o -name '.fanpipe-part-*' 2>/dev/null || echo busy";
        eventually("the removal of every temporary file", || self.sh(find).is_empty());
    }
}

#[test]
fn files_go_to_the_hosts_and_results_come_back() {
    let site = Site::new(
        r#"mkdir in; for n in $(seq 20); do seq $n >in/$n.txt; done
        printf '#!/bin/sh\nls in >&2; wc -l <"$1" >"out/$(basename "$1" .txt).res"' >work.sh
        chmod 755 work.sh"#,
    );
    let jobs = site.sh("echo in/*");
    let flags = "--on 1/a,1/b --copy work.sh --copy {} --fetch out/{/.}.res -- ./work.sh {} :::";
    let ended = site.run(&format!("{flags} {jobs}"), "").exits(0);
    (1..=20).for_each(|n| {
        assert_eq!(site.0.scene.read(&format!("local/out/{n}.res")), format!("{n}\n"))
    });
    assert_eq!(ended.log.matches(".txt").count(), 20, "each job sees only its own file");
    assert_eq!(site.sh("find .. -name 'work-*'; ls -A"), "in\nout\nwork.sh\n");
    assert_eq!(site.0.logins(), 2);
}

#[test]
fn every_kind_of_name_and_file_arrives_as_it_is() {
    let site = Site::new(
        r#"mkdir in; cd in
        for name in 'a b' "q'\"" "$(printf 'new\nline')" -n "$(printf '\377')"; do echo "$name" >./"$name"; done
        : >empty; chmod 751 ./-n; head -c 3000000 /dev/urandom >large
        mkdir -p folder/empty folder/locked; echo x >folder/locked/x; chmod 444 folder/locked/x
        chmod 555 folder/locked; ln -s /no//where/ folder/dangling; ln -s locked folder/link
        ln -s large named; ln -s folder named-folder
        find . -mindepth 1 -maxdepth 1 -printf 'in/%P\0' >../list"#,
    );
    let flags = "--on 2/a -0 list --copy {} --fetch out/{/} -- job {}";
    site.run(flags, r#"[ ! -L "$1" ] && cp -a -- "$1" out/"#).exits(0);
    site.sh("cd in; rm named named-folder; cp -a large named; cp -a folder named-folder");
    let list = |it| {
        site.sh(&format!("cd {it}; find . -mindepth 1 -printf '%p %y %m %l\\n' | sort | od -c"))
    };
    assert_eq!(list("in"), list("out"));
    site.sh("diff -r --no-dereference in out");
    site.await_clean();
}

#[test]
fn a_job_that_cannot_have_its_files_fails_by_name_wherever_it_runs() {
    for host in ["a", ":"] {
        let site = Site::new("touch good lazy; mkdir d; touch d/good");
        let flags =
            format!("--on {host} --failed failed --copy {{}} --fetch out/{{/}} -- job {{}}");
        let jobs = "good missing lazy /etc/passwd ../key d/good";
        site.run(&format!("{flags} ::: {jobs}"), r#"[ "$1" = lazy ] || touch "out/$1""#)
            .exits(1)
            .logs(r#"cannot copy "missing": it is missing on this machine"#)
            .logs(r#"cannot fetch "out/lazy": the command has not made it"#)
            .logs(r#"the absolute path "/etc/passwd""#)
            .logs(".. could lead out")
            .logs(r#"an earlier job also writes "out/good""#);
        assert_eq!(site.sh("ls -A out; wc -l <failed"), "good\n5\n");
    }
}

#[test]
fn a_resumed_run_does_not_overwrite_the_file_of_a_job_that_it_skips() {
    let site = Site::new("");
    for _ in 0..2 {
        let flags = "--on a --joblog log --resume --fetch out/{/} -- job {} ::: a/x b/x";
        site.run(flags, "echo $1 >out/x").exits(1).logs("an earlier job also writes");
        assert_eq!(site.sh("cat out/x"), "a/x\n");
    }
}

#[test]
fn flags_that_could_never_work_are_refused_before_any_login() {
    let site = Site::new("");
    for (flags, cause) in [
        ("--copy /etc/passwd", "absolute path"),
        ("--fetch ../{}", ".. could lead out"),
        ("--copy missing", r#"cannot copy "missing""#),
        ("--copy 'in/*'", "a quoted pattern is not expanded"),
        ("--copy in/a in/b", "repeat --copy for each path, or name their folder"),
        ("--fetch=a b", "repeat --fetch for each path"),
        ("--fetch {%}", "cannot take {%}"),
        ("--fetch o/{} --stdout o/{}", "cannot hold both"),
        ("--copy {} -b ipc://socket", "cannot be used with"),
        ("--env NOT_SET_ANYWHERE", "is not set here"),
        ("--env =1", "needs the name"),
    ] {
        site.run(&format!("--on a {flags} -- job ::: 1"), "").exits(2).logs(cause);
    }
    assert_eq!(site.0.logins(), 0);
}

#[test]
fn a_dry_run_shows_what_would_travel() {
    let site = Site::new("touch w a 'b\nc'");
    let ended =
        site.run("--dry-run --on a --copy w --copy {} --fetch o/{#} -- job ::: a 'b\nc'", "");
    let expected = "# copy once \"w\"\n# copy \"a\"\n# fetch \"o/1\"\njob a\n\
                    # copy \"b\\nc\"\n# fetch \"o/2\"\njob 'b\nc'\n";
    assert_eq!(ended.exits(0).logs("2 printed").output, expected);
    let ended = site.run("--dry-run --batch 2 --copy {} -- job ::: nope a", "").exits(1);
    let ended = ended.logs(r#"would fail: cannot copy "nope": it is missing on this machine"#);
    assert_eq!(ended.logs("1 printed, 1 failed").output, "# copy \"a\"\njob a\n");
}

#[test]
fn a_forgotten_placeholder_or_copy_is_suggested() {
    let site = Site::new("touch work.sh; chmod 755 work.sh");
    site.run("--on a --fetch out -- job ::: 1 2", "touch out")
        .exits(1)
        .logs("use a placeholder such as {#}");
    site.run("--on a --fetch {} -- ./work.sh ::: 1", "").exits(2).logs("add --copy work.sh");
}

#[test]
fn a_file_of_two_running_jobs_is_sent_once_and_stays_for_both() {
    let site = Site::new("echo first >f");
    let job = format!(
        r#"case $2 in
        slow) {WAIT}; cat f ;;
        change) until [ -e ~/started ]; do sleep 0.05; done; touch ~/change
                until [ -e ~/changed ]; do sleep 0.05; done ;;
        *) cat f ;;
        esac"#
    );
    let run = site.start("--on 2/a --copy {1} -- job ::: f ::: slow change late", &job);
    eventually("both jobs", || site.0.scene.path("home/change").exists());
    site.sh("echo second >f; touch ../home/changed");
    run.await_output("first\n");
    site.go();
    assert_eq!(run.finish().exits(0).output, "first\nfirst\n");
}

#[test]
fn copies_may_overlap_and_a_copy_may_be_fetched() {
    let site = Site::new("mkdir d; echo 1 >d/a; echo 2 >d/b; echo 3 >far; ln -s ../far d/link");
    let flags = "--on 1/a --copy d --copy {} -- cat {} d/a ::: d/a d/b d/link d/b";
    assert_eq!(site.run(flags, "").exits(0).output, "1\n1\n2\n1\n3\n1\n2\n1\n");
    site.run("--on a --copy {} --fetch {} -- sed -i s/^/x/ ::: d/a far", "").exits(0);
    assert_eq!(site.sh("cat d/a far"), "x1\nx3\n");
    assert_eq!(site.run("--on a --copy . -- cat ::: d/link", "").exits(0).output, "x3\n");
}

#[test]
fn a_link_never_leads_a_write_elsewhere() {
    let site = Site::new(
        "mkdir d out ../far; echo 1 >../far/x; ln -s $PWD/../far d/link; ln -s ../../far out/1",
    );
    site.run("--on a --copy d --fetch d/link/{} -- job ::: new", "touch d/link/new")
        .exits(1)
        .logs(r#""d/link" is a link on the host"#);
    site.run("--on a --fetch out/{} -- job ::: 1", "mkdir out/1; echo 2 >out/1/x").exits(0);
    assert_eq!(site.sh("ls ../far; cat ../far/x out/1/x"), "x\n1\n2\n");
}

#[test]
fn fetched_files_come_from_one_attempt_of_their_own_job() {
    for host in ["1/a", "1/:"] {
        let site = Site::new("mkdir -p out/2; touch out/2/mine");
        let job = r#"mkdir -p out/$1; touch out/$1/$FANPIPE_ATTEMPT; [ $1$FANPIPE_ATTEMPT != 11 ]"#;
        site.run(&format!("--on {host} --tries 2 --fetch out/{{}} -- job ::: 1 2"), job).exits(0);
        assert_eq!(site.sh("echo out/*/*"), "out/1/2 out/2/1 out/2/mine\n");
    }
    let site = Site::new("");
    site.run("--on 1/a --fetch {} -- job ::: 1 2", "[ $1 = 2 ] || touch 1 2")
        .exits(1)
        .logs(r#"cannot fetch "2""#);
}

#[test]
fn batches_and_persistent_programs_get_each_job_s_files() {
    let site = Site::new("echo 1 >a; echo 2 >b");
    let files = "--on 1/a --copy {} --fetch out/{}";
    site.run(&format!("{files} --batch 3 -- job ::: a missing b"), r#"cp "$@" out/"#)
        .exits(1)
        .logs(r#"cannot copy "missing""#);
    assert_eq!(site.sh("cat out/*; rm -r out"), "1\n2\n");
    let program = r#"import json, shutil, sys
print('{"fanpipe":1}', flush=True)
for request in map(json.loads, sys.stdin):
    shutil.copy(request["job"], "out")
    print(json.dumps({"id": request["id"], "output": ""}), flush=True)"#;
    site.0.scene.write("local/p.py", program);
    site.run(&format!("{files} --copy p.py --persistent -- python3 p.py ::: a missing b"), "")
        .exits(1)
        .logs(r#"cannot copy "missing""#);
    assert_eq!(site.sh("cat out/*"), "1\n2\n");
}

#[test]
fn variables_reach_every_command_and_no_command_line() {
    let site = Site::new("mkdir ../tools; cp /bin/sh ../tools/tool");
    let path = format!("PATH={}:/usr/bin:/bin", site.0.scene.path("tools").display());
    let secret = format!("s{}", fastrand::u64(..));
    let flags = format!(
        r#"--on 1/a,1/: --env KEY --env 'B=x=$y z' --env {path} -- tool -c '{WAIT}; echo "$KEY $B"' ::: 1 2"#
    );
    let run = site.start_under(&format!("KEY={secret}"), &flags, "");
    site.await_starts(2);
    for process in fs::read_dir("/proc").unwrap() {
        let line = fs::read(process.unwrap().path().join("cmdline")).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&line).contains(&secret));
    }
    site.go();
    assert_eq!(run.finish().exits(0).output, format!("{secret} x=$y z\n").repeat(2));
}
