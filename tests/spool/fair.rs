//! `--fair`.

use super::*;

fn lines(prefix: &str, count: u64) -> String {
    (0..count).map(|number| format!("{prefix}{number}\n")).collect()
}

#[test]
fn a_small_submission_takes_turns_with_a_large_one_that_is_under_way() {
    for (flags, small_jobs) in [("--fair", 10), ("", 0)] {
        let (spool, _device) = SpoolDevice::running(flags);
        let large = spool.submit(lines("large", 100_000));
        let worker = spool.consume(&format!("-n 30 {WAIT_FOR_GO}"));
        spool.await_counts(&large, [99_999, 1, 0, 0]);
        spool.submit(lines("small", 10));
        spool.scene.write("go", "");
        assert_eq!(worker.finish().exits(0).output.matches("small").count(), small_jobs);
    }
}

#[test]
fn a_newcomer_passes_many_large_submissions() {
    let (spool, _device) = SpoolDevice::running("--fair");
    (0..12).for_each(|_| drop(spool.submit(lines("large", 20_000))));
    spool.submit("small\n");
    assert!(spool.consume("-n 15 -- echo {}").finish().exits(0).output.contains("small"));
}

#[test]
fn each_submission_keeps_its_own_order_in_every_mode() {
    for mode in ["reliable", "plain"] {
        let (spool, _device) = SpoolDevice::running(&format!("--fair --out-mode {mode}"));
        let submissions = [("a", 60_000), ("b", 1), ("c", 30_000)];
        for (prefix, count) in submissions {
            spool.submit(lines(prefix, count));
        }
        let output = spool.consume(&format!("-m {mode} -n 90001")).finish().exits(0).output;
        for (prefix, count) in submissions {
            let own = output.split_inclusive('\n').filter(|line| line.starts_with(prefix));
            assert!(own.collect::<String>() == lines(prefix, count));
        }
        assert!(output.find("c0\n") < output.find("a59999\n"));
        spool.await_status(0, 0);
    }
}
