//! Jobs that fail, and workers that are at fault.

use super::*;

#[test]
fn a_full_parking_list_does_not_stop_a_working_worker() {
    // Every third job fails once on the quick worker, and then waits for the stuck one.
    let quick = WorkerPlan {
        ending: |job, _| Ending::Failure.when(job.id.position % 3 == 0 && job.history.attempt == 1),
        ..WorkerPlan::of(1, |_, _| millis(1))
    };
    let stuck = WorkerPlan::of(1, |_, _| millis(60_000));
    let mut world = direct(ProducerPlan { tries: 2, ..ProducerPlan::of(3000) }, [quick, stuck]);
    world.run_for(millis(20_000)).unwrap();
    let left = 3000 - world.checker.done;
    assert!((250..=257).contains(&left), "{left} are left, and not just the parked ones");
}

#[test]
fn retries_that_fail_again_do_not_make_their_worker_look_broken() {
    let quick = WorkerPlan {
        ending: |job, _| Ending::Failure.when(job.id.position % 2 == 0),
        ..WorkerPlan::of(1, |_, _| millis(1))
    };
    let stuck = WorkerPlan::of(1, |_, _| millis(600_000));
    let mut world = direct(ProducerPlan { tries: 2, ..ProducerPlan::of(1000) }, [quick, stuck]);
    assert!(done_in(&mut world, millis(30_000)) >= 499);
}

#[test]
fn a_worker_that_is_at_fault_hands_its_jobs_back_and_backs_off() {
    let healthy = WorkerPlan::of(1, |_, _| millis(100));
    let faulty =
        WorkerPlan { ending: |_, _| Ending::WorkerFault, ..WorkerPlan::of(1, |_, _| millis(1)) };
    on_both_routes(100, &[healthy, faulty], |mut world, _| {
        assert_eq!(done_in(&mut world, millis(11_000)), 100);
        assert!(world.checker.reruns < 12, "{}", world.checker.reruns);
    });
}

#[test]
fn a_job_that_a_faulty_worker_has_handed_back_waits_for_a_busy_one() {
    let busy = WorkerPlan::of(1, |_, _| millis(20_000));
    let faulty =
        WorkerPlan { ending: |_, _| Ending::WorkerFault, ..WorkerPlan::of(1, |_, _| millis(1)) };
    on_both_routes(2, &[busy, faulty], |mut world, _| {
        assert_eq!(done_in(&mut world, millis(45_000)), 2);
        assert!(world.checker.reruns <= 2, "{}", world.checker.reruns);
    });
}

#[test]
fn a_worker_uses_fewer_slots_for_a_while_after_a_fault() {
    let worker = WorkerPlan {
        ending: |job, _| Ending::WorkerFault.when(job.id.position == 1 && job.history.attempt == 1),
        ..WorkerPlan::of(8, |job, _| millis(if job.id.position == 1 { 10 } else { 60_000 }))
    };
    let mut world = direct(ProducerPlan::of(1000), [worker]);
    for (time, slots) in [(3000, 7), (9000, 8)] {
        world.run_for(millis(time)).unwrap();
        assert_eq!(running(&mut world, 1), slots);
    }
}
