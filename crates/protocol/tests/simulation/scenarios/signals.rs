//! Workers that are told to stop, or are suspended.

use super::*;

/// Two workers, of which the first, on host 1, runs all four jobs.
fn two_workers() -> World {
    let mut world = direct(ProducerPlan::of(4), vec![WorkerPlan::of(4, |_, _| millis(10_000)); 2]);
    world.freeze(2, millis(600));
    world.run_for(millis(500)).unwrap();
    assert_eq!(running(&mut world, 1), 4);
    world
}

#[test]
fn jobs_that_are_signalled_along_with_their_worker_use_up_no_try() {
    for jobs_first in [true, false] {
        let mut world = two_workers();
        for is_for_jobs in [jobs_first, !jobs_first] {
            world.with_worker(1, |worker, now| match is_for_jobs {
                true => worker.signal_jobs(now),
                false => worker.signal(now),
            });
            world.run_for(millis(300)).unwrap();
        }
        assert_eq!(done_in(&mut world, millis(10_500)), 4);
    }
}

#[test]
fn jobs_that_are_signalled_by_themselves_fail() {
    let mut world = two_workers();
    world.with_worker(1, |worker, now| worker.signal_jobs(now));
    world.run_for(millis(1100)).unwrap();
    assert_eq!(world.checker.failed.len(), 4);
}

#[test]
fn jobs_pause_with_their_worker() {
    let mut world = two_workers();
    world.suspend(1, millis(700));
    assert_eq!(done_in(&mut world, millis(10_000)), 0);
    assert_eq!((done_in(&mut world, millis(1000)), world.checker.reruns), (4, 0));
}

#[test]
fn jobs_that_were_given_up_during_a_suspension_are_ended() {
    let mut world = two_workers();
    world.suspend(1, millis(5000));
    world.run_for(millis(5100)).unwrap();
    assert_eq!([running(&mut world, 1), running(&mut world, 2)], [0, 4]);
}
