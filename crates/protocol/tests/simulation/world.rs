//! One schedule: a random pipeline, random faults for a while, and then peace.

use std::time::{Duration, Instant};

use fanpipe_protocol::{Action, LinkId, Packet};
use fastrand::Rng;

use crate::node::{Bug, Kind, Node, TIMEOUT, Turn};
use crate::referee::{Referee, ids};
use crate::wire::{Connection, Wire};

const FAULTY_TIME: Duration = Duration::from_secs(5);
const TIME_LIMIT: Duration = Duration::from_secs(600);

/// Longer than a sick worker's rest, and than it takes to recover from any fault.
const TOO_IDLE: Duration = Duration::from_secs(12);

struct Host {
    kind: Kind,
    node: Node,
    next_turn: Instant,
    /// It is dead or stalled until then.
    frozen_until: Instant,
    /// When it last had work, or none was waiting.
    idle_since: Instant,
}

pub struct World {
    hosts: Vec<Host>,
    wires: Vec<Wire>,
    last_link: LinkId,
    start: Instant,
    now: Instant,
    rng: Rng,
    referee: Referee,
    bug: Option<Bug>,
    is_traced: bool,
}

impl World {
    /// Layers of producers, devices and workers, each joined to all of the next.
    pub fn new(seed: u64, bug: Option<Bug>) -> Self {
        let (mut rng, now) = (Rng::with_seed(seed), Instant::now());
        let mut layers = vec![(Kind::Producer, rng.usize(1..4))];
        layers.extend((0..rng.usize(..3)).map(|_| (Kind::Device, rng.usize(1..3))));
        layers.push((Kind::Worker, rng.usize(1..5)));

        let (mut hosts, mut wires, mut senders) = (Vec::new(), Vec::new(), 0..0);
        for (kind, count) in layers {
            let receivers = hosts.len()..hosts.len() + count;
            for receiver in receivers.clone() {
                let node = Node::start(kind, &mut rng, now);
                let frozen_until = now + Duration::from_millis(rng.u64(..500));
                hosts.push(Host { kind, node, next_turn: now, frozen_until, idle_since: now });
                wires.extend(senders.clone().map(|sender| Wire {
                    nodes: [receiver, sender],
                    sender_dials: rng.bool(),
                    connection: None,
                }));
            }
            senders = receivers;
        }
        Self {
            hosts,
            wires,
            last_link: 0,
            start: now,
            now,
            rng,
            referee: Referee::default(),
            bug,
            is_traced: false,
        }
    }

    /// Prints every packet but the heartbeats.
    pub fn traced(self) -> Self {
        Self { is_traced: true, ..self }
    }

    pub fn run(mut self) -> Result<Referee, String> {
        let fault_pause = self.rng.choice([200, 1000, 100_000]).unwrap();
        let mut next_fault = self.now + Duration::from_millis(self.rng.u64(..fault_pause));
        while self.referee.breach.is_none() && !self.is_finished() {
            self.redial();
            let (due, host) =
                (0..self.hosts.len()).map(|host| (self.due(host), host)).min().unwrap();
            if next_fault < due && next_fault < self.start + FAULTY_TIME {
                self.now = self.now.max(next_fault);
                self.strike();
                next_fault += Duration::from_millis(self.rng.u64(..fault_pause));
            } else {
                self.now = self.now.max(due);
                self.take_turn(host);
            }
            self.check_idleness();
            self.referee.check(self.now - self.start < TIME_LIMIT, || "a job never settled".into());
        }
        self.referee.breach.take().map_or(Ok(self.referee), Err)
    }

    fn is_finished(&self) -> bool {
        self.hosts.iter().all(|host| match &host.node {
            Node::Producer(producer) => {
                producer.owner.held().messages == 0
                    && ids(&producer.all).all(|id| self.referee.is_settled(id))
            }
            _ => true,
        })
    }

    fn check_idleness(&mut self) {
        let jobs_wait = self.hosts.iter().any(|host| {
            matches!(&host.node, Node::Producer(producer) if producer.owner.waiting().messages > 0)
        });
        for host in &mut self.hosts {
            let is_idle = matches!(&host.node, Node::Worker(worker) if worker.running.is_empty());
            if !is_idle || !jobs_wait || self.now < self.start + FAULTY_TIME {
                host.idle_since = self.now;
            }
            let for_good = self.now - host.idle_since > TOO_IDLE;
            self.referee.check(!for_good, || "a worker idles while a job waits".into());
        }
    }

    fn redial(&mut self) {
        for wire in &mut self.wires {
            if wire.connection.as_ref().is_none_or(Connection::is_over) {
                self.last_link += 1;
                let at = self.now + Duration::from_millis(self.rng.u64(100..200));
                wire.connection = Some(Connection::new(self.last_link, wire.sender_dials, at));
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
        for wire in 0..self.wires.len() {
            while let Some((end, sending)) = { ends(&mut self.wires[wire..=wire], host).next() }
                && end.deliver(sending, self.hosts[host].node.sessions(sending).unwrap(), self.now)
            {
                self.carry_out_actions(host);
            }
        }
        let mut turn =
            Turn { now: self.now, rng: &mut self.rng, referee: &mut self.referee, bug: self.bug };
        self.hosts[host].next_turn = self.hosts[host].node.take_turn(&mut turn);
        self.carry_out_actions(host);
    }

    fn carry_out_actions(&mut self, host: usize) {
        let mut turn =
            Turn { now: self.now, rng: &mut self.rng, referee: &mut self.referee, bug: self.bug };
        for sending in [false, true] {
            let Some(sessions) = self.hosts[host].node.sessions(sending) else { continue };
            while let Some(action) = sessions.next_action() {
                let (Action::Send(link, _) | Action::HangUp { link, .. }) = action;
                if self.is_traced {
                    trace(turn.now - self.start, host, &action);
                }
                match (ends(&mut self.wires, host).find(|(end, _)| end.link == link), action) {
                    (Some((end, _)), Action::Send(_, frames)) => {
                        end.send(sending, frames, &mut turn)
                    }
                    (Some((end, _)), _) => end.close(sending, turn.referee, turn.now),
                    (None, _) => {}
                }
            }
        }
    }

    fn strike(&mut self) {
        let (host, wire) = (self.rng.usize(..self.hosts.len()), self.rng.usize(..self.wires.len()));
        let connection = self.wires[wire].connection.as_mut().unwrap();
        let pause = (2 * TIMEOUT).mul_f32(self.rng.f32());
        match self.rng.u8(..5) {
            0 => connection.cut(self.now),
            1 => connection.is_silent = true,
            2 => self.hosts[host].frozen_until = self.now + pause,
            3 => self.restart(host, pause / 4),
            _ => {
                self.hosts[host].node.leave();
                self.carry_out_actions(host);
                self.restart(host, pause / 4);
            }
        }
    }

    fn restart(&mut self, host: usize, downtime: Duration) {
        for (end, sending) in ends(&mut self.wires, host) {
            end.close(sending, &mut self.referee, self.now);
        }
        let host = &mut self.hosts[host];
        host.node = Node::start(host.kind, &mut self.rng, self.now);
        (host.next_turn, host.frozen_until) = (self.now, self.now + downtime);
    }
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
