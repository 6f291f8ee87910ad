//! The delay before a retry, and the limit on failed jobs.

use super::*;

#[test]
fn the_delay_doubles_up_to_64_times_and_holds_up_no_other_job() {
    let worker = WorkerPlan {
        ending: |job, _| Ending::Failure.when(job.id.position == 1),
        ..WorkerPlan::of(1, |job, _| millis(if job.id.position == 1 { 1000 } else { 1 }))
    };
    let plan = ProducerPlan { tries: 10, retry_delay: millis(2000), ..ProducerPlan::of(100) };
    let mut world = direct(plan, [worker]);
    assert_eq!(done_in(&mut world, millis(1500)), 99);

    let mut failed_at = 1000;
    for factor in [1, 2, 4, 8, 16, 32, 64, 64, 64] {
        let starts = world.checker.starts;
        while world.checker.starts == starts {
            world.run_for(millis(20)).unwrap();
        }
        let started_at = world.elapsed().as_millis();
        let (waited, delay) = (started_at - failed_at, 2000 * factor);
        assert!((delay - 30..delay * 5 / 4 + 50).contains(&waited), "{waited} ms for {delay}");
        failed_at = started_at + 1000;
    }
}

#[test]
fn jobs_that_failed_together_return_at_different_times() {
    let worker = WorkerPlan {
        ending: |job, _| Ending::Failure.when(job.history.attempt == 1),
        ..WorkerPlan::of(100, |job, _| millis(1000 + job.id.position))
    };
    let plan = ProducerPlan { tries: 2, retry_delay: millis(40_000), ..ProducerPlan::of(100) };
    let mut world = direct(plan, [worker]);
    assert_eq!(done_in(&mut world, millis(42_000)), 0);
    assert!((25..75).contains(&done_in(&mut world, millis(5000))));
}

#[test]
fn a_job_whose_worker_was_lost_is_not_delayed() {
    let worker = WorkerPlan::of(1, |_, _| millis(1000));
    let plan = ProducerPlan { tries: 2, retry_delay: millis(600_000), ..ProducerPlan::of(2) };
    let mut world = direct(plan, [worker.clone(), worker]);
    world.run_for(millis(500)).unwrap();
    world.kill(1, millis(600_000));
    assert_eq!(done_in(&mut world, millis(30_000)), 2);
}

#[test]
fn no_job_is_dealt_after_the_last_allowed_failure() {
    let worker = WorkerPlan {
        ending: |job, _| Ending::Failure.when(job.id.position % 5 == 0),
        ..WorkerPlan::of(1, |_, _| millis(100))
    };
    let plan = ProducerPlan { tries: 2, max_failures: Some(2), ..ProducerPlan::of(100) };
    let mut world = direct(plan, [worker]);
    assert_eq!(done_in(&mut world, millis(20_000)), 8);
    assert_eq!((world.checker.starts, &world.checker.failed[..]), (12, &[5, 10][..]));
}

#[test]
fn a_worker_starts_nothing_after_the_failure_that_stops_the_run() {
    use fanpipe_protocol::worker::Grouping;

    for (grouping, is_relayed, seed) in [Grouping::Batch(1), Grouping::Stream]
        .into_iter()
        .flat_map(|grouping| (0..40).map(move |seed| (grouping, seed % 2 == 0, seed)))
    {
        let worker = WorkerPlan {
            grouping,
            ending: |jobs, _| {
                Ending::Failure.when(crate::checker::ids(jobs).any(|id| id.position == 50))
            },
            ..WorkerPlan::of(1, |_, rng| Duration::from_micros(rng.u64(10..900)))
        };
        let mut layers = relayed_layers(0, [worker]);
        layers[0].nodes =
            vec![Producer(ProducerPlan { max_failures: Some(1), ..ProducerPlan::of(500) })];
        layers.last_mut().unwrap().latency = 50..3000;
        if !is_relayed {
            layers.remove(1);
        }
        let mut world = World::new(layers, seed);
        world.run_for(millis(3000)).unwrap();
        let started =
            world.with_worker(1 + usize::from(is_relayed), |worker, _| worker.started.clone());
        assert_eq!(started.last(), Some(&50), "seed {seed}");
    }
}

#[test]
fn jobs_that_go_back_after_a_failure_keep_their_order() {
    use fanpipe_protocol::worker::Grouping;

    for (grouping, seed) in [Grouping::Batch(1), Grouping::Stream]
        .into_iter()
        .flat_map(|grouping| (0..40).map(move |seed| (grouping, seed)))
    {
        let worker = WorkerPlan {
            grouping,
            ending: |job, _| Ending::Failure.when(job.id.position % 20 == 3),
            ..WorkerPlan::of(1, |_, rng| Duration::from_micros(rng.u64(10..900)))
        };
        let producer = ProducerPlan { max_failures: Some(5), ..ProducerPlan::of(500) };
        let workers = Layer { nodes: vec![Worker(worker)], latency: 50..100 * (seed + 1) };
        let mut world = World::new(vec![Layer::nearby([Producer(producer)]), workers], seed);
        world.run_for(millis(3000)).unwrap();
        let started = world.with_worker(1, |worker, _| worker.started.clone());
        assert_eq!(started, Vec::from_iter(1..=83), "seed {seed}");
    }
}
