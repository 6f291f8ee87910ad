//! `--stdout` and `--stderr`.

use super::*;

#[test]
fn a_file_can_be_followed_and_gets_its_name_when_the_job_succeeds() {
    let scene = scene_with("await start; echo $1; echo note >&2; await go; [ $1 != in/bad.pdf ]");
    let flags = "--stdout 'text/{/.}.txt' --stderr 'logs/{#}.log'";
    let run = start(&scene, flags, "in/good.pdf\nin/bad.pdf\n");
    await_file(&scene, "text/good.txt.part");
    scene.write("start", "");
    eventually("the first line", || scene.read("text/good.txt.part") == "in/good.pdf\n");
    assert!(!scene.path("text/good.txt").exists());
    scene.write("go", "");
    assert_eq!(run.finish().exits(1).counts("1 done, 1 failed").output, "");
    let texts = ["text/good.txt", "logs/1.log", "text/bad.txt.part", "logs/2.log.part"];
    assert_eq!(
        texts.map(|name| scene.read(name)),
        ["in/good.pdf\n", "note\n", "in/bad.pdf\n", "note\n"]
    );
    let absent = ["text/good.txt.part", "text/bad.txt", "logs/2.log"];
    assert!(absent.iter().all(|name| !scene.path(name).exists()));
}

#[test]
fn one_path_for_both_streams_keeps_their_order_and_only_the_last_attempt() {
    let scene = scene_with(
        "[ $FANPIPE_ATTEMPT = 1 ] && { seq 100000; exit 1; }; echo 1; echo 2 >&2; echo 3",
    );
    start(&scene, "--tries 2 --stdout {}.log --stderr {}.log", "a\n").finish().exits(0);
    assert_eq!(scene.read("a.log"), "1\n2\n3\n");
}

#[test]
fn the_other_stream_is_printed_and_a_silent_job_gets_an_empty_file() {
    let scene = scene_with("echo note >&2");
    start(&scene, "--stdout {}.out", "a\n").finish().exits(0).logs("note\n");
    assert_eq!(scene.path("a.out").metadata().unwrap().len(), 0);
}

#[test]
fn a_second_job_with_the_same_path_fails_without_running_even_on_resume() {
    let scene = scene_with("echo $1 | tee -a runs");
    let flags = "--stdout 'out/{/}' --joblog log --resume --failed failed";
    for counts in ["1 done, 2 failed", "0 done, 2 failed, 1 skipped as done before"] {
        let ended = start(&scene, flags, "a/x\nb/x\nc/x.part\n").finish().exits(1);
        ended.logs("an earlier job also writes \"out/x\"").counts(counts);
        assert_eq!([scene.read("out/x"), scene.read("runs")], ["a/x\n", "a/x\n"]);
        assert_eq!(scene.read("failed"), "b/x\nc/x.part\n");
    }
}

#[test]
fn a_fetched_path_and_a_file_of_output_never_overlap() {
    for (stdout, fetch, cause) in [
        ("a", "b", r#"an earlier job also writes "a""#),
        ("$/a", "b", "an earlier job also writes"),
        ("a/log", "b", r#""a/log" is within a path that an earlier job writes"#),
        ("b", "logs", r#"an earlier job writes a part of "logs""#),
        ("b", "logs/1", r#"an earlier job also writes "logs/1""#),
        ("b", "b", r#"it would write both "b" and "b""#),
        ("b/log", "b", r#"it would write both "b" and "b/log""#),
    ] {
        let scene = scene_with("");
        let stdout = stdout.replace('$', scene.path("").canonicalize().unwrap().to_str().unwrap());
        let line = "fanpipe run --columns --stdout {1} --fetch {2} -- mkdir {2}";
        let ended = scene.feed(line, format!("logs/1\ta\n{stdout}\t{fetch}\n")).finish();
        ended.exits(1).logs(cause).counts("1 done, 1 failed");
    }
}

#[test]
fn a_path_that_cannot_be_a_file_fails_only_its_job() {
    let scene = scene_with("echo $1");
    std::fs::create_dir(scene.path("folder")).unwrap();
    let jobs = format!("folder\njob/below\n{}\nslash/\ngood\n", "x".repeat(252));
    let ended = start(&scene, "--stdout {}", &jobs).finish().exits(1).counts("1 done, 4 failed");
    ended.logs("not a regular file").logs("Not a directory").logs("too long").logs("names no file");
    assert_eq!(scene.read("good"), "good\n");
    start(&scene, "--stdout {%}", "a\n").finish().exits(2).logs("use {#}");
}

#[test]
fn a_batch_worker_gives_each_job_its_own_file() {
    let scene = scene_with("");
    let (_device, input, output) = scene.device("");
    let _worker = scene.start(format!("consumer -c {output} --batch 10 -- echo {{}}"));
    scene.feed(format!("producer -c {input} --stdout {{}}.txt"), numbers(0..20)).finish().exits(0);
    assert_eq!(
        (0..20).map(|job| scene.read(&format!("{job}.txt"))).collect::<String>(),
        numbers(0..20)
    );
    assert_eq!(scene.read("0.txt"), "0\n");
}

#[test]
fn jobs_that_wait_for_a_retry_keep_no_file_open() {
    let scene = scene_with("echo $1; exit 1");
    scene.write("jobs", numbers(0..150));
    let flags = "--tries 2 --retry-delay 1h --stdout {}.out --stderr {}.err";
    let limited = r#"sh -c 'ulimit -n 128; exec "$0" "$@"'"#;
    let _run = scene.start_under(limited, &format!("fanpipe run -j 3 {flags} jobs -- sh job {{}}"));
    await_file(&scene, "149.err.part");
}

#[test]
fn every_job_may_discard_a_stream() {
    let scene = scene_with("echo $1; echo noise >&2");
    let ended = start(&scene, "-qk --stderr /dev/null", "a\nb\n").finish().exits(0);
    assert_eq!([ended.output, ended.log], ["a\nb\n", ""]);
}
