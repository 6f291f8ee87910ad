//! Named queues, and the order in which a worker serves them.

use fanpipe_protocol::{Load, MOST_QUEUES};

use super::*;

fn producer(queue: &str, jobs: u64) -> ProducerPlan {
    ProducerPlan { queue: queue.parse().unwrap(), ..ProducerPlan::of(jobs) }
}

fn serving(queues: &[&str], worker: WorkerPlan) -> WorkerPlan {
    WorkerPlan { queues: queues.iter().map(|name| name.parse().unwrap()).collect(), ..worker }
}

/// The producers are the first hosts, and a chain of devices follows.
fn chained(producers: Vec<ProducerPlan>, devices: usize, worker: WorkerPlan) -> World {
    let mut layers = vec![Layer::nearby(producers.into_iter().map(Producer))];
    layers.extend((0..devices).map(|_| Layer::nearby([Device { mark: Load::UNLIMITED }])));
    layers.push(Layer::nearby([Worker(worker)]));
    World::new(layers, 1)
}

#[test]
fn urgent_jobs_take_each_free_slot_until_they_are_done() {
    for devices in 0..3 {
        let worker = serving(&["urgent", "default"], WorkerPlan::of(1, |_, _| millis(1000)));
        let mut world =
            chained(vec![producer("default", 5000), producer("urgent", 5)], devices, worker);
        world.freeze(1, millis(2400));
        world.run_for(millis(8500)).unwrap();
        let started = world.with_worker(2 + devices, |worker, _| worker.started.clone());
        assert_eq!(started, [1, 2, 3, 1, 2, 3, 4, 5, 4], "{devices} devices");
    }
}

#[test]
fn an_urgent_job_passes_those_that_were_fetched_early() {
    let worker = serving(&["urgent", "default"], WorkerPlan::of(1, |_, _| millis(5)));
    let producers = [producer("default", 5000), producer("urgent", 0)].map(Producer);
    let far = Layer { latency: 50_000..50_100, ..Layer::nearby([Worker(worker)]) };
    let mut world = World::new(vec![Layer::nearby(producers), far], 1);
    world.run_for(millis(2000)).unwrap();
    let id = world.with_producer(1, |producer| producer.id);
    let batch =
        fanpipe_protocol::Batch::parse("9999\n".into(), fanpipe_protocol::Layout::Delimited(b'\n'));
    let job = fanpipe_protocol::Jobs::new(
        batch.unwrap(),
        fanpipe_protocol::JobId { run: id, position: 9999 },
    );
    world.with_producer(1, |producer| producer.owner.put(job));
    // The job is 50 ms on its way, and the early jobs would take about 100 ms more.
    world.run_for(millis(60)).unwrap();
    let (early, started) =
        world.with_worker(2, |it, _| (it.scheduler.queued(), it.started.clone()));
    assert!(early.messages > 2 && started.contains(&9999), "{early:?}");
}

#[test]
fn a_queue_with_no_worker_holds_up_no_other_and_gets_few_turns() {
    let worker = WorkerPlan::of(1, |_, _| millis(1));
    let mut world = chained(vec![producer("gpu", 100_000), producer("default", 1000)], 2, worker);
    assert_eq!(done_in(&mut world, millis(3000)), 1000);
    assert!(world.with_worker(4, |worker, _| worker.intake.producers().is_complete(1)));
    assert!(world.device(2).named_turns < 20, "{}", world.device(2).named_turns);
}

#[test]
fn each_device_of_a_chain_forgets_a_queue_that_nothing_uses() {
    let worker = serving(&["gpu"], WorkerPlan::of(1, |_, _| millis(1)));
    let mut world = chained(vec![producer("gpu", 10)], 2, worker);
    world.run_to_end().unwrap();
    world.stop(0, millis(200_000));
    for (time, queues) in [(30_000, 1), (120_000, 0)] {
        world.run_for(millis(time)).unwrap();
        assert_eq!([1, 2].map(|host| world.device(host).named.len()), [queues; 2]);
    }
    assert_eq!(done_in(&mut world, millis(60_000)), 10);
}

#[test]
fn a_device_refuses_one_queue_too_many_until_another_has_gone() {
    use fanpipe_protocol::{Action, Dispatcher, Role, Switchboard};

    let start = std::time::Instant::now();
    let hello = |role| crate::turn::hello(role, 1);
    let mut sides =
        [Role::Sender, Role::Device].map(|role| Switchboard::new(hello(role), Vec::new(), start));
    let exchange = |sides: &mut [Switchboard; 2], now| {
        for (from, to) in [(0, 1), (1, 0)].repeat(3) {
            while let Some(Action::Send(link, frames)) = sides[from].sessions().next_action() {
                sides[to].sessions().received(link, Ok(frames), now);
            }
            sides[to].advance(now);
        }
    };
    let name = |number| format!("q{number}").parse().unwrap();
    let mut dispatcher = Dispatcher::new(hello(Role::Sender), Load::UNLIMITED, 0, start);
    sides[0].sessions().dialled(1, start);
    exchange(&mut sides, start);
    for number in 0..=MOST_QUEUES {
        assert_eq!(sides[0].refusal(), None);
        sides[0].deliver(&name(number), dispatcher.sessions());
        exchange(&mut sides, start);
    }
    assert!(sides[0].refusal().unwrap().contains("q1000: it holds 1,000 queues"));

    sides[0].forget(&name(0));
    exchange(&mut sides, start);
    assert!(sides[1].has_expired(&name(0), true));
    sides[1].forget(&name(0));
    exchange(&mut sides, start + millis(1000));
    let mut due = std::collections::BTreeSet::new();
    sides[1].take_due(start + millis(1000), &mut due);
    assert!(due.contains(&name(MOST_QUEUES)));
}
