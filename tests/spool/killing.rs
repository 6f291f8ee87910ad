//! `cancel --kill`.

use super::*;

/// For the job `hang`, it starts a child that ignores SIGTERM, and itself exits 0 on that signal.
const WORK: &str = r#"
work() {
    [ "$1" = hang ] || return 0
    trap 'echo term >> signals; exit 0' TERM
    sh -c 'trap "" TERM; echo $$ >> pids; while [ -e spool ]; do sleep 0.05; done' &
    wait
}
if [ $# = 1 ]; then work "$1"; echo "$1"; exit; fi
echo '{"fanpipe":1}'
while read -r line; do
    case $line in *hang*) work hang ;; esac
    echo "{\"id\":$(echo "$line" | grep -o '[0-9]\{10\}'),\"output\":\"fine\"}"
done
"#;

#[test]
fn kill_ends_the_process_group_and_the_job_is_not_tried_again() {
    for (has_relay, command) in
        [(false, "-- sh work {}"), (true, "-- sh work {}"), (true, "--persistent -- sh work")]
    {
        let (spool, _device) = SpoolDevice::running("--tries 3");
        spool.scene.write("work", WORK);
        let port = if has_relay { free_port() } else { spool.output };
        let _relay = has_relay.then(|| {
            spool.scene.start(format!("device --in-connect {} --out {port}", spool.output))
        });
        let _worker = spool.scene.start(format!("consumer -c {port} {command}"));
        let id = spool.submit("hang\nhang\n");
        eventually("the child", || spool.scene.read("pids").ends_with('\n'));
        let pid = spool.scene.read("pids");

        spool.command("cancel", &format!("{id} --kill")).exits(0).logs("2 jobs cancelled");
        eventually("the child's end", || !is_running(pid.trim()));
        spool.command("wait", &spool.submit("other\n")).exits(0);
        assert_eq!((spool.scene.read("pids"), &*spool.scene.read("signals")), (pid, "term\n"));
        assert_eq!(spool.listed(&id)["cancelled"], 2);
    }
}

#[test]
fn kill_spares_the_jobs_of_other_submissions() {
    let (spool, _device) = SpoolDevice::running("");
    let [mistake, wanted] = ["a\n", "b\n"].map(|job| spool.submit(job));
    let worker = spool.consume(&format!("-j 2 --until-done {WAIT_FOR_GO}"));
    spool.await_counts(&mistake, [0, 1, 0, 0]);
    spool.await_counts(&wanted, [0, 1, 0, 0]);
    spool.command("cancel", &mistake).exits(0);
    spool.command("cancel", &format!("--kill {mistake}")).exits(0);
    spool.scene.write("go", "");
    assert_eq!(worker.finish().exits(0).output.matches('b').count(), 1);
    spool.await_counts(&wanted, [0, 0, 1, 0]);
}

#[test]
fn kill_exits_1_if_the_command_cannot_be_reached() {
    let (spool, device) = SpoolDevice::running("--peer-timeout 60s");
    let (id, worker) = (spool.submit("job\n"), spool.consume(WAIT_FOR_GO));
    spool.await_counts(&id, [0, 1, 0, 0]);
    worker.signal(Signal::STOP);
    spool.command("cancel", &format!("--kill {id}")).exits(1).logs("1 job may still be running");
    drop(device);
    spool.command("cancel", &format!("--kill {id}")).exits(1).logs("no device is running");
}
