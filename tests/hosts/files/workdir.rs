//! Files in a folder that belongs to the user.

use super::{Site, WAIT};
use crate::support::{Signal, eventually};

const LIST: &str = "cd ../home/w; find . -mindepth 1 | sort | xargs";

#[test]
fn a_file_of_the_user_s_is_neither_overwritten_nor_removed() {
    let site = Site::new("mkdir -p d ../home/w/d; touch d/a d/b; echo mine >../home/w/d/a");
    let cause = r#"--workdir already has "d/a""#;
    site.run("--on a --workdir ~/w --copy d -- job ::: 1", "").exits(2).logs(cause);
    let flags = "--on 1/a --workdir ~/w --copy {} --fetch out/{/} -- job {/} ::: d/a d/b";
    site.run(flags, "touch out/$1 d/kept").exits(1).logs(cause);
    assert_eq!(site.sh(LIST), "./d ./d/a ./d/kept\n");
    assert_eq!(site.sh("cat ../home/w/d/a; ls out"), "mine\nb\n");
}

#[test]
fn a_killed_run_removes_only_what_it_has_made() {
    let site =
        Site::new("mkdir -p d/e in ../home/w; touch d/e/f in/1 ../home/w/mine; chmod 555 d/e");
    let flags = "--on a --workdir ~/w --copy d --copy in/{} --fetch out/{} -- job ::: 1";
    let run = site.start(flags, &format!("touch out/1; {WAIT}"));
    site.await_starts(1);
    run.signal(Signal::KILL);
    eventually("the cleaning", || site.sh(LIST) == "./mine\n");
}

#[test]
fn a_folder_that_both_sides_share_keeps_the_fetched_files() {
    let site = Site::new("mkdir ../home/w");
    let flags = "--on a --ssh 'ssh -F ../../ssh_config' --workdir ~/w --fetch out/{} -- job ::: 1";
    site.0.install("job", "echo 1 >out/1");
    site.0.scene.start_under("env -C home/w", &format!("fanpipe run {flags}")).finish().exits(0);
    assert_eq!(site.0.scene.read("home/w/out/1"), "1\n");
}

#[test]
fn an_old_file_does_not_pass_for_a_result() {
    let old = "mkdir -p out/lazy.d/e out/busy.d/e
        for name in lazy lazy.d/e/f busy busy.d/e/f; do echo old >out/$name; done";
    let job = "case $1 in busy) echo new >out/$1 ;; busy.d) echo new >out/$1/e/f ;; esac";
    for place in ["--on 1/:", "--on 1/a --workdir ~/w", "--on 1/a --copy ."] {
        let site = Site::new(&format!("{old}; mkdir ../home/w; cp -r out ../home/w"));
        let flags = format!("{place} --failed ../failed --fetch out/{{}}");
        site.run(&format!("{flags} -- job ::: lazy lazy.d busy busy.d"), job)
            .exits(1)
            .logs(r#""out/lazy": it is older than the job"#)
            .logs(r#""out/lazy.d": it is older than the job"#);
        let results = site.sh("cd out; cat lazy lazy.d/e/f busy busy.d/e/f; wc -l <../../failed");
        assert_eq!(results, "old\nold\nnew\nnew\n2\n");
    }
    let site = Site::new("touch 1 2");
    for host in ["a", ":"] {
        site.run(&format!("--on {host} --copy {{}} --fetch {{}} -- job ::: 1 2"), "").exits(0);
    }
}

#[test]
fn a_file_with_the_same_contents_is_used_and_left_alone() {
    let site = Site::new("mkdir d ../home/w; echo 1 >d/a; ln -s a d/link; cp -a d ../home/w");
    let flags = "--on a --workdir ~/w --copy d --copy {} -- cat ::: d/link";
    assert_eq!(site.run(flags, "").exits(0).output, "1\n");
    assert_eq!(site.sh(LIST), "./d ./d/a ./d/link\n");
    site.sh("echo 2 >d/a");
    site.run(flags, "").exits(2).logs(r#"already has "d/a" with other contents"#);
}

#[test]
fn hosts_that_share_a_folder_keep_its_paths_until_the_last_has_finished() {
    for first in [1, 2] {
        let site = Site::new("mkdir in ../home/w; echo a >once; echo b >in/f");
        let flags = "--on 1/a,1/b --workdir ~/w --copy once --copy {1} --fetch out/{2}";
        let job = "echo >>~/started; until [ -e ~/go$2 ]; do sleep 0.05; done
            cat once in/f >out/$2; echo $2";
        let run = site.start(&format!("{flags} -- job ::: in/f ::: 1 2"), job);
        site.await_starts(2);
        for job in [first, 3 - first] {
            site.0.scene.write(&format!("home/go{job}"), "");
            run.await_output(&format!("{job}\n"));
        }
        run.finish().exits(0);
        assert_eq!(site.sh("cat out/1 out/2"), "a\nb\na\nb\n");
        eventually("the cleaning", || site.sh(LIST) == "\n");
    }
}

#[test]
fn a_host_that_comes_back_leaves_the_result_of_a_later_attempt() {
    // A worker that goes on tidies up itself. After a killed one, its cleaner does.
    for (others, signal) in [("", Signal::CONT), ("", Signal::KILL), (",1/:", Signal::CONT)] {
        let site = Site::new("mkdir ../home/w");
        // With a local slot, the second job keeps that busy until the host has its own.
        let job = r#"if [ -n "$SSH_CONNECTION" ] && mkdir ~/first 2>/dev/null; then
                echo unfinished >out/$1; echo $PPID >~/worker; kill -STOP $PPID; exit
            fi
            until [ -e ~/worker ]; do sleep 0.05; done; echo $1 >out/$1"#;
        site.0.install("job", job);
        let root = site.0.scene.path("");
        let root = root.display();
        let wrapper =
            format!("env -C home/w -u SSH_CONNECTION HOME={root}home PATH={root}bin:/usr/bin:/bin");
        let line = format!(
            "fanpipe run --ssh 'ssh -F ../../ssh_config' --on 1/a{others} --peer-timeout 3s \
             --workdir ~/w --fetch out/{{}} -- job ::: 1 2"
        );
        site.0.scene.start_under(&wrapper, &line).finish().exits(0);
        site.signal("worker", signal);
        // Only the processes of this test have this home.
        let others = format!("grep -lsxz HOME={root}home /proc/[0-9]*/environ || true");
        eventually("the end of the worker and its cleaner", || site.sh(&others).is_empty());
        assert_eq!(site.sh(LIST), "./out ./out/1 ./out/2\n");
        assert_eq!(site.sh("cat ../home/w/out/*"), "1\n2\n");
    }
}
