//! Pipelines built to show one rule of scheduling each. Without its rule, each test fails.

mod blocks;
mod cancelling;
mod failures;
mod grouping;
mod losses;
mod output;
mod pacing;
mod prefetch;
mod queues;
mod retries;
mod signals;
mod streams;
mod turns;

use std::ops::Range;
use std::time::Duration;

use crate::plan::NodePlan::{Device, Producer, Worker};
use crate::plan::{Ending, Layer, ProducerPlan, WorkerPlan, millis};
use crate::world::World;

/// Host 0 is the producer, and the workers follow.
fn direct(producer: ProducerPlan, workers: impl IntoIterator<Item = WorkerPlan>) -> World {
    let workers = Layer::nearby(workers.into_iter().map(Worker));
    World::new(vec![Layer::nearby([Producer(producer)]), workers], 1)
}

/// A producer, a device and workers, in the order of their hosts.
fn relayed_layers(jobs: u64, workers: impl IntoIterator<Item = WorkerPlan>) -> Vec<Layer> {
    vec![
        Layer::nearby([Producer(ProducerPlan::of(jobs))]),
        Layer::nearby([Device { mark: fanpipe_protocol::Load::UNLIMITED }]),
        Layer::nearby(workers.into_iter().map(Worker)),
    ]
}

/// Runs `test` without a device and with one. It also gets the hosts of the workers.
fn on_both_routes(jobs: u64, workers: &[WorkerPlan], test: impl Fn(World, Range<usize>)) {
    test(direct(ProducerPlan::of(jobs), workers.to_vec()), 1..1 + workers.len());
    test(World::new(relayed_layers(jobs, workers.to_vec()), 1), 2..2 + workers.len());
}

/// How many jobs succeed within the next `time`.
fn done_in(world: &mut World, time: Duration) -> u64 {
    let before = world.checker.done;
    world.run_for(time).unwrap();
    world.checker.done - before
}

fn running(world: &mut World, host: usize) -> u64 {
    world.with_worker(host, |worker, _| worker.scheduler.running())
}
