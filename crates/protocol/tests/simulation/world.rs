//! Joins the nodes by wires, and runs them on virtual time.

use std::time::{Duration, Instant};

use fanpipe_protocol::{Action, LinkId, Packet, QueueName};
use fastrand::Rng;

use crate::checker::Checker;
use crate::node::Node;
use crate::plan::{Bug, Layer, NodePlan, millis};
use crate::producer::Producer;
use crate::turn::Turn;
use crate::wire::{Connection, Wire};
use crate::worker::Worker;

const HEAD_START: Duration = Duration::from_secs(5);

const TIME_LIMIT: Duration = Duration::from_secs(600);

/// Longer than an unhealthy worker's back-off, and than it takes to recover from any fault.
const TOO_IDLE: Duration = Duration::from_secs(12);

/// A place for a node, which is started again whenever it is killed.
struct Host {
    plan: NodePlan,
    node: Node,
    next_turn: Instant,
    /// It is dead or stalled until then.
    frozen_until: Instant,
    /// When it last had work, or none was waiting.
    idle_since: Instant,
}

pub struct World {
    pub checker: Checker,
    pub bug: Option<Bug>,
    /// Whether it prints every packet but the heartbeats.
    pub is_traced: bool,
    hosts: Vec<Host>,
    wires: Vec<Wire>,
    /// The queue of each producer.
    producers: Vec<QueueName>,
    last_link: LinkId,
    start: Instant,
    now: Instant,
    rng: Rng,
    has_lost_a_session: bool,
}

impl World {
    /// The first layer holds the producers. Hosts are numbered from 0, layer by layer.
    pub fn new(layers: Vec<Layer>, seed: u64) -> Self {
        let (mut rng, now) = (Rng::with_seed(!seed), Instant::now());
        let queue_of = |plan: &NodePlan| match plan {
            NodePlan::Producer(it) | NodePlan::MixedDevice { sender: Some(it), .. } => {
                Some(it.queue.clone())
            }
            _ => None,
        };
        let producers = layers.iter().flat_map(|layer| &layer.nodes).filter_map(queue_of).collect();
        let (mut hosts, mut wires, mut senders) = (Vec::new(), Vec::new(), 0..0);
        for Layer { nodes, latency } in layers {
            let first = hosts.len();
            for plan in nodes {
                wires.extend(senders.clone().map(|sender| Wire {
                    nodes: [hosts.len(), sender],
                    sender_dials: rng.bool(),
                    latency: latency.clone(),
                    connection: None,
                }));
                // A greeting that is read late makes its worker seem younger. With this head start,
                // no producer seems to have ended before a worker began.
                let is_worker = matches!(plan, NodePlan::Worker(_));
                let started = if is_worker { now - HEAD_START } else { now };
                let node = Node::start(&plan, rng.u64(1..), started);
                hosts.push(Host { plan, node, next_turn: now, frozen_until: now, idle_since: now });
            }
            senders = first..hosts.len();
        }
        Self {
            checker: Checker::default(),
            bug: None,
            is_traced: false,
            hosts,
            wires,
            producers,
            last_link: 0,
            start: now,
            now,
            rng,
            has_lost_a_session: false,
        }
    }

    pub fn host_count(&self) -> usize {
        self.hosts.len()
    }

    pub fn wire_count(&self) -> usize {
        self.wires.len()
    }

    pub fn elapsed(&self) -> Duration {
        self.now - self.start
    }

    /// The error is the first promise that was broken.
    pub fn run_for(&mut self, time: Duration) -> Result<(), String> {
        let end = self.now + time;
        while self.step(end)? {}
        self.now = end;
        Ok(())
    }

    /// Runs until every job is settled, and every worker knows that the producers have ended.
    pub fn run_to_end(&mut self) -> Result<(), String> {
        self.hosts.iter_mut().for_each(|host| host.idle_since = self.now);
        while let Some(unfinished) = self.hosts.iter().find_map(|host| self.unfinished(&host.node))
        {
            if !self.step(self.start + TIME_LIMIT)? {
                return Err(unfinished.into());
            }
            self.check_idleness();
        }
        self.checker.violation.take().map_or(Ok(()), Err)
    }

    /// Breaks a connection, and tells both ends.
    pub fn cut(&mut self, wire: usize) {
        self.wires[wire].connection.iter_mut().for_each(|connection| connection.cut(self.now));
    }

    /// Breaks a connection, and tells neither end.
    pub fn silence(&mut self, wire: usize) {
        self.wires[wire].connection.iter_mut().for_each(|connection| connection.is_silent = true);
    }

    pub fn freeze(&mut self, host: usize, time: Duration) {
        self.hosts[host].frozen_until = self.now + time;
    }

    /// Ctrl-Z for a worker. Any other node is merely frozen.
    pub fn suspend(&mut self, host: usize, time: Duration) {
        if let Node::Worker(worker) = &mut self.hosts[host].node {
            worker.suspend(time, self.now);
        }
        self.freeze(host, time);
    }

    /// Lets a test look at a worker or signal it.
    pub fn with_worker<T>(
        &mut self,
        host: usize,
        act: impl FnOnce(&mut Worker, Instant) -> T,
    ) -> T {
        let Node::Worker(worker) = &mut self.hosts[host].node else { panic!("not a worker") };
        let result = act(worker, self.now);
        self.hosts[host].next_turn = self.now;
        result
    }

    /// Lets a test look at a producer or cancel its jobs.
    pub fn with_producer<T>(&mut self, host: usize, act: impl FnOnce(&mut Producer) -> T) -> T {
        self.hosts[host].next_turn = self.now;
        let Node::Producer(producer) = &mut self.hosts[host].node else { panic!("not a producer") };
        act(producer)
    }

    pub fn device(&self, host: usize) -> &crate::device::Device {
        let Node::Device(device) = &self.hosts[host].node else { panic!("not a device") };
        device
    }

    /// Standard receivers come to a device, or leave it. Any other node has none.
    pub fn set_standard_receivers(&mut self, host: usize, count: usize) {
        if let Node::Device(device) = &mut self.hosts[host].node {
            device.default.standard_receivers.count = count;
            device.default.standard_receivers.longest_pause = 300;
            self.hosts[host].next_turn = self.now;
        }
    }

    /// A device's standard receivers take nothing for this long.
    pub fn stall_standard_receivers(&mut self, host: usize, time: Duration) {
        let Node::Device(device) = &mut self.hosts[host].node else { panic!("not a device") };
        device.default.standard_receivers.full_until = Some(self.now + time);
    }

    /// Stops a node in an orderly way. A new one takes its place after `downtime`.
    pub fn stop(&mut self, host: usize, downtime: Duration) {
        self.hosts[host].node.leave();
        self.carry_out_actions(host);
        self.kill(host, downtime);
    }

    /// The same, without a word to its peers.
    pub fn kill(&mut self, host: usize, downtime: Duration) {
        self.has_lost_a_session = true;
        for (end, sending) in ends(&mut self.wires, host) {
            end.close(sending, &mut self.checker, self.now);
        }
        let host = &mut self.hosts[host];
        host.node = Node::start(&host.plan, self.rng.u64(1..), self.now);
        (host.next_turn, host.frozen_until) = (self.now, self.now + downtime);
    }

    /// Gives the next host its turn, and returns whether that came before `end`.
    fn step(&mut self, end: Instant) -> Result<bool, String> {
        self.redial();
        let (due, host) = (0..self.hosts.len()).map(|host| (self.due(host), host)).min().unwrap();
        if due < end {
            self.now = self.now.max(due);
            self.take_turn(host);
            self.check_until_done(host);
        }
        self.checker.violation.take().map_or(Ok(due < end), Err)
    }

    fn unfinished(&self, node: &Node) -> Option<&'static str> {
        // A worker that was cut off from a producer need never have learned of it.
        let known =
            |worker| if self.has_lost_a_session { 0 } else { served(&self.producers, worker) };
        match node {
            Node::Producer(producer) if !producer.has_ended => Some("a job never settled"),
            Node::Device(device)
                if device.default.standard_sender.as_ref().is_some_and(|it| !it.has_ended) =>
            {
                Some("a standard sender's job never settled")
            }
            Node::Worker(worker) if !worker.intake.producers().is_complete(known(worker)) => {
                Some("a worker with --until-done would never stop")
            }
            _ => None,
        }
    }

    fn check_until_done(&mut self, host: usize) {
        if let Node::Worker(worker) = &self.hosts[host].node {
            let producers = worker.intake.producers();
            let own = served(&self.producers, worker);
            let would_exit_0 = producers.is_complete(own) && producers.lost() == 0;
            let is_right = !would_exit_0 || served(&self.checker.producers_ended, worker) >= own;
            self.checker
                .check(is_right, || "a worker with --until-done would stop too early".into());
        }
    }

    fn check_idleness(&mut self) {
        let waiting = Vec::from_iter(self.hosts.iter().filter_map(|host| match &host.node {
            Node::Producer(it) if it.has_work() => it.switchboard.queues().first().cloned(),
            _ => None,
        }));
        let has_blocks = |host: &Host| matches!(&host.node, Node::Producer(it) if it.sends_blocks() && !it.has_ended);
        let blocks_flow = self.hosts.iter().any(has_blocks);
        for host in &mut self.hosts {
            // Other jobs may be waiting behind a block, in a producer or a device.
            let is_excused =
                blocks_flow && matches!(&host.plan, NodePlan::Worker(it) if !it.is_extensible);
            if is_excused
                || !matches!(&host.node, Node::Worker(it) if it.is_idle() && served(&waiting, it) > 0)
            {
                host.idle_since = self.now;
            }
            let too_long = self.now - host.idle_since > TOO_IDLE;
            self.checker.check(!too_long, || "a worker idles while a job waits".into());
        }
    }

    fn redial(&mut self) {
        for wire in &mut self.wires {
            if wire.connection.as_ref().is_none_or(Connection::is_over) {
                self.has_lost_a_session |= wire.connection.is_some();
                self.last_link += 1;
                let at = self.now + millis(self.rng.u64(100..200));
                wire.connection = Some(Connection::new(self.last_link, wire, at));
            }
        }
    }

    fn due(&mut self, host: usize) -> Instant {
        let Host { next_turn, frozen_until, .. } = self.hosts[host];
        let arrivals =
            ends(&mut self.wires, host).filter_map(|(end, sending)| end.next_arrival(sending));
        arrivals.fold(next_turn, Instant::min).max(frozen_until)
    }

    fn take_turn(&mut self, host: usize) {
        let mut has_input = false;
        for wire in 0..self.wires.len() {
            while let Some((end, sending)) = { ends(&mut self.wires[wire..=wire], host).next() }
                && end.deliver(sending, self.hosts[host].node.sessions(sending).unwrap(), self.now)
            {
                has_input = true;
                self.carry_out_actions(host);
            }
        }
        let Self { now, bug, ref mut rng, ref mut checker, .. } = *self;
        let mut turn = Turn { now, has_input, rng, checker, bug };
        self.hosts[host].next_turn = self.hosts[host].node.take_turn(&mut turn);
        match &self.hosts[host].node {
            Node::Worker(worker) if worker.has_crashed => self.kill(host, Duration::ZERO),
            _ => self.carry_out_actions(host),
        }
    }

    fn carry_out_actions(&mut self, host: usize) {
        for sending in [false, true] {
            let Some(sessions) = self.hosts[host].node.sessions(sending) else { continue };
            while let Some(action) = sessions.next_action() {
                let (Action::Send(link, _) | Action::HangUp { link, .. }) = action;
                if self.is_traced {
                    trace(self.now - self.start, host, &action);
                }
                match (ends(&mut self.wires, host).find(|(end, _)| end.link == link), action) {
                    (Some((end, _)), Action::Send(_, frames)) => {
                        end.send(sending, frames, &mut self.rng, &mut self.checker, self.now)
                    }
                    (Some((end, _)), _) => end.close(sending, &mut self.checker, self.now),
                    (None, _) => {}
                }
            }
        }
    }
}

/// How many of these queues the worker serves.
fn served(queues: &[QueueName], worker: &Worker) -> u64 {
    queues.iter().filter(|queue| queue.is_among(worker.switchboard.queues())).count() as u64
}

/// A host's connections, and whether it is the sender on each.
fn ends(wires: &mut [Wire], host: usize) -> impl Iterator<Item = (&mut Connection, bool)> {
    let own = wires.iter_mut().filter(move |wire| wire.nodes.contains(&host));
    own.filter_map(move |wire| Some((wire.connection.as_mut()?, wire.nodes[1] == host)))
}

fn trace(time: Duration, host: usize, action: &Action) {
    match action {
        Action::Send(link, frames) => match Packet::decode(frames.clone()) {
            Ok(Packet::Ping) => {}
            packet => println!("{time:.3?} host {host} link {link}: {:?}", packet.unwrap()),
        },
        hang_up => println!("{time:.3?} host {host}: {hang_up:?}"),
    }
}
