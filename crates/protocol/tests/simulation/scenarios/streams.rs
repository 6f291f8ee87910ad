//! How far an owner reads ahead of jobs that leave quickly.

use fanpipe_protocol::{Load, Room};

use super::*;

fn reads_freely(world: &mut World) -> bool {
    world.with_producer(0, |producer| producer.owner.read_ahead() == Room::UNLIMITED)
}

#[test]
fn an_owner_reads_little_ahead_of_a_stream_until_that_stalls() {
    let plan = ProducerPlan { mark: Load::UNLIMITED, ..ProducerPlan::of(40_000) };
    let mut world = direct(plan, [WorkerPlan::of(20_000, |_, _| millis(10_000))]);
    assert!(reads_freely(&mut world));
    while world.with_producer(0, |producer| producer.owner.waiting().messages) != 20_000 {
        world.run_for(millis(1)).unwrap();
    }
    assert!(!reads_freely(&mut world));
    world.run_for(millis(30)).unwrap();
    assert!(reads_freely(&mut world));
}
