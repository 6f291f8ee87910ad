//! Results, the job log and the file of failed jobs.

use super::*;

#[test]
fn results_come_whole_and_once_with_their_stderr() {
    let (scene, port) = (scene(), free_port());
    scene.write("job", "echo $1; echo $1 >&2; sleep 0.0$1; echo $1; [ $1 != 2 ]");
    let worker = scene.start(format!("consumer -b {port} -j 3 --until-done -- sh job {{}}"));
    let ended = scene.feed(format!("producer -c {port} -k -qq"), "9\n2\n1\n").finish().exits(1);
    assert_eq!((&*ended.output, &*ended.log), ("9\n9\n2\n2\n1\n1\n", "9\n2\n1\n"));
    assert_eq!(worker.finish().exits(0).output, "");
}

#[test]
fn a_row_of_the_job_log_says_who_did_what_and_when() {
    let (scene, port) = (scene(), free_port());
    let _worker = scene.start(format!("consumer -b {port} --name ant -- sleep {{}}"));
    let producer = format!("producer -c {port} --joblog log --tries 2 --hwm 1");
    scene.feed(producer, "0.1\nbad\n").finish().exits(1);

    let [good, bad] = &rows(&scene)[..] else { panic!("{}", scene.read("log")) };
    let fields = |row: &serde_json::Value| {
        ["version", "job", "worker", "attempt", "outcome", "reason"]
            .map(|key| row[key].to_string())
            .join(" ")
    };
    assert_eq!(fields(good), r#"1 "0.1" "ant" 1 "done" null"#);
    assert_eq!(fields(bad), r#"1 "bad" "ant" 2 "failed" "exit status 1""#);
    assert!(bad["id"].as_str().unwrap().ends_with("-2"));
    assert!(good["duration"].as_f64().unwrap() >= 0.1);
    assert!(good["start"].as_str() < bad["start"].as_str());
}

#[test]
fn resume_runs_only_what_a_killed_producer_left() {
    let (scene, port) = (scene(), free_port());
    let worker = scene.start(format!("consumer -v -b {port} {}", noting_command(&scene)));
    let producer = format!("producer -c {port} --joblog log --resume");
    let first = scene.feed(&producer, "a\nb\na\nwait\na\nc\n");
    eventually("three rows", || rows(&scene).len() == 3);
    await_runs(&scene, 4);
    drop(first);
    worker.await_log("has gone");
    scene.write("log", scene.read("log") + r#"{"version":1,"job":"c","outcome":"do"#);
    scene.write("runs", "");
    scene.write("go", "");

    let reordered = "c\na\nwait\na\nb\na\n";
    scene.feed(&producer, reordered).finish().exits(0).counts("3 done, 3 skipped as done before");
    assert_eq!(scene.read("runs"), "c\nwait\na\n");
    scene.feed(&producer, reordered).finish().exits(0).counts("0 done, 6 skipped as done before");
}

#[test]
fn a_job_log_of_version_1_opens_however_it_was_saved() {
    let (scene, port) = (scene(), free_port());
    let _printer = scene.start(format!("consumer -b {port}"));
    let log = include_str!("../fixtures/joblog-1.jsonl");
    scene.write("jobs", "[\"done\"]\n[\"failed\"]\n[\"é\",{\"hex\":\"ff\"}]\n[\"stored\"]\n");
    for saved in
        [log.into(), format!("\u{feff}{}", log.replace('\n', "\r\n\r\n")), log.trim().into()]
    {
        scene.write("log", saved);
        let producer = format!("producer -c {port} --format frames --joblog log --resume jobs");
        scene.run(producer).exits(0).counts("1 done, 3 skipped as done before");
    }
}

#[test]
fn resume_refuses_a_file_that_is_no_job_log_and_leaves_it_alone() {
    let scene = scene();
    for (contents, cause) in [
        ("dear diary", "line 1: it is not a row"),
        ("\n{\"version\":2}\n", "line 2: it has format version 2"),
    ] {
        scene.write("log", contents);
        scene.run("producer -b 0 --joblog log --resume").exits(2).logs(cause);
        scene.run("producer -b 0 --joblog log").exits(2).logs(cause);
        assert_eq!(scene.read("log"), contents);
    }
}

#[test]
fn the_failed_file_feeds_back_exactly_the_failed_jobs() {
    for topic in ["", "--topic t"] {
        let (scene, port) = (scene(), free_port());
        let bad = &b"bad\nline\0 bad 'x' \r\0bad\xff\0"[..];
        let worker = scene.start(format!("consumer -b {port} -0 --until-done -- grep -qz good"));
        let producer = format!("producer -c {port} -0 --failed failed {topic}");
        scene.feed(producer, [b"good\0", bad, b"good\0"].concat()).finish().exits(1);
        worker.finish().counts("2 done, 3 failed");

        let printer = scene.start(format!("consumer -b {port} -0 --until-done"));
        scene.run(format!("producer -c {port} -0 failed")).exits(0);
        assert_eq!(printer.finish().bytes, bad);
    }
}

#[test]
fn an_input_is_never_overwritten() {
    let scene = scene();
    scene.write("jobs", "precious\n");
    std::os::unix::fs::symlink("jobs", scene.path("alias")).unwrap();
    for flags in ["--failed alias jobs", "--joblog ./jobs jobs", "--joblog jobs --failed alias"] {
        scene.run(format!("producer -b 0 {flags}")).exits(2);
    }
    let stdin = std::fs::File::open(scene.path("jobs")).unwrap();
    let redirected = Tool::start(scene.command("producer -b 0 --failed jobs").stdin(stdin));
    redirected.finish().exits(2).logs("is also an input");
    assert_eq!(scene.read("jobs"), "precious\n");
}

#[test]
fn an_earlier_failed_list_stays_until_a_run_replaces_it() {
    let (scene, port) = (scene(), free_port());
    scene.write("failed", "precious\n");
    let producer = format!("producer -c {port} --failed failed --message job");
    scene.run(format!("{producer} --connect-timeout 0s --linger 0s")).exits(1);
    assert_eq!(scene.read("failed"), "precious\n");
    let _printer = scene.start(format!("consumer -b {port}"));
    scene.run(producer).exits(0);
    assert_eq!(scene.read("failed"), "");
}

#[test]
fn results_that_were_never_printed_are_an_error() {
    let (scene, port) = (scene(), free_port());
    let worker = scene.start(format!("consumer -b {port} --until-done -- seq {{}}"));
    let (_unread, stdout) = std::io::pipe().unwrap();
    let line = format!("producer -c {port} -k --message 100000 --linger 0s");
    let producer = Tool::start(scene.command(&line).stdout(stdout));
    worker.finish().exits(0);
    producer.interrupt().exits(1).logs("before all output had been written");
}
