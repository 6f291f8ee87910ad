//! Pipelines built to show one rule of scheduling each. Without its rule, each test fails.

use std::time::Duration;

use crate::plan::NodePlan::{Producer, Worker};
use crate::plan::{Layer, ProducerPlan, WorkerPlan, millis};
use crate::world::World;

/// Host 0 is the producer, and the workers follow.
fn direct(producer: ProducerPlan, workers: impl IntoIterator<Item = WorkerPlan>) -> World {
    let workers = Layer::nearby(workers.into_iter().map(Worker));
    World::new(vec![Layer::nearby([Producer(producer)]), workers], 1)
}

#[test]
fn quick_jobs_do_not_wait_for_the_network() {
    let worker = WorkerPlan::of(1, |_, _| Duration::from_micros(200));
    let mut world = direct(ProducerPlan::of(10_000), [worker]);
    world.run_for(millis(1200)).unwrap();
    // A round trip takes as long as a job, so only 2500 would be done without fetching early.
    assert!(world.checker.done > 4500, "{}", world.checker.done);
}

#[test]
fn early_jobs_do_not_wait_behind_a_long_one() {
    let worker = WorkerPlan::of(1, |job, _| millis(if job.id.position == 100 { 9000 } else { 1 }));
    let mut world = direct(ProducerPlan::of(200), [worker.clone(), worker]);
    world.run_for(millis(1000)).unwrap();
    assert_eq!(world.checker.done, 199);
}

#[test]
fn a_full_parking_list_does_not_stop_a_working_worker() {
    // Every third job fails once on the quick worker, and then waits for the stuck one.
    let quick = WorkerPlan {
        fails: |job, _| job.id.position % 3 == 0 && job.history.attempt == 1,
        ..WorkerPlan::of(1, |_, _| millis(1))
    };
    let stuck = WorkerPlan::of(1, |_, _| millis(60_000));
    let mut world = direct(ProducerPlan { tries: 2, ..ProducerPlan::of(3000) }, [quick, stuck]);
    world.run_for(millis(20_000)).unwrap();
    let left = 3000 - world.checker.done;
    assert!((250..=257).contains(&left), "{left} are left, and not just the parked ones");
}
