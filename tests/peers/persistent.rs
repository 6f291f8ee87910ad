//! Programs in Python and JavaScript under `--persistent`.

use crate::script;
use crate::support::*;

/// Starts a worker with two slots, and returns what a producer makes of `input`.
fn run(scene: &Scene, program: &str, input: impl Into<Vec<u8>>) -> Ended {
    let port = free_port();
    let _worker = scene.start(format!("consumer -c {port} -j 2 --persistent -- {program}"));
    scene.feed(format!("producer -b {port} -k"), input).finish()
}

fn python(target: &str) -> String {
    with_python_package(&format!("python3 -m fanpipe {target}"))
}

#[test]
fn the_javascript_example_does_jobs_and_reports_failures() {
    let scene = Scene::in_mode("reliable");
    let ended = run(&scene, &script("examples/persistent.mjs"), b"a b\n\xff\n \n\"c\"\n");
    let ended = ended.exits(1).logs("not one frame of UTF-8 text").counts("3 done, 1 failed");
    assert_eq!(ended.output, "2\n0\n1\n");
}

#[test]
fn a_python_function_that_prints_gets_its_results_back_in_order() {
    let scene = Scene::in_mode("reliable");
    scene.write("work.py", "def run(job):\n    print(job, end='')\n    return int(job) + 1\n");
    let input = format!("{}x\n{}", numbers(0..2000), numbers(2000..4000));
    let ended = run(&scene, &python("work:run"), input).exits(1);
    let ended = ended.logs("ValueError: invalid literal").counts("4000 done, 1 failed");
    assert_eq!(ended.output, numbers(1..4001));
}

#[test]
fn a_python_function_gets_bytes_that_are_not_text() {
    let ended = run(&Scene::in_mode("reliable"), &python("builtins:ascii"), b"a\xff\n");
    assert_eq!(ended.exits(0).output, "'a\\udcff'\n");
}

#[test]
fn numpy_values_are_written_as_json() {
    let scene = Scene::in_mode("reliable");
    scene.write("work.py", "from numpy import *\ndef run(job): return eval(job)\n");
    let jobs = "eye(2, dtype='f4')\n{int8(1): [bool_(1), float32(0.5)]}\narray(['2020-01-02'], 'M8[ns]')\n";
    let expected =
        "[[1.0,0.0],[0.0,1.0]]\n{\"1\":[true,0.5]}\n[\"2020-01-02T00:00:00.000000000\"]\n";
    assert_eq!(run(&scene, &python("work:run"), jobs).exits(0).output, expected);
}

#[test]
fn slow_jobs_that_were_sent_ahead_reach_the_other_slot() {
    let scene = Scene::in_mode("reliable");
    // Each of the last two jobs ends only once both have started.
    let source = "import glob, time\ndef run(job):\n    if int(job) >= 5000:\n        \
        open(f'slow{job}', 'w')\n        while len(glob.glob('slow*')) < 2: time.sleep(0.01)\n    \
        return job\n";
    scene.write("work.py", source);
    let ended = run(&scene, &python("work:run"), numbers(0..5002));
    assert_eq!(ended.exits(0).output, numbers(0..5002));
}
