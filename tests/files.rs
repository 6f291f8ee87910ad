//! The files that the tools write: they spare what was there, and a write error ends the tool.

use std::fs::{self, File, Permissions};
use std::io::{Read, read_to_string};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

#[test]
fn a_reader_of_the_failed_file_gets_all_that_it_held() {
    for input in ["jobs", "-"] {
        let scene = Scene::new();
        scene.write("failed", "bad\ngood\n");
        scene.write("jobs", "good\nworse\n");
        fs::set_permissions(scene.path("failed"), Permissions::from_mode(0o640)).unwrap();
        symlink("failed", scene.path("link")).unwrap();
        let reader = File::open(scene.path("failed")).unwrap();
        let line = format!("fanpipe run --failed link {input} -- test {{}} = good");
        scene.feed(line, scene.read("jobs")).finish().exits(1).counts("1 done, 1 failed");
        assert_eq!(read_to_string(reader).unwrap(), "bad\ngood\n");
        assert_eq!(scene.read("failed"), "worse\n");
        assert_eq!(scene.path("failed").metadata().unwrap().permissions().mode() & 0o777, 0o640);
        assert!(scene.path("link").is_symlink() && !scene.path("failed.partial").exists());
        assert_eq!(scene.path("failed.earlier").exists(), input == "-");
    }
}

#[test]
fn the_failed_file_may_be_opened_and_piped_in_after_a_failure() {
    let scene = Scene::new();
    scene.write("failed", "old\n");
    let mut tool = scene.start("fanpipe run --failed failed -- false {}");
    tool.write("new\n");
    eventually("the new list", || scene.read("failed.partial") == "new\n");
    tool.feed_and_close(File::open(scene.path("failed")).unwrap());
    tool.finish().exits(1).counts("0 done, 2 failed");
    assert_eq!(scene.read("failed"), "new\nold\n");
}

#[test]
fn runs_that_end_early_keep_the_list_that_may_have_fed_them() {
    let scene = Scene::new();
    scene.write("failed", "a\nb\nunread\n");
    for (signal, job) in [(Signal::KILL, "a\n"), (Signal::TERM, "b\n")] {
        let mut tool = scene.start("fanpipe run --failed failed -- false {}");
        tool.write(job);
        eventually("the new list", || scene.read("failed.partial") == job);
        tool.signal(signal);
        assert_eq!(tool.finish().log.contains("is unchanged"), signal == Signal::TERM);
        assert_eq!(scene.read("failed"), "a\nb\nunread\n");
    }
    let names = fs::read_dir(scene.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().contains("failed")).count(), 2);
}

#[test]
fn a_limit_on_the_size_of_files_is_a_write_error() {
    for flags in ["--failed out -- false", "--joblog out -- true", "-- echo"] {
        let limited = r#"sh -c 'ulimit -f 1; exec "$0" "$@" >printed'"#;
        let line = format!("fanpipe run -j 1 -qq --counter --batch 100 {flags} {{}}");
        Scene::new().start_under(limited, &line).finish().exits(1).logs("File too large");
    }
}

#[test]
fn failed_jobs_join_a_redirected_stdout() {
    let scene = Scene::new();
    scene.write("out", "before\n");
    let out = File::options().append(true).open(scene.path("out")).unwrap();
    let mut command = scene.command("fanpipe run --failed /dev/stdout --message a -- false {}");
    Tool::start(command.stdout(out)).finish().exits(1);
    assert_eq!(scene.read("out"), "before\na\n");
}

#[test]
fn a_full_disk_ends_the_tool_while_its_input_is_open() {
    let (scene, port) = (Scene::in_mode("reliable"), free_port());
    let _worker = scene.start(format!("consumer -b {port} -- false {{}}"));
    for flag in ["--failed", "--joblog"] {
        for line in [
            format!("fanpipe run {flag} /dev/full -- false {{}}"),
            format!("producer -c {port} {flag} /dev/full"),
        ] {
            let mut tool = scene.start(line);
            tool.write("a\n");
            tool.finish().exits(1).logs(&format!("cannot write {flag} /dev/full: No space"));
        }
    }
}

#[test]
fn a_full_disk_ends_a_device() {
    let scene = Scene::in_mode("reliable");
    let (device, input, output) = scene.device("--spool spool --failed /dev/full");
    let _worker = scene.start(format!("consumer -c {output} -- false {{}}"));
    let _producer = scene.feed(format!("producer -c {input}"), "a\n");
    device.finish().exits(1).logs("cannot write --failed /dev/full");
}

#[test]
fn a_pipe_whose_reader_leaves_ends_the_tool() {
    for flag in ["--failed", "--joblog"] {
        let (scene, (mut reader, stdout)) = (Scene::new(), std::io::pipe().unwrap());
        let line = format!("fanpipe run {flag} /dev/stdout --counter --batch 100 -- false {{}}");
        let tool = Tool::start(scene.command(&line).stdout(stdout));
        reader.read_exact(&mut [0]).unwrap();
        drop(reader);
        tool.finish().exits(1).logs("Broken pipe");
    }
}

#[test]
fn a_run_of_a_part_of_the_list_keeps_the_whole() {
    for (flags, input, code, failed) in
        [("-n 1 -- false", "a\nb\n", 1, "a\n"), ("-- true", "a\n", 0, "")]
    {
        let scene = Scene::new();
        scene.write("failed", "a\nb\n");
        let run = scene.feed(format!("fanpipe run --failed failed {flags} {{}}"), input);
        run.finish().exits(code).logs("failed.earlier");
        assert_eq!(scene.read("failed"), failed);
        assert_eq!(scene.read("failed.earlier"), "a\nb\n");
    }
}

#[test]
fn a_job_log_in_a_fifo_waits_for_its_reader_and_ends_with_it() {
    let scene = Scene::new();
    scene.run("sh -c 'mkfifo log'").exits(0);
    let start = || {
        let tool = scene.start("fanpipe run --joblog log --counter --batch 100 -- true {}");
        tool.await_log("waiting for a program to read");
        tool
    };
    let tool = start();
    tool.signal(Signal::INT);
    tool.finish().exits(130);

    let tool = start();
    File::open(scene.path("log")).unwrap().read_exact(&mut [0]).unwrap();
    tool.finish().exits(1).logs("Broken pipe");
}

#[test]
fn a_full_disk_is_not_bad_usage() {
    let scene = Scene::new();
    symlink("/dev/full", scene.path("fanpipe.1")).unwrap();
    for line in ["fanpipe completions bash", "fanpipe top --once --json", "fanpipe man ."] {
        let full = File::create("/dev/full").unwrap();
        Tool::start(scene.command(line).stdout(full)).finish().exits(1).logs("No space");
    }
}

#[test]
fn keygen_writes_both_files_or_neither() {
    let scene = Scene::new();
    symlink("nowhere", scene.path("key.pub")).unwrap();
    scene.run("fanpipe keygen key").exits(2).logs("cannot write key.pub");
    assert!(!scene.path("key").exists() && scene.path("key.pub").is_symlink());
}
