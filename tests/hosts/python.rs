//! Python functions on hosts that have Python, and nothing of fanpipe.

use rustix::process::kill_process;

use crate::ssh::assert_left_out;
use crate::sshd::Sshd;
use crate::support::{Ended, Signal, Tool, eventually, with_python_package};

/// Its hosts have the version of Python that the tests have, but none of its libraries.
fn server() -> Sshd {
    let sshd = Sshd::start();
    sshd.install("python3", r#"exec /usr/bin/python3 -S "$@""#);
    sshd
}

fn start(sshd: &Sshd, source: &str) -> Tool {
    sshd.scene.write("main.py", format!("import fanpipe, os, sys, time\n{source}"));
    sshd.scene.start(with_python_package("FANPIPE_SSH='ssh -F ssh_config' python3 -Bu main.py"))
}

fn finish(sshd: &Sshd, tool: Tool) -> Ended {
    let ended = tool.finish();
    sshd.await_nothing_left();
    eventually("the removal of the modules", || {
        sshd.scene.run("find server -name 'fanpipe-python-*'").output.is_empty()
    });
    ended
}

/// A module in a folder that the hosts cannot see, as they have a `/tmp` of their own.
fn hidden_module(name: &str, source: &str) -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    std::fs::write(folder.path().join(format!("{name}.py")), source).unwrap();
    let import = format!("sys.path.append({:?})\nimport {name}\n", folder.path());
    (folder, import)
}

#[test]
fn the_documented_command_line_works() {
    let sshd = server();
    sshd.scene.write("model.py", "def score(job): return len(job)\n");
    sshd.scene.write("broken.py", "import absent\n");
    let run = sshd.feed("--on a --persistent -- python3 -m fanpipe model:score", "abc\n");
    assert_eq!(finish(&sshd, run).exits(0).output, "3\n");
    let run = sshd.feed("--on 4/a --persistent -- python3 -m fanpipe broken:score", "abc\n");
    let ended = finish(&sshd, run).exits(2);
    assert_eq!(ended.log.matches("No module named 'absent'").count(), 1, "{}", ended.log);
}

#[test]
fn a_lambda_and_the_functions_own_file_reach_a_host_where_it_can_map_too() {
    let sshd = server();
    let source = "import fanpipe, os\n\
        def run(n): return sum(fanpipe.map(abs, [n, -n])), 'SSH_CONNECTION' in os.environ\n";
    let (_folder, import) = hidden_module("work", source);
    let calls = "print(*fanpipe.map(work.run, [1, 2], on=['2/a']))\n\
        print(*fanpipe.map(lambda n: {n: os.getcwd()} == {n: sys.path[1]}, [1], on='b'))";
    let ended = finish(&sshd, start(&sshd, &(import + calls))).exits(0);
    assert_eq!(ended.output, "(2, True) (4, True)\nTrue\n");
}

#[test]
fn a_library_that_a_host_lacks_is_named_once_and_the_others_go_on() {
    for function in ["lambda n: wait() or extra.same(n)", "late"] {
        let sshd = server();
        let (_folder, import) = hidden_module("extra", "def same(n): return n\n");
        let source = format!(
            r#"{import}
def wait():
    while not os.path.exists("go"):
        time.sleep(0.01)
def late(n):
    import extra
    return wait() or n
print(list(fanpipe.map({function}, range(100), on=[":", "3/a"], jobs=1)) == list(range(100)))"#
        );
        let run = start(&sshd, &source);
        run.await_log("a is left out");
        sshd.scene.write("go", "");
        let ended = finish(&sshd, run).exits(0);
        assert_eq!(ended.output, "True\n");
        assert_eq!(ended.log.matches("No module named 'extra'").count(), 1, "{}", ended.log);
    }
}

#[test]
fn another_version_of_python_is_refused_with_both_versions() {
    let sshd = server();
    let pretend = "import sys; sys.version_info = (3, 6, 0); exec(sys.argv.pop(1))";
    sshd.install("old-python", &format!(r#"shift; exec python3 -c '{pretend}' "$@""#));
    let source = "print(*sys.version_info[:2], sep='.', end='')\n\
        try: list(fanpipe.map(abs, [1], on='a', python='old-python'))\n\
        except fanpipe.JobError as error: sys.exit('Python 3.6' in str(error) and 7)";
    let ended = finish(&sshd, start(&sshd, source)).exits(7);
    assert_left_out(&ended, "a", "");
    let words = format!("it has Python 3.6, and the caller has {}", ended.output);
    ended.logs(&words);
}

#[test]
fn a_host_that_dies_loses_and_repeats_no_result() {
    let sshd = server();
    let source = r#"
def work(n):
    if n == 20_000 and not os.path.exists("session-0"):
        session = open(f"/proc/{os.getppid()}/stat").read().split()[3]
        print(session, file=open("session-0", "w"), flush=True)
        time.sleep(1000)
    return n
print(list(fanpipe.map(work, range(50_000), on=["2/a", "2/b"])) == list(range(50_000)))"#;
    let run = start(&sshd, source);
    eventually("the held item", || sshd.scene.read("session-0").ends_with('\n'));
    kill_process(crate::ssh::session(&sshd), Signal::KILL).unwrap();
    assert_eq!(finish(&sshd, run).exits(0).output, "True\n");
}
