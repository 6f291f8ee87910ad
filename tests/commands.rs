//! Consumers as workers.

use crate::support::*;

/// Runs a consumer with `arguments` until it has had the NUL-delimited `jobs`.
fn work(scene: &Scene, arguments: &str, jobs: &[u8]) -> Ended {
    let (port, count) = (free_port(), jobs.split(|&byte| byte == 0).count());
    let consumer = scene.start(format!("consumer -b {port} -n {count} {arguments}"));
    scene.feed(format!("producer -c {port} -0"), jobs).finish().exits(0);
    consumer.finish()
}

#[test]
fn each_message_is_one_unchanged_argument() {
    let scene = Scene::new();
    let jobs = b"it's\0a  b\0$HOME\0*\0{}\0$(touch x)\0\0-n\0two\nlines\0\xff\xfe";
    let ended = work(&scene, r"-- printf '%s\0' {}", jobs).exits(0).counts("10 done");
    assert_eq!(ended.bytes, [&jobs[..], b"\0"].concat());
    assert!(!scene.path("x").exists());
}

#[test]
fn a_message_with_nul_fails_alone() {
    let (scene, port) = (Scene::new(), free_port());
    let consumer = scene.start(format!("consumer -b {port} -n 3 -- echo {{}}"));
    scene.feed(format!("producer -c {port}"), "a\nb\0c\nd\n").finish().exits(0);
    let ended = consumer.finish().exits(1).logs(r#""b\0c" failed: it holds a NUL byte"#);
    assert_eq!(ended.counts("2 done, 1 failed").output, "a\nd\n");
}

#[test]
fn without_a_placeholder_the_message_is_stdin() {
    let large = vec![b'x'; 3 << 20];
    let ended = work(&Scene::new(), "-j 2 -- cat", &large).exits(0).logs("on its stdin");
    assert!(ended.bytes == [&large[..], b"\n"].concat());
    work(&Scene::new(), "-- true", &large).exits(0);
}

#[test]
fn with_a_placeholder_stdin_is_empty() {
    assert_eq!(work(&Scene::new(), "-- sh -c 'wc -c' {}", b"a").exits(0).output, "0\n");
}

#[test]
fn jobs_run_side_by_side_and_their_output_does_not_mix() {
    let scene = Scene::new();
    // Each job pauses in the middle of its output until all three have got that far.
    scene.write(
        "job",
        "echo $1; touch $1; until [ -e a -a -e b -a -e c ]; do sleep 0.01; done; echo $1",
    );
    let output = work(&scene, "-j 3 -- sh job {}", b"a\0b\0c").exits(0).output;
    for pair in ["a\na\n", "b\nb\n", "c\nc\n"] {
        assert!(output.contains(pair), "{output}");
    }
}

#[test]
fn a_timeout_ends_the_whole_process_group_and_frees_the_slot() {
    for slots in [1, 2] {
        let scene = Scene::new();
        let script = r#"
            [ "$1" = quick ] && exec echo finished
            sh -c 'trap "" TERM; echo $$ >> pids; sleep 600 & echo $! >> pids; wait' &
            sleep 600 & echo $! >> pids; wait"#;
        scene.write("job", script);
        let ended =
            work(&scene, &format!("-j {slots} --timeout 2s -- sh job {{}}"), b"stuck\0quick");
        assert_eq!(
            ended.exits(1).logs(r#""stuck" failed: timed out after 2s"#).output,
            "finished\n"
        );
        assert_eq!(scene.read("pids").lines().count(), 3);
        eventually("the end of every child", || !scene.read("pids").lines().any(is_running));
    }
}

#[test]
fn a_failed_job_is_named_and_forwards_nothing() {
    let (scene, next) = (Scene::new(), free_port());
    let printer = scene.start(format!("consumer -b {next} -n 1"));
    scene.write("job", "echo $1; [ $1 = good ] || exit 3");
    let ended = work(&scene, &format!("--forward {next} -- sh job {{}}"), b"bad\0good");
    ended.exits(1).logs(r#""bad" failed: exit status 3"#).counts("1 sent, 1 failed");
    assert_eq!(printer.finish().output, "good\n");
}

#[test]
fn output_to_forward_that_cannot_be_held_fails_its_job() {
    let (scene, port) = (Scene::new(), free_port());
    let line = format!("consumer -b {port} -n 1 --forward {} -- yes {{}}", free_port());
    let consumer = scene.start_under("env TMPDIR=absent", &line);
    scene.feed(format!("producer -c {port}"), "y\n").finish().exits(0);
    consumer.finish().exits(1).logs("cannot hold a command's output");
}

#[test]
fn a_command_inherits_none_of_the_sockets() {
    let output = work(&Scene::new(), "-- sh -c 'ls -l /proc/$$/fd' {}", b"a").exits(0).output;
    assert!(output.contains("/dev/null") && !output.contains("anon_inode"), "{output}");
    assert!(!output.contains("socket:"), "{output}");
}

#[test]
fn more_slots_than_open_files_are_refused() {
    Scene::new().run("consumer -b 0 -j 999999999999 -- true").exits(2).logs("lower -j");
}

#[test]
fn a_command_that_cannot_work_is_refused_before_connecting() {
    let scene = Scene::new();
    scene.write("not-executable", "true");
    for (command, cause) in [
        ("no-such-command {}", "no such executable"),
        ("./not-executable {}", "its permissions"),
        ("'gzip -9' {}", "each argument separately"),
        ("'gzip -9 {}'", "each argument separately"),
        ("sh -c 'echo {}'", r#"sh -c '... "$1"' _ {}"#),
    ] {
        let ended = scene.run(format!("consumer -b 0 -- {command}")).exits(2).logs(cause);
        assert!(!ended.log.contains("listening"));
    }
}

#[test]
fn braces_are_the_commands_own_under_the_stdin_flag() {
    let (scene, port) = (Scene::new(), free_port());
    let _producer = scene.feed(format!("producer -b {port}"), "message\n");
    let ended = scene.run(format!("consumer -c {port} -n 1 --stdin -- sh -c 'echo {{}}; cat'"));
    assert_eq!(ended.exits(0).output, "{}\nmessage\n");
}

#[test]
fn a_failed_job_is_named_with_its_bad_bytes() {
    work(&Scene::new(), "-- false", b"it's \xff").exits(1).logs(r#""it's \xff" failed"#);
}
