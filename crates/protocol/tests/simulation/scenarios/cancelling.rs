//! What a spool asks of its owner: to cancel jobs, and to say how many more it needs.

use fanpipe_protocol::{Event, Jobs};
use fastrand::Rng;

use super::*;
use crate::plan::random_layers;
use crate::producer::Producer;

const SECOND_EACH: fn(&Jobs, &mut Rng) -> Duration = |_, _| millis(1000);

fn cancel_at(world: &mut World, time: u64, before: u64) {
    world.run_for(millis(time)).unwrap();
    world.with_producer(0, |producer| producer.cancel(before));
}

#[test]
fn waiting_jobs_are_dropped_but_a_running_one_and_later_ones_finish() {
    let mut world = direct(ProducerPlan::of(10), [WorkerPlan::of(1, SECOND_EACH)]);
    cancel_at(&mut world, 700, 6);
    world.run_to_end().unwrap();
    assert_eq!((world.checker.done, &world.checker.dropped[..]), (5, &[2, 3, 4, 5, 6][..]));
}

fn kill_at(world: &mut World, time: u64, before: u64) {
    cancel_at(world, time, before);
    world.with_producer(0, |producer| producer.owner.handle_event(Event::Kill(producer.id)));
}

#[test]
fn killed_jobs_end_at_once_and_only_those_that_are_not_cancelled_run_again() {
    on_both_routes(3, &[WorkerPlan::of(3, |_, _| millis(60_000))], |mut world, _| {
        kill_at(&mut world, 700, 2);
        world.run_for(millis(100)).unwrap();
        assert_eq!(world.checker.dropped, [1, 2]);
        world.run_for(millis(61_000)).unwrap();
        assert_eq!((world.checker.starts, world.checker.done), (4, 1));
    });
}

#[test]
fn a_worker_without_the_extension_is_not_told_to_kill_and_finishes_its_job() {
    let worker = WorkerPlan { is_extensible: false, ..WorkerPlan::of(1, SECOND_EACH) };
    on_both_routes(1, &[worker], |mut world, _| {
        kill_at(&mut world, 700, 1);
        world.run_to_end().unwrap();
        assert_eq!((world.checker.starts, world.checker.done), (1, 1));
    });
}

#[test]
fn another_run_is_not_affected() {
    let mut world = direct(ProducerPlan::of(10), [WorkerPlan::of(1, SECOND_EACH)]);
    world.run_for(millis(700)).unwrap();
    world.with_producer(0, |producer| producer.owner.cancel(!producer.id, u64::MAX));
    world.run_to_end().unwrap();
    assert_eq!(world.checker.done, 10);
}

#[test]
fn a_running_job_is_dropped_if_its_worker_is_lost_even_from_the_middle_of_a_batch() {
    let mut world = direct(ProducerPlan::of(4), [WorkerPlan::of(4, SECOND_EACH)]);
    cancel_at(&mut world, 700, 2);
    world.kill(1, millis(10));
    world.run_to_end().unwrap();
    assert_eq!((world.checker.done, &world.checker.dropped[..]), (2, &[1, 2][..]));
}

#[test]
fn a_failure_is_final_while_a_delayed_retry_is_dropped() {
    let worker = WorkerPlan { ending: |_, _| Ending::Failure, ..WorkerPlan::of(1, SECOND_EACH) };
    let plan = ProducerPlan { tries: 5, retry_delay: millis(60_000), ..ProducerPlan::of(2) };
    let mut world = direct(plan, [worker]);
    cancel_at(&mut world, 1700, 2);
    world.run_to_end().unwrap();
    let checker = &world.checker;
    assert_eq!(
        (checker.starts, &checker.dropped[..], &checker.failed[..]),
        (2, &[1][..], &[2][..])
    );
}

#[test]
fn a_parked_job_is_not_running_and_is_dropped() {
    let failing =
        WorkerPlan { ending: |_, _| Ending::Failure, ..WorkerPlan::of(1, |_, _| millis(2000)) };
    let busy = WorkerPlan::of(1, |_, _| millis(10_000));
    let mut world = direct(ProducerPlan { tries: 2, ..ProducerPlan::of(2) }, [failing, busy]);
    world.run_for(millis(5000)).unwrap();
    let dealt_and_running =
        |it: &mut Producer| (it.owner.dispatcher().held().messages, it.running().len());
    assert_eq!(world.with_producer(0, dealt_and_running), (2, 1));
    assert_eq!(world.with_producer(0, |producer| producer.owner.demand()), 2);
    cancel_at(&mut world, 0, 2);
    world.run_to_end().unwrap();
    assert_eq!((world.checker.starts, world.checker.done, world.checker.dropped.len()), (2, 1, 1));
}

#[test]
fn no_schedule_sends_a_cancelled_job_or_drops_another() {
    let mut dropped = 0;
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let mut world = World::new(random_layers(&mut rng), seed);
        for _ in 0..3 {
            let cancel = if rng.bool() { cancel_at } else { kill_at };
            cancel(&mut world, rng.u64(..600), rng.u64(..30));
            world.cut(rng.usize(..world.wire_count()));
        }
        world.run_to_end().unwrap_or_else(|violation| panic!("seed {seed}: {violation}"));
        dropped += world.checker.dropped.len();
    }
    assert!(dropped > 300, "only {dropped} were dropped");
}

#[test]
fn feeding_on_demand_keeps_workers_busy_with_one_job_waiting() {
    let plan = ProducerPlan { puts_on_demand: true, ..ProducerPlan::of(1000) };
    let mut world = direct(plan, vec![WorkerPlan::of(4, SECOND_EACH); 2]);
    for _ in 0..105 {
        world.run_for(millis(100)).unwrap();
        assert_eq!(world.with_producer(0, |producer| producer.owner.waiting().messages), 1);
    }
    assert_eq!(world.checker.done, 80);
}

#[test]
fn delayed_retries_do_not_use_up_the_demand() {
    let worker = WorkerPlan {
        ending: |job, _| Ending::Failure.when(job.id.position <= 3),
        ..WorkerPlan::of(1, SECOND_EACH)
    };
    let (tries, retry_delay) = (2, millis(600_000));
    let plan = ProducerPlan { tries, retry_delay, puts_on_demand: true, ..ProducerPlan::of(10) };
    assert_eq!(done_in(&mut direct(plan, [worker]), millis(11_000)), 7);
}
