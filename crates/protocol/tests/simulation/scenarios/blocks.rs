//! Blocks, which are heavy, and which a worker without the extension would corrupt.

use fanpipe_protocol::Load;

use super::*;

fn blocks(count: u64) -> ProducerPlan {
    ProducerPlan { sends_blocks: true, ..ProducerPlan::of(count) }
}

fn worker(is_extensible: bool) -> WorkerPlan {
    WorkerPlan { is_extensible, ..WorkerPlan::of(1, |_, _| millis(100)) }
}

/// A producer of 20 blocks, this many devices in a row, and the workers.
fn behind_devices(devices: usize, workers: impl IntoIterator<Item = WorkerPlan>) -> World {
    let mut layers = vec![Layer::nearby([Producer(blocks(20))])];
    layers.extend((0..devices).map(|_| Layer::nearby([Device { mark: Load::UNLIMITED }])));
    layers.push(Layer::nearby(workers.into_iter().map(Worker)));
    World::new(layers, 1)
}

#[test]
fn blocks_keep_every_slot_busy_although_one_fills_the_mark() {
    let mark = Load::new(u64::MAX, 1);
    let mut layers = relayed_layers(0, [WorkerPlan::of(16, |_, _| millis(10_000))]);
    layers[0] = Layer::nearby([Producer(ProducerPlan { mark, ..blocks(40) })]);
    layers[1] = Layer::nearby([Device { mark }]);
    let mut world = World::new(layers, 1);
    world.run_for(millis(1000)).unwrap();
    assert_eq!(running(&mut world, 2), 16);
}

#[test]
fn blocks_stay_with_their_owner_until_the_worker_that_takes_them_is_free() {
    for devices in 0..3 {
        let mut world = behind_devices(devices, [worker(false), worker(true), worker(false)]);
        world.run_for(millis(1000)).unwrap();
        let dealt = world.with_producer(0, |producer| producer.running().len());
        assert!(dealt <= 3, "{dealt} blocks are out");
        world.run_to_end().unwrap();
        assert!(world.elapsed() < millis(2500));
        assert_eq!(world.checker.jobs_packets, 20 * (devices as u64 + 1));
    }
}

#[test]
fn blocks_wait_in_silence_while_no_worker_takes_them() {
    for devices in 0..3 {
        let mut world = behind_devices(devices, [worker(false), worker(true)]);
        world.run_for(millis(500)).unwrap();
        world.kill(devices + 2, millis(10_000));
        world.run_for(millis(1000)).unwrap();
        let packets = world.checker.jobs_packets;
        world.run_for(millis(5000)).unwrap();
        assert_eq!(world.checker.jobs_packets, packets);
        assert!(world.with_producer(0, |producer| producer.owner.lacks_worker_for_block()));
        world.run_to_end().unwrap();
    }
}

#[test]
fn blocks_and_other_jobs_share_a_device_with_both_kinds_of_worker() {
    let mut layers = relayed_layers(0, [worker(false), worker(true)]);
    layers[0] = Layer::nearby([Producer(blocks(10)), Producer(ProducerPlan::of(1000))]);
    let mut world = World::new(layers, 1);
    assert!(done_in(&mut world, millis(5000)) > 90);
    assert!(world.with_producer(0, |producer| producer.has_ended));
}
