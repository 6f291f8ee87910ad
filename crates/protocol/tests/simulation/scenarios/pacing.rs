//! `--interval`.

use super::*;
use fanpipe_protocol::worker::Grouping;

fn paced(interval: Duration) -> ProducerPlan {
    ProducerPlan { interval: Some(interval), tries: 5, ..ProducerPlan::of(20_000) }
}

/// A producer, a device and workers, in the order of their hosts.
fn paced_layers(interval: Duration, workers: &[WorkerPlan]) -> Vec<Layer> {
    let mut layers = relayed_layers(0, workers.to_vec());
    layers[0] = Layer::nearby([Producer(paced(interval))]);
    layers
}

/// Runs `test` with an interval of 100 ms, without a device and with one.
fn on_both_routes(workers: &[WorkerPlan], test: impl Fn(World)) {
    test(direct(paced(millis(100)), workers.to_vec()));
    test(World::new(paced_layers(millis(100), workers), 1));
}

/// The most starts that any one second has had.
fn busiest_second(world: &World) -> usize {
    let times = &world.checker.start_times;
    let from =
        |first: usize| times[first..].partition_point(|&time| time <= times[first] + millis(1000));
    (0..times.len()).map(from).max().unwrap_or(0)
}

fn starts_in(world: &mut World, time: Duration) -> usize {
    let before = world.checker.start_times.len();
    world.run_for(time).unwrap();
    world.checker.start_times.len() - before
}

/// Checks that the pipeline has kept to an interval of 100 ms, and now makes full use of it.
#[track_caller]
fn assert_steady(world: &mut World) {
    world.run_for(millis(1500)).unwrap();
    let starts = starts_in(world, millis(5000));
    assert!((49..=51).contains(&starts), "{starts} starts");
    assert!(busiest_second(world) <= 11, "{} in one second", busiest_second(world));
}

#[test]
fn retries_take_their_turns() {
    let ending =
        |job: &fanpipe_protocol::Jobs, _: &mut _| Ending::Failure.when(job.history.attempt < 3);
    let worker = WorkerPlan { ending, ..WorkerPlan::of(30, |_, _| millis(1100)) };
    on_both_routes(&vec![worker; 3], |mut world| assert_steady(&mut world));
}

#[test]
fn slow_jobs_start_in_every_interval_however_they_are_grouped() {
    for grouping in [Grouping::Batch(1), Grouping::Batch(10), Grouping::Stream] {
        for is_extensible in [true, false] {
            let slow = WorkerPlan::of(4, |_, _| millis(750));
            let worker = WorkerPlan { grouping, is_extensible, ..slow };
            on_both_routes(&vec![worker; 3], |mut world| assert_steady(&mut world));
        }
    }
}

#[test]
fn no_burst_follows_the_stall_of_any_tool() {
    let workers = vec![WorkerPlan::of(50, |_, _| millis(20)); 3];
    for stalled in [0..1, 1..2, 2..3, 2..5] {
        // Only the longer stall makes the peers give up.
        for stall in [millis(1450), millis(3000)] {
            let mut world = World::new(paced_layers(millis(100), &workers), 1);
            world.run_for(millis(2000)).unwrap();
            stalled.clone().for_each(|host| world.freeze(host, stall));
            world.run_for(stall).unwrap();
            assert_steady(&mut world);
        }
    }
}

#[test]
fn workers_that_stall_before_their_first_jobs_start_none_of_the_pile() {
    let mut world =
        World::new(paced_layers(millis(100), &vec![WorkerPlan::of(50, |_, _| millis(20)); 3]), 1);
    world.freeze(0, millis(500));
    world.run_for(millis(500)).unwrap();
    (2..5).for_each(|host| world.freeze(host, millis(1450)));
    world.run_for(millis(1450)).unwrap();
    // Only the newest job can be on time.
    assert!(starts_in(&mut world, millis(1)) <= 1);
    assert_steady(&mut world);
}

#[test]
fn no_interval_is_spent_on_a_far_worker_that_is_busy() {
    let workers = [WorkerPlan::of(1, |_, _| millis(700)), WorkerPlan::of(20, |_, _| millis(700))];
    let mut layers = paced_layers(millis(100), &workers);
    layers[2].latency = 39_000..41_000;
    assert_steady(&mut World::new(layers, 1));
}

#[test]
fn jobs_that_were_fetched_early_do_not_start_together() {
    // The quick jobs make the worker fetch early. Then all its slots are busy until the same moment.
    let worker = WorkerPlan::of(8, |job, _| match job.id.position {
        position @ 200..208 => millis(300 - (position - 200) * 10),
        _ => millis(20),
    });
    let mut layers = paced_layers(millis(10), &[worker]);
    layers[2].latency = 79_000..81_000;
    let mut world = World::new(layers, 1);
    world.run_for(millis(6000)).unwrap();
    assert!((100..=105).contains(&busiest_second(&world)), "{}", busiest_second(&world));
}

#[test]
fn parked_retries_do_not_start_together() {
    // Their retries wait for the only other worker, whose slots all become free at once.
    let ending = |job: &fanpipe_protocol::Jobs, _: &mut _| {
        Ending::Failure.when((30..38).contains(&job.id.position))
    };
    let failing = WorkerPlan { ending, ..WorkerPlan::of(30, |_, _| millis(1000)) };
    let busy = WorkerPlan::of(8, |job, _| millis(if job.id.position < 30 { 6000 } else { 10 }));
    on_both_routes(&[failing, busy], |mut world| {
        let host = world.host_count() - 1;
        world.run_for(millis(5900)).unwrap();
        for _ in 0..2 {
            world.freeze(host, millis(1000));
            world.run_for(millis(1001)).unwrap();
        }
        assert_steady(&mut world);
    });
}

#[test]
fn retries_that_wait_for_a_slow_worker_use_no_interval() {
    let ending =
        |job: &fanpipe_protocol::Jobs, _: &mut _| Ending::Failure.when(job.id.position % 3 == 1);
    let failing = WorkerPlan { ending, ..WorkerPlan::of(30, |_, _| millis(1000)) };
    for is_extensible in [true, false] {
        let slow = WorkerPlan { is_extensible, ..WorkerPlan::of(1, |_, _| millis(2000)) };
        assert_steady(&mut direct(paced(millis(100)), [failing.clone(), slow]));
    }
}

#[test]
fn a_late_job_does_not_wait_out_a_long_interval() {
    let mut world = direct(paced(millis(10_000)), [WorkerPlan::of(1, |_, _| millis(1))]);
    world.run_for(millis(10_000)).unwrap();
    world.freeze(1, millis(1000));
    assert_eq!(starts_in(&mut world, millis(1100)), 1);
    assert_eq!(starts_in(&mut world, millis(9800)), 0);
}

#[test]
fn short_intervals_and_far_workers_keep_the_rate() {
    let cases = [
        (Duration::from_micros(250), WorkerPlan::of(2, |_, _| Duration::from_micros(100)), 50..150),
        (millis(10), WorkerPlan::of(4, |_, _| millis(20)), 39_000..41_000),
    ];
    for (interval, worker, latency) in cases {
        let mut layers = paced_layers(interval, &[worker]);
        layers[2].latency = latency;
        let mut world = World::new(layers, 1);
        world.run_for(millis(1500)).unwrap();
        let share = interval.mul_f64(starts_in(&mut world, millis(2000)) as f64 / 2.0);
        assert!((millis(980)..millis(1020)).contains(&share), "{share:?} at {interval:?}");
    }
}

#[test]
fn a_paced_producer_keeps_its_rate_beside_a_flood() {
    let mut layers = paced_layers(millis(100), &[WorkerPlan::of(4, |_, _| millis(30))]);
    layers[0].nodes.push(Producer(ProducerPlan::of(20_000)));
    let mut world = World::new(layers, 1);
    world.run_for(millis(10_000)).unwrap();
    let done = world.with_producer(0, |producer| producer.settled_in_order);
    assert!((70..=100).contains(&done), "{done} are done");
}
