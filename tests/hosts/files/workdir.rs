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
