//! Whose turn it is, among workers and standard receivers.

use fanpipe_protocol::worker::Grouping;

use super::*;
use crate::plan::NodePlan::MixedDevice;

/// The jobs that each of two workers starts, if both are there before the producer.
fn shares(jobs: u64, worker: WorkerPlan) -> [Vec<u64>; 2] {
    let mut world = World::new(relayed_layers(jobs, [worker.clone(), worker]), 1);
    world.freeze(0, millis(500));
    world.run_to_end().unwrap();
    [2, 3].map(|host| world.with_worker(host, |worker, _| worker.started.clone()))
}

#[test]
fn a_short_backlog_goes_one_job_at_a_time() {
    assert_eq!(shares(6, WorkerPlan::of(8, |_, _| millis(100))), [[1, 3, 5], [2, 4, 6]]);
}

#[test]
fn a_long_backlog_goes_in_runs() {
    let [first, second] = shares(2000, WorkerPlan::of(2000, |_, _| millis(100)));
    let runs = first.chunk_by(|job, next| job + 1 == *next).count();
    assert!(
        runs < 400 && first.len().abs_diff(second.len()) < 200,
        "{runs} runs of {}",
        first.len()
    );
}

#[test]
fn workers_that_take_batches_get_runs() {
    let worker =
        WorkerPlan { grouping: Grouping::Batch(8), ..WorkerPlan::of(1, |_, _| millis(100)) };
    assert_eq!(shares(6, worker), [[1, 2, 3], [4, 5, 6]]);
}

/// Producers, a device with one standard receiver, and one worker whose jobs take 10 ms.
fn beside_a_standard_receiver(producers: impl IntoIterator<Item = ProducerPlan>) -> World {
    let layers = vec![
        Layer::nearby(producers.into_iter().map(Producer)),
        Layer { nodes: vec![MixedDevice { sender: None, receivers: 1 }], latency: 5000..5100 },
        Layer::nearby([Worker(WorkerPlan::of(1, |_, _| millis(10)))]),
    ];
    World::new(layers, 1)
}

#[test]
fn a_job_that_needs_an_outcome_waits_without_going_to_and_fro() {
    let mut world = beside_a_standard_receiver([ProducerPlan {
        needs_outcomes: true,
        ..ProducerPlan::of(100)
    }]);
    world.run_to_end().unwrap();
    assert_eq!((world.checker.done, world.checker.sent), (100, 0));
    assert!(world.checker.jobs_packets < 300, "{}", world.checker.jobs_packets);
}

#[test]
fn a_flood_to_a_standard_receiver_does_not_starve_such_jobs() {
    let needy = ProducerPlan { needs_outcomes: true, ..ProducerPlan::of(20) };
    let flood = ProducerPlan {
        mark: fanpipe_protocol::Load::new(50, u64::MAX),
        ..ProducerPlan::of(100_000)
    };
    let mut world = beside_a_standard_receiver([needy, flood]);
    world.run_for(millis(1000)).unwrap();
    assert!(world.with_producer(0, |producer| producer.has_ended));
    assert!(world.checker.sent > 1000, "{}", world.checker.sent);
}

#[test]
fn a_stalled_standard_receiver_keeps_no_job_from_the_others() {
    let mut world = beside_a_standard_receiver([ProducerPlan::of(100)]);
    world.stall_standard_receivers(1, millis(60_000));
    assert_eq!(done_in(&mut world, millis(5000)), 100);
}
