//! `--batch`.

use crate::columns::run;
use crate::support::*;

/// Prints its arguments, notes how many they were, and fails if one of them is `bad`.
const COUNTING: &str = r#"sh -c 'echo $# >> sizes; for job; do test $job != bad || exit 3; done; printf "%s\n" "$@"' _"#;

fn sizes(scene: &Scene) -> Vec<usize> {
    scene.read("sizes").lines().map(|size| size.parse().unwrap()).collect()
}

#[test]
fn arguments_are_repeated_and_output_keeps_its_place() {
    let (scene, input) = (Scene::new(), numbers(0..500));
    let (producer, _) = run(&scene, "-k", &format!("-j3 --batch 20 -- {COUNTING} {{}}"), &input);
    assert_eq!(producer.exits(0).counts("500 done").output, input);
    assert_eq!(sizes(&scene).into_iter().max(), Some(20));
}

#[test]
fn a_filter_gets_many_jobs_on_stdin_through_a_device_or_a_spool() {
    for (mode, flags) in [("plain", ""), ("reliable", ""), ("reliable", "--spool spool")] {
        let scene = Scene::in_mode(mode);
        let (_device, input, output) = scene.device(flags);
        let command = "awk '{print} END {print NR >> \"sizes\"}'";
        let worker = scene.start(format!("consumer -c {output} --batch 50 -- {command}"));
        scene.feed(format!("producer -c {input}"), numbers(0..1000)).finish().exits(0);
        assert_eq!(worker.await_lines(1000), numbers(0..1000));
        worker.interrupt().counts("1000 done");
        let largest = sizes(&scene).into_iter().max().unwrap();
        assert!((2..=50).contains(&largest), "{mode} {flags}: {largest}");
    }
}

#[test]
fn a_lone_job_does_not_wait_for_others() {
    for mode in ["plain", "reliable"] {
        let (scene, port) = (Scene::in_mode(mode), free_port());
        let worker = scene.start(format!("consumer -b {port} --batch 100 -- cat"));
        let mut producer = scene.start(format!("producer -c {port}"));
        producer.write("a\n");
        assert_eq!(worker.await_lines(1), "a\n");
    }
}

#[test]
fn a_second_try_finds_the_bad_job() {
    let scene = Scene::new();
    let worker = format!("--batch 10 -- {COUNTING} {{}}");
    let (producer, worker) = run(&scene, "-k --tries 2 --failed failed", &worker, "a\nbad\nc\n");
    assert_eq!(producer.exits(1).counts("2 done, 1 failed").output, "a\nc\n");
    worker.logs(r#"a batch of 3 jobs from "a" failed: exit"#);
    assert_eq!((sizes(&scene), &*scene.read("failed")), (vec![3, 1, 1, 1], "bad\n"));
}

#[test]
fn a_batch_fails_as_a_whole_and_resume_runs_it_again() {
    let scene = Scene::new();
    let (flags, input) = ("-k --tries 1 --joblog log --resume", "a\nb\nbad\nd\ne\nf\n");
    let (producer, _) = run(&scene, flags, &format!("--batch 2 -- {COUNTING} {{}}"), input);
    assert_eq!(producer.exits(1).counts("4 done, 2 failed").output, "a\nb\ne\nf\n");
    let (producer, _) = run(&scene, flags, "--batch 9 -- echo {#}:{}", &format!("{input}g\n"));
    assert_eq!(producer.exits(0).output, "3:bad 4:d\n7:g\n");
}

#[test]
fn a_timeout_ends_the_whole_batch() {
    let worker = "--batch 9 --timeout 2s -- sleep {}";
    let (producer, worker) = run(&Scene::new(), "--tries 2", worker, "0\n600\n0\n");
    producer.exits(1).counts("2 done, 1 failed");
    worker.logs(r#"a batch of 3 jobs from "0" failed: timed out"#);
}

#[test]
fn a_batchs_output_is_forwarded_once() {
    let (scene, next) = (Scene::in_mode("reliable"), free_port());
    let _last = scene.start(format!("consumer -b {next} -j2 --batch 7 -- tr x y"));
    let worker = format!("--forward {next} -j2 --batch 30 -- sed s/^/x/");
    let (producer, _) = run(&scene, "-k", &worker, &numbers(0..200));
    let expected: String = (0..200).map(|number| format!("y{number}\n")).collect();
    assert_eq!(producer.exits(0).counts("200 done").output, expected);
}

#[test]
fn a_job_that_cannot_be_an_argument_fails_by_itself() {
    let longest = "x".repeat((128 << 10) - 1);
    let input = format!("1\ta\n2\n3\tb\n4\t\0\n5\t{longest}\n6\t{longest}x\n7\tc\n");
    let worker = r"--batch 9 --columns -- printf '%.1s\n' {2}";
    let (producer, _) = run(&Scene::new(), "-k --tries 1", worker, &input);
    let producer = producer.exits(1).logs("no column {2}").logs("NUL byte").logs("too long");
    assert_eq!(producer.counts("4 done, 3 failed").output, "a\nb\nx\nc\n");
}

#[test]
fn a_batch_stays_within_the_limit_on_arguments() {
    let input = format!("{}\n", "x".repeat(999)).repeat(3000);
    for stack in [1024, 8192] {
        let (scene, port) = (Scene::in_mode("reliable"), free_port());
        let _worker = scene.start_under(
            &format!("sh -c 'ulimit -S -s {stack}; exec \"$@\"' _"),
            &format!(
                "consumer -b {port} --batch 5000 -- sh -c 'echo $# >> sizes' _ {{}} {{}} {{}}"
            ),
        );
        let producer = scene.feed(format!("producer -c {port} --tries 1"), input.clone());
        producer.finish().exits(0).counts("3000 done");
        assert_eq!(sizes(&scene).iter().sum::<usize>(), 9000);
        assert!(sizes(&scene).iter().any(|&size| size > 100));
    }
}

#[test]
fn a_batch_cannot_take_its_program_from_a_job() {
    Scene::new().run("consumer -b 0 --batch 2 -- {}").exits(2).logs("the program's name");
}
