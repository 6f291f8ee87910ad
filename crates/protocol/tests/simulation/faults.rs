//! One random schedule: a random pipeline, random faults for a while, and then none.

use std::time::Duration;

use fastrand::Rng;

use crate::plan::{Bug, add_blocks, add_queues, millis, random_layers, random_mixed_layers};
use crate::turn::PEER_TIMEOUT;
use crate::world::World;

const FAULTY_TIME: Duration = Duration::from_secs(5);

pub fn run_schedule(seed: u64, bug: Option<Bug>, is_traced: bool) -> Result<World, String> {
    run(seed, bug, is_traced, false)
}

/// The same with standard peers, which also come and go.
pub fn run_mixed_schedule(seed: u64, is_traced: bool) -> Result<World, String> {
    run(seed, None, is_traced, true)
}

fn run(seed: u64, bug: Option<Bug>, is_traced: bool, is_mixed: bool) -> Result<World, String> {
    let mut rng = Rng::with_seed(seed);
    let mut layers = if is_mixed { random_mixed_layers(&mut rng) } else { random_layers(&mut rng) };
    if seed.is_multiple_of(3) {
        add_blocks(&mut layers);
    }
    if seed % 5 >= 3 {
        add_queues(&mut layers, &mut rng);
    }
    let mut world = World::new(layers, seed);
    (world.bug, world.is_traced) = (bug, is_traced);
    for host in 0..world.host_count() {
        world.freeze(host, millis(rng.u64(..500)));
    }
    let longest_pause = rng.choice([200, 1000, 100_000]).unwrap();
    while let pause = millis(rng.u64(..longest_pause))
        && world.elapsed() + pause < FAULTY_TIME
    {
        world.run_for(pause)?;
        inject_fault(&mut world, &mut rng);
        if is_mixed {
            world.set_standard_receivers(rng.usize(..world.host_count()), rng.usize(..3));
        }
    }
    world.run_to_end()?;
    Ok(world)
}

fn inject_fault(world: &mut World, rng: &mut Rng) {
    let (host, wire) = (rng.usize(..world.host_count()), rng.usize(..world.wire_count()));
    let pause = (2 * PEER_TIMEOUT).mul_f32(rng.f32());
    match rng.u8(..6) {
        0 => world.cut(wire),
        1 => world.silence(wire),
        2 => world.freeze(host, pause),
        3 => world.kill(host, pause / 4),
        4 => world.suspend(host, pause),
        _ => world.stop(host, pause / 4),
    }
}
