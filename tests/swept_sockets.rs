//! A cleaner of `/tmp` removes a socket, or its folder, from under a running tool.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::support::*;

/// Starts a run whose job waits for the file `go`. Also returns its worker's id and its socket.
fn start_run(scene: &Scene) -> (Tool, String, PathBuf) {
    let job =
        "sh -c 'echo $PPID > pid; mv pid worker; until [ -e go ]; do sleep 0.02; done; echo $0' {}";
    let run = scene.feed(format!("fanpipe run -j 1 -- {job}"), "a\n");
    eventually("the job's start", || scene.path("worker").exists());
    let worker = scene.read("worker").trim().to_owned();
    let words = fs::read_to_string(format!("/proc/{worker}/cmdline")).unwrap();
    (run, worker, words.split('\0').find(|word| word.ends_with("/socket")).unwrap().into())
}

#[test]
fn a_new_worker_reaches_a_run_whose_socket_or_folder_was_removed() {
    for removes_folder in [false, true] {
        let scene = Scene::new();
        let (run, worker, socket) = start_run(&scene);
        let folder = socket.parent().unwrap();
        if removes_folder { fs::remove_dir_all(folder) } else { fs::remove_file(&socket) }.unwrap();
        scene.run(format!("sh -c 'kill -9 {worker}'")).exits(0);
        eventually("the socket's return", || socket.exists());
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        scene.write("go", "");
        assert_eq!(run.finish().exits(0).output, "a\n");
        assert!(!folder.exists());
    }
}

#[test]
fn a_run_that_cannot_bind_again_says_why() {
    let scene = Scene::new();
    let (run, _, socket) = start_run(&scene);
    fs::set_permissions(socket.parent().unwrap(), fs::Permissions::from_mode(0o755)).unwrap();
    fs::remove_file(socket).unwrap();
    run.finish().exits(1).logs("has been removed").logs("no longer private");
}

#[test]
fn a_bound_path_comes_back_in_every_mode() {
    for mode in ["auto", "plain", "reliable"] {
        let scene = Scene::in_mode(mode);
        let consumer = scene.start("consumer -b ipc://socket -n 1");
        eventually("the bind", || scene.path("socket").exists());
        fs::remove_file(scene.path("socket")).unwrap();
        scene.feed("producer -c ipc://socket", "a\n").finish().exits(0);
        assert_eq!(consumer.finish().exits(0).output, "a\n");
        assert!(!scene.path("socket").exists());
    }
}

#[test]
fn top_finds_a_tool_whose_report_socket_was_removed() {
    let scene = Scene::new();
    let _consumer = scene.start("consumer -b 0");
    let is_shown =
        || scene.run("fanpipe top --once --json").output.contains(r#""kind":"consumer""#);
    eventually("the first report", is_shown);
    fs::remove_dir_all(scene.path("run")).unwrap();
    eventually("a report after the removal", is_shown);
}
