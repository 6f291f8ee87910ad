//! Jobs that are fetched early.

use super::*;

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

/// Microseconds each way, for a round trip of 80 ms.
const FAR: Range<u64> = 39_000..41_000;

#[test]
fn a_slow_link_to_the_workers_or_to_the_producer_costs_little() {
    let plans = [
        (WorkerPlan::of(4, |_, _| millis(20)), 200),
        (WorkerPlan::of(4, |_, _| millis(50)), 80),
        (WorkerPlan::of(1, |_, _| millis(250)), 4),
        (WorkerPlan::of(4, |_, rng| millis(rng.u64(1..100))), 80),
    ];
    for (plan, per_second) in plans {
        for (far_layer, workers) in [(1, 1), (2, 1), (1, 5), (2, 5)] {
            let mut layers = relayed_layers(10_000, vec![plan.clone(); workers]);
            layers[far_layer].latency = FAR;
            let mut world = World::new(layers, 1);
            world.run_for(millis(1500)).unwrap();
            let (done, ideal) =
                (done_in(&mut world, millis(5000)), 5 * per_second * workers as u64);
            assert!(done * 10 >= ideal * 9, "{done} of {ideal}, with layer {far_layer} far");
        }
    }
}

#[test]
fn a_new_worker_waits_only_once_for_a_far_producer() {
    let mut layers = relayed_layers(1000, [WorkerPlan::of(4, |_, _| millis(20))]);
    layers[1].latency = FAR;
    let mut world = World::new(layers, 1);
    while world.checker.starts == 0 {
        world.run_for(millis(1)).unwrap();
    }
    world.run_for(millis(1010)).unwrap();
    // The slots could start 204 jobs in this time, and each wait of 80 ms costs 16.
    assert!(world.checker.starts >= 184, "{}", world.checker.starts);
}

#[test]
fn uneven_workers_finish_close_to_the_ideal_time() {
    let (quick, slow) = (WorkerPlan::of(1, |_, _| millis(9)), WorkerPlan::of(1, |_, _| millis(90)));
    on_both_routes(400, &[quick.clone(), quick.clone(), quick, slow], |mut world, _| {
        // The ideal is 1161 ms, and connecting takes up to 200.
        assert_eq!(done_in(&mut world, millis(200 + 1161 * 11 / 10)), 400);
    });
}

#[test]
fn long_jobs_are_not_fetched_early_even_after_a_stall() {
    let mut world = direct(ProducerPlan::of(1000), [WorkerPlan::of(32, |_, _| millis(5000))]);
    world.run_for(millis(5000)).unwrap();
    world.freeze(0, millis(1500));
    for _ in 0..200 {
        world.run_for(millis(100)).unwrap();
        assert_eq!(world.with_worker(1, |worker, _| worker.scheduler.queued().messages), 0);
    }
}

#[test]
fn the_early_jobs_of_a_dead_producer_do_not_start() {
    let mut layers = relayed_layers(1000, [WorkerPlan::of(1, |_, _| millis(20))]);
    layers.remove(1);
    layers[1].latency = FAR;
    let mut world = World::new(layers, 1);
    world.run_for(millis(2000)).unwrap();
    assert!(world.with_worker(1, |worker, _| worker.scheduler.queued().messages) > 0);
    world.kill(0, millis(9000));
    world.run_for(millis(42)).unwrap();
    let starts = world.checker.starts;
    world.run_for(millis(1000)).unwrap();
    assert_eq!(world.checker.starts, starts);
}
