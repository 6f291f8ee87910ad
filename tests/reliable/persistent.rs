//! `--persistent`: programs that stay loaded.

use super::*;

/// A program in the shell. Before each answer it runs `$2`, which may use `$id` and `$job`.
const PROGRAM: &str = r#"
echo "start $FANPIPE_SLOT" >> starts
eval "$1"
echo '{"fanpipe":1}'
while read -r line; do
    id=${line#*:}; id=${id%%,*}; job=${line%\"*}; job=${job##*\"}
    eval "$2"
    echo "{\"id\":$id,\"output\":\"got $job\"}"
done
echo end >> starts
"#;

/// Starts a worker, with shell code for its start and for each job.
fn worker(scene: &Scene, flags: &str, at_start: &str, for_job: &str) -> Tool {
    if !scene.path("program").exists() {
        scene.write("program", PROGRAM);
    }
    let [at_start, for_job] = [at_start, for_job].map(|code| shlex::try_quote(code).unwrap());
    scene.start(format!("consumer {flags} --persistent -- sh program {at_start} {for_job}"))
}

fn results(jobs: impl IntoIterator<Item = u32>) -> String {
    jobs.into_iter().map(|job| format!("got {job}\n")).collect()
}

#[test]
fn each_slot_starts_once_and_stray_lines_are_not_results() {
    let (scene, port) = (scene(), free_port());
    let noise = r#"echo banner; echo "{\"id\":$job}"; echo "$line"; echo warning >&2"#;
    let worker = worker(&scene, &format!("-b {port} -j 2 --until-done"), "echo loading", noise);
    let ended = scene.feed(format!("producer -c {port} -k"), numbers(0..2000)).finish();
    assert_eq!(ended.exits(0).output, results(0..2000));
    let ended = worker.finish().exits(0).logs("loading\n").logs("{\"id\":1999}\n").logs("warning");
    assert_eq!(ended.output, "");
    assert_eq!(sorted(&scene.read("starts")), "end\nend\nstart 1\nstart 2\n");
}

#[test]
fn only_the_jobs_that_crash_hang_or_answer_with_an_error_fail() {
    let (scene, port) = (scene(), free_port());
    let trouble = r#"case $job in
        500) exit 3;;
        1000) sleep 100;;
        1500) echo "{\"id\":$id,\"error\":\"no good\"}"; continue;;
    esac"#;
    let _worker = worker(&scene, &format!("-b {port} --timeout 2s"), "", trouble);
    let producer = scene.feed(format!("producer -c {port} -k --failed failed"), numbers(0..2000));
    let ended = producer.finish().exits(1).counts("1997 done, 3 failed");
    for (job, reason) in [(500, "exit status 3"), (1000, "timed out after 2s"), (1500, "no good")] {
        let line = ended.log.lines().find(|line| line.contains(&format!("\"{job}\" failed")));
        assert!(line.unwrap().contains(reason), "{}", ended.log);
    }
    assert_eq!(ended.output, results((0..2000).filter(|job| job % 500 != 0 || *job == 0)));
    assert_eq!(scene.read("failed"), "500\n1000\n1500\n");
}

#[test]
fn wrong_ids_and_oversize_lines_spoil_no_result() {
    let (scene, port) = (scene(), free_port());
    let trouble = r#"case $job in
        1) echo '{"id":7,"output":"wrong"}'; last=$id;;
        2) echo "{\"id\":$last,\"output\":\"wrong\"}";;
        3) head -c 100000000 /dev/zero; echo;;
        4) printf '{"output":"%05000d","id":%s}\n' 0 $id; continue;;
    esac"#;
    let worker = worker(&scene, &format!("-b {port} --max-size 4000"), "", trouble);
    let ended = scene.feed(format!("producer -c {port} -k"), numbers(0..6)).finish();
    assert_eq!(
        ended.exits(1).logs("its answer is over --max-size").output,
        results([0, 1, 2, 3, 5])
    );
    assert!(worker.peak_megabytes() < 40, "{} MB", worker.peak_megabytes());
    worker.interrupt().exits(0).logs("answered id 7, which no").logs("dropped a line");
}

#[test]
fn answers_may_come_in_any_order() {
    let (scene, port) = (scene(), free_port());
    // It holds an answer back whenever the next request has already arrived.
    scene.write(
        "swap",
        r#"echo '{"fanpipe":1}'
        answer() { [[ $1 =~ ([0-9]+),\"job\":\"(.*)\" ]]; echo "{\"id\":${BASH_REMATCH[1]},\"output\":\"got ${BASH_REMATCH[2]}\"}"; }
        while read -r one; do
            if read -r -t 0 && read -r two; then answer "$two"; : > swapped; fi
            answer "$one"
        done"#,
    );
    let _worker = scene.start(format!("consumer -b {port} --persistent -- bash swap"));
    let ended = scene.feed(format!("producer -c {port} -k"), numbers(0..5000)).finish();
    assert_eq!(ended.exits(0).output, results(0..5000));
    assert!(scene.path("swapped").exists());
}

#[test]
fn a_killed_worker_leaves_all_results_once_and_in_order() {
    let scene = scene();
    let (_device, input, output) = scene.device("--wait-for 3");
    let kill = r#"[ "$job" = 3000 ] && mkdir killed 2>/dev/null && kill -9 $PPID"#;
    let _workers = [(); 3].map(|()| worker(&scene, &format!("-c {output}"), "", kill));
    let ended = scene.feed(format!("producer -c {input} -k"), numbers(0..6000)).finish();
    assert_eq!(ended.exits(0).output, results(0..6000));
    assert!(scene.path("killed").exists());
}

#[test]
fn a_slow_start_fails_nothing_and_holds_no_job() {
    let (scene, port) = (scene(), free_port());
    let mut producer = scene.start(format!("producer -b {port} -k --peer-timeout 1s"));
    let flags = format!("-c {port} --timeout 1s --peer-timeout 1s");
    let slow = worker(&scene, &flags, "until [ -e go ]; do sleep 0.05; done", "");
    producer.write(&numbers(0..10));
    worker(&scene, &format!("{flags} -n 10"), "", "").finish().exits(0);
    slow.await_log("it may not have flushed its stdout");
    scene.write("go", "");
    producer.feed_and_close(std::io::Cursor::new(numbers(10..20)));
    assert_eq!(producer.finish().exits(0).output, results(0..20));
}

#[test]
fn a_program_that_ends_between_jobs_is_started_again_at_no_cost() {
    let (scene, port) = (scene(), free_port());
    let last = r#"echo "{\"id\":$id,\"output\":\"got $job\"}"; sleep 0.02; exit"#;
    let _worker = worker(&scene, &format!("-b {port}"), "", last);
    let ended = scene.feed(format!("producer -c {port} -k"), numbers(0..10)).finish();
    assert_eq!(ended.exits(0).output, results(0..10));
}

#[test]
fn a_program_that_never_gets_ready_is_refused() {
    for (at_start, says) in
        [("exit 4", "(exit status 4) before it"), (r#"echo '{"fanpipe":2}'"#, "version 2")]
    {
        worker(&scene(), "-b 0", at_start, "").finish().exits(2).logs(says);
    }
}

#[test]
fn a_signal_does_not_wait_for_all_that_was_sent_ahead() {
    let (scene, port) = (scene(), free_port());
    let _producer = scene.feed(format!("producer -b {port}"), numbers(0..5000));
    let slow = "[ $job -lt 3000 ] || { echo $job >> slow; sleep 0.5; }";
    let worker = worker(&scene, &format!("-c {port}"), "", slow);
    eventually("a slow job", || scene.path("slow").exists());
    let ended = worker.interrupt().exits(0);
    assert!(
        scene.read("slow").lines().count() < 10 && !ended.log.contains("failed"),
        "{}",
        ended.log
    );
}

#[test]
fn a_signal_during_loading_loses_no_job_in_plain_mode() {
    let (scene, port) = (Scene::new(), free_port());
    let worker = worker(
        &scene,
        &format!("-b {port} -n 5 --linger 1m"),
        "until [ -e go ]; do sleep 0.01; done",
        "",
    );
    scene.feed(format!("producer -c {port}"), numbers(0..5)).finish().exits(0);
    eventually("the queue", || {
        scene.run("fanpipe top --once --json").output.contains(r#""queue":5"#)
    });
    worker.signal(Signal::TERM);
    worker.await_log("stopping");
    scene.write("go", "");
    assert_eq!(worker.finish().exits(0).output, results(0..5));
}

#[test]
fn only_the_slots_number_can_be_an_argument() {
    let scene = scene();
    scene.run("consumer -b 0 --persistent -- cat {}").exits(2).logs("{%} is its only placeholder");
    let _worker = worker(&scene, "-b 0 -j 2", "touch slot{%}", "");
    eventually("both slots", || scene.path("slot1").exists() && scene.path("slot2").exists());
}

#[test]
fn the_worker_prints_or_forwards_the_results_in_any_mode() {
    for mode in ["plain", "reliable"] {
        let (scene, port, next) = (Scene::in_mode(mode), free_port(), free_port());
        let last = worker(&scene, &format!("-b {next} -n 300"), "", "");
        let _first = worker(&scene, &format!("-b {port} --forward {next}"), "", "");
        scene.feed(format!("producer -c {port}"), numbers(0..300)).finish().exits(0);
        let expected = results(0..300).replace("got", "got got");
        assert_eq!(sorted(&last.finish().exits(0).output), sorted(&expected));
    }
}
