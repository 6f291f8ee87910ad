//! Producers, devices and workers on virtual time, with kills, restarts, stalls and cut links.
//!
//! Each node runs the same state machines as the real tool. The seed decides everything.
//! `SCHEDULES=100000 cargo test --release -p fanpipe-protocol` runs more of them.

mod checker;
mod device;
mod faults;
mod node;
mod output;
mod plan;
mod producer;
mod scenarios;
mod standard;
mod turn;
mod wire;
mod worker;
mod world;

use faults::{run_mixed_schedule, run_schedule};
use plan::Bug;

#[test]
fn no_schedule_breaks_a_promise() {
    let schedules = std::env::var("SCHEDULES").map_or(2000, |count| count.parse().unwrap());
    let (mut reruns, mut pieces) = (0, 0);
    for seed in 0..schedules {
        match run_schedule(seed, None, false) {
            Ok(world) => {
                reruns += world.checker.reruns;
                pieces += world.checker.pieces;
            }
            Err(violation) => {
                let _ = run_schedule(seed, None, true);
                panic!("seed {seed}: {violation}");
            }
        }
    }
    assert!(reruns > schedules, "the faults should hit running jobs, but only {reruns} ran again");
    assert!(pieces > schedules, "jobs should send output, but only {pieces} pieces arrived");
}

#[test]
fn standard_peers_break_no_promise() {
    let schedules = std::env::var("SCHEDULES").map_or(1000, |count| count.parse().unwrap());
    let mut sent = 0;
    for seed in 0..schedules {
        match run_mixed_schedule(seed, false) {
            Ok(world) => sent += world.checker.sent,
            Err(violation) => {
                let _ = run_mixed_schedule(seed, true);
                panic!("seed {seed}: {violation}");
            }
        }
    }
    assert!(sent > schedules, "standard receivers should get jobs, but they got only {sent}");
}

#[test]
fn planted_bugs_are_caught() {
    for (bug, violation) in [
        (Bug::DeviceHidesLostWorkers, "never settled"),
        (Bug::DeviceEndsProducersEarly, "would stop too early"),
        (Bug::ProducerIgnoresCongestion, "congested"),
        (Bug::DeviceDropsOutput, "output"),
        (Bug::WorkerRunsWhatItReturns, "ran twice"),
        (Bug::WorkerOffersOnlyAfterAJob, "idles while"),
    ] {
        let mut found = (0..200).filter_map(|seed| run_schedule(seed, Some(bug), false).err());
        assert!(found.any(|found| found.contains(violation)), "{bug:?} went unnoticed");
    }
}
