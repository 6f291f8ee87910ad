//! What a simulated pipeline is made of.

use std::ops::Range;
use std::time::Duration;

use fanpipe_protocol::worker::Grouping;
use fanpipe_protocol::{Jobs, Load, QueueName};
use fastrand::Rng;

/// A mistake planted in a node, to show that the checks would find it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    DeviceHidesLostWorkers,
    DeviceEndsProducersEarly,
    DeviceDropsOutput,
    ProducerIgnoresCongestion,
    WorkerRunsWhatItReturns,
    WorkerOffersOnlyAfterAJob,
}

#[derive(Clone)]
pub enum NodePlan {
    Producer(ProducerPlan),
    Device {
        mark: Load,
    },
    /// A device in auto mode, with standard peers beside its others.
    MixedDevice {
        sender: Option<ProducerPlan>,
        receivers: usize,
    },
    Worker(WorkerPlan),
}

#[derive(Clone)]
pub struct ProducerPlan {
    pub jobs: u64,
    pub queue: QueueName,
    pub tries: u32,
    pub retry_delay: Duration,
    pub max_failures: Option<u64>,
    pub interval: Option<Duration>,
    pub mark: Load,
    /// As under `-k`: it is congested while this many results wait for an earlier one.
    pub most_out_of_order: u64,
    /// As a spool does: it gives its owner no more jobs than the owner's demand.
    pub puts_on_demand: bool,
    /// Whether its jobs must not go to a standard receiver.
    pub needs_outcomes: bool,
    /// Whether its jobs send their output in pieces.
    pub takes_output: bool,
    /// Whether its jobs are blocks, which only a worker that knows of extensions may get.
    pub sends_blocks: bool,
}

#[derive(Clone)]
pub struct WorkerPlan {
    pub slots: u64,
    pub queues: Vec<QueueName>,
    pub grouping: Grouping,
    /// Whether its programs give back the jobs of a stream that they have not started.
    pub gives_back: bool,
    pub job_time: fn(&Jobs, &mut Rng) -> Duration,
    /// How many pieces of output each job has. It ends when it has sent them all.
    pub pieces: u8,
    /// Whether it knows of extensions, as a worker of an earlier release does not.
    pub is_extensible: bool,
    pub ending: fn(&Jobs, &mut Rng) -> Ending,
}

#[derive(Clone, Copy)]
pub enum Ending {
    Success,
    Failure,
    /// The worker cannot finish the job, for a reason of its own.
    WorkerFault,
    /// The job kills its worker.
    Crash,
}

impl Ending {
    /// This ending if `condition` holds, and otherwise a success.
    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::Success }
    }
}

/// Nodes of one kind, each of which is connected to every node of the layer before.
pub struct Layer {
    pub nodes: Vec<NodePlan>,
    /// How long a packet takes to or from the layer before, in microseconds.
    pub latency: Range<u64>,
}

impl Layer {
    pub fn nearby(nodes: impl IntoIterator<Item = NodePlan>) -> Self {
        Self { nodes: nodes.into_iter().collect(), latency: 50..150 }
    }
}

impl ProducerPlan {
    pub fn of(jobs: u64) -> Self {
        Self {
            jobs,
            queue: QueueName::DEFAULT,
            tries: 1,
            retry_delay: Duration::ZERO,
            max_failures: None,
            interval: None,
            mark: Load::UNLIMITED,
            most_out_of_order: u64::MAX,
            puts_on_demand: false,
            needs_outcomes: false,
            takes_output: false,
            sends_blocks: false,
        }
    }
}

impl WorkerPlan {
    pub fn of(slots: u64, job_time: fn(&Jobs, &mut Rng) -> Duration) -> Self {
        Self {
            slots,
            queues: vec![QueueName::DEFAULT],
            grouping: Grouping::Batch(1),
            gives_back: false,
            job_time,
            pieces: 0,
            is_extensible: true,
            ending: |_, _| Ending::Success,
        }
    }
}

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Producers, up to two layers of devices, and workers.
pub fn random_layers(rng: &mut Rng) -> Vec<Layer> {
    let latency = rng.choice([50..20_000, 50..500]).unwrap();
    let mut kinds = vec![(random_producer as fn(&mut Rng) -> NodePlan, rng.usize(1..4))];
    kinds.extend((0..rng.usize(..3)).map(|_| (random_device as _, rng.usize(1..3))));
    kinds.push((random_worker, rng.usize(1..5)));
    let layer = |(node, count): (fn(&mut Rng) -> NodePlan, usize)| Layer {
        nodes: (0..count).map(|_| node(rng)).collect(),
        latency: latency.clone(),
    };
    kinds.into_iter().map(layer).collect()
}

/// The same, where most devices have standard peers and some jobs need an outcome.
pub fn random_mixed_layers(rng: &mut Rng) -> Vec<Layer> {
    let mut layers = random_layers(rng);
    for node in layers.iter_mut().flat_map(|layer| &mut layer.nodes) {
        match node {
            NodePlan::Producer(plan) => plan.needs_outcomes = rng.bool(),
            NodePlan::Device { .. } if rng.u8(..4) > 0 => {
                let sender =
                    ProducerPlan { needs_outcomes: rng.bool(), ..ProducerPlan::of(rng.u64(..40)) };
                *node = NodePlan::MixedDevice {
                    sender: rng.bool().then_some(sender),
                    receivers: rng.usize(..3),
                };
            }
            _ => {}
        }
    }
    layers
}

/// Makes the first producer send blocks, and the first worker one that takes them.
pub fn add_blocks(layers: &mut [Layer]) {
    for layer in layers {
        match &mut layer.nodes[0] {
            NodePlan::Producer(plan) => plan.sends_blocks = true,
            NodePlan::Worker(plan) => plan.is_extensible = true,
            _ => {}
        }
    }
}

/// Spreads the producers and workers over three queues. The first worker serves them all.
pub fn add_queues(layers: &mut [Layer], rng: &mut Rng) {
    let mut queues = ["default", "a", "b"].map(|name| name.parse::<QueueName>().unwrap());
    for (index, node) in layers.iter_mut().flat_map(|layer| layer.nodes.iter_mut().enumerate()) {
        rng.shuffle(&mut queues);
        match node {
            NodePlan::Producer(plan) => plan.queue = queues[0].clone(),
            NodePlan::Worker(plan) if index == 0 => {
                (plan.queues, plan.is_extensible) = (queues.to_vec(), true);
            }
            NodePlan::Worker(plan) if plan.is_extensible => {
                plan.queues = queues[..rng.usize(1..=3)].to_vec();
            }
            _ => {}
        }
    }
}

fn random_producer(rng: &mut Rng) -> NodePlan {
    NodePlan::Producer(ProducerPlan {
        jobs: rng.u64(..40),
        queue: QueueName::DEFAULT,
        tries: rng.u32(1..4),
        retry_delay: millis(rng.choice([0, 0, 30, 500]).unwrap()),
        max_failures: None,
        interval: rng.choice([0, 0, 0, 0, 1, 60]).map(millis),
        mark: Load::new(rng.u64(1..40), rng.u64(1..4000)),
        most_out_of_order: rng.choice([1, 5, u64::MAX, u64::MAX]).unwrap(),
        puts_on_demand: false,
        needs_outcomes: false,
        takes_output: rng.u8(..3) == 0,
        sends_blocks: false,
    })
}

fn random_device(rng: &mut Rng) -> NodePlan {
    NodePlan::Device { mark: Load::new(rng.u64(20..100), 1 << 20) }
}

fn random_worker(rng: &mut Rng) -> NodePlan {
    /// Now and then, a job takes far longer than the rest.
    fn up_to(usual: u64, rng: &mut Rng) -> Duration {
        let longest = if rng.u8(..50) == 0 { 20_000 } else { usual };
        millis(rng.u64(1..longest))
    }
    NodePlan::Worker(WorkerPlan {
        slots: rng.u64(1..4),
        queues: vec![QueueName::DEFAULT],
        grouping: [Grouping::Batch(1), Grouping::Batch(1), Grouping::Batch(5), Grouping::Stream]
            [rng.usize(..4)],
        gives_back: rng.bool(),
        job_time: match rng.u8(..3) {
            0 => |_, rng| up_to(8, rng),
            _ => |_, rng| up_to(400, rng),
        },
        pieces: rng.choice([0, 1, 2, 7]).unwrap(),
        is_extensible: rng.u8(..5) > 0,
        ending: match rng.u8(..8) {
            0 => |_, _| Ending::Failure,
            1 | 2 => |_, rng| Ending::Failure.when(rng.u8(..5) == 0),
            3 => |_, rng| Ending::WorkerFault.when(rng.u8(..10) == 0),
            4 => |job, _| Ending::Crash.when(job.id.position % 16 == 7),
            _ => |_, _| Ending::Success,
        },
    })
}
