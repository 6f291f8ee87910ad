//! How far an owner reads ahead of jobs that leave quickly.

use fanpipe_protocol::{Event, Load, ProducerState, Room};

use super::*;

fn reads_freely(world: &mut World) -> bool {
    world.with_producer(0, |producer| producer.owner.read_ahead() == Room::UNLIMITED)
}

/// A producer that has just dealt over a megabyte at once, to a worker that keeps it for long.
fn after_a_burst() -> World {
    let plan = ProducerPlan { mark: Load::UNLIMITED, ..ProducerPlan::of(40_000) };
    let mut world = direct(plan, [WorkerPlan::of(20_000, |_, _| millis(10_000))]);
    while world.with_producer(0, |producer| producer.owner.waiting().messages) != 20_000 {
        assert!(reads_freely(&mut world));
        world.run_for(millis(1)).unwrap();
    }
    world
}

#[test]
fn an_owner_reads_little_ahead_of_a_stream_until_that_stalls() {
    let mut world = after_a_burst();
    assert!(!reads_freely(&mut world));
    world.run_for(millis(30)).unwrap();
    assert!(reads_freely(&mut world));
}

#[test]
fn the_end_of_a_stream_does_not_wake_an_owner_that_closes() {
    after_a_burst().with_producer(0, |producer| {
        let owner = &mut producer.owner;
        assert!(owner.deadline() < owner.dispatcher().deadline());
        owner.handle_event(Event::Closing(ProducerState::Lost));
        assert_eq!(owner.deadline(), owner.dispatcher().deadline());
    });
}
