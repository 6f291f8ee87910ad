//! Output in pieces, under flow control.

use super::*;

/// Hosts 0 and 1 are producers of one job each, 2 is a device, and 3 a worker with two slots.
fn two_chatty_jobs() -> World {
    let producer = Producer(ProducerPlan { takes_output: true, ..ProducerPlan::of(1) });
    let mut layers =
        relayed_layers(0, [WorkerPlan { pieces: 200, ..WorkerPlan::of(2, |_, _| millis(1)) }]);
    layers[0] = Layer::nearby([producer.clone(), producer]);
    World::new(layers, 1)
}

#[test]
fn a_stalled_reader_holds_up_its_own_job_and_no_other() {
    let mut world = two_chatty_jobs();
    world.with_producer(0, |producer| producer.is_stalled = true);
    assert_eq!(done_in(&mut world, millis(10_000)), 1);
    assert_eq!(world.checker.pieces, 200 + 2);
    world.with_producer(0, |producer| producer.is_stalled = false);
    assert_eq!(done_in(&mut world, millis(1000)), 1);
    assert_eq!(world.checker.reruns, 0);
}

#[test]
fn a_job_that_waits_for_credit_ends_when_its_owner_has_gone() {
    let mut world = two_chatty_jobs();
    world.with_producer(0, |producer| producer.is_stalled = true);
    world.run_for(millis(1000)).unwrap();
    assert_eq!(running(&mut world, 3), 1);
    world.kill(0, millis(100_000));
    world.run_for(millis(5000)).unwrap();
    assert_eq!(running(&mut world, 3), 0);
}
