//! Producers, devices and workers on virtual time, with kills, restarts, stalls and cut links.
//!
//! The seed decides everything. `SCHEDULES=100000 cargo test --release -p fanpipe-protocol` runs
//! more of them.

mod node;
mod referee;
mod wire;
mod world;

use node::Bug;
use world::World;

#[test]
fn no_schedule_breaks_a_promise() {
    let schedules = std::env::var("SCHEDULES").map_or(2000, |count| count.parse().unwrap());
    let mut reruns = 0;
    for seed in 0..schedules {
        match World::new(seed, None).run() {
            Ok(referee) => reruns += referee.reruns,
            Err(breach) => {
                let _ = World::new(seed, None).traced().run();
                panic!("seed {seed}: {breach}");
            }
        }
    }
    assert!(reruns > schedules, "the faults should hit running jobs, but only {reruns} ran again");
}

#[test]
fn planted_bugs_are_caught() {
    for (bug, breach) in [
        (Bug::DeviceHidesLostWorkers, "never settled"),
        (Bug::WorkerRunsWhatItReturns, "ran twice"),
        (Bug::WorkerOffersOnlyAfterAJob, "idles while"),
    ] {
        let mut breaches = (0..200).filter_map(|seed| World::new(seed, Some(bug)).run().err());
        assert!(breaches.any(|found| found.contains(breach)), "{bug:?} went unnoticed");
    }
}
