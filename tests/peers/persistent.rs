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
    let package = shlex::try_quote(concat!(env!("CARGO_MANIFEST_DIR"), "/python")).unwrap();
    format!("env PYTHONPATH={package} python3 -m fanpipe {target}")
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
