//! The example worker in Python, which shows that `docs/reference/protocol.md` is enough to write a worker.

use crate::script;
use crate::support::*;

#[test]
fn the_python_worker_does_jobs_and_reports_failures() {
    let scene = Scene::in_default_mode();
    let (_device, input, output) = scene.device("");
    let worker = scene.start(format!("{} {}", script("examples/worker.py"), tcp(output)));

    let ended = scene.feed(format!("producer -c {input} -k"), b"one\n\xff\ntwo\n").finish();
    let ended = ended.exits(1).logs("failed on python").counts("2 done, 1 failed");
    assert_eq!(ended.output, "ONE\nTWO\n");
    scene.run(format!("producer -c {input} --topic a --message b")).exits(0);
    worker.await_output("A\tB\n");
}

#[test]
fn the_python_worker_serves_one_bound_producer_after_another() {
    let (scene, port) = (Scene::in_default_mode(), free_port());
    let _worker = scene.start(format!("{} {}", script("examples/worker.py"), tcp(port)));
    for mode in ["auto", "reliable", "auto"] {
        let producer = scene.feed(format!("producer -b {port} -k -m {mode}"), numbers(0..500));
        assert_eq!(producer.finish().exits(0).output, numbers(0..500));
    }
}
