//! A producer, a device and a worker, whose packets can be forged, altered and lost on the way.
//!
//! The tools greet each other and use every extension by themselves, so a small change to a real
//! packet reaches a state that random bytes never would.
//!
//! ```text
//! producer [0] <--> [1] device [2] <--> [3] worker      the numbers are the *ends*
//! ```

mod tools;

use std::time::{Duration, Instant};

use fanpipe_protocol::{Action, Frames, LinkId, Packet, Sessions};
use tools::{Device, Producer, Worker};

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub struct Setup: u8 {
        const WITHOUT_DEVICE = 1;
        const NAMED_QUEUE = 1 << 1;
        const BLOCKS = 1 << 2;
        const PACED = 1 << 3;
        /// The worker stores its jobs, and confirms that a run is complete.
        const SPOOL = 1 << 4;
        const STREAM = 1 << 5;
        const RETRY_DELAY = 1 << 6;
        /// The worker knows no extension.
        const OLD_WORKER = 1 << 7;
    }
}

pub struct Pipeline {
    setup: Setup,
    now: Instant,
    producer: Producer,
    device: Device,
    worker: Worker,
    /// For each end, its present connection and the packets on their way to it.
    links: [LinkId; 4],
    in_transit: [Vec<Frames>; 4],
}

impl Pipeline {
    pub fn new(setup: Setup) -> Self {
        let now = Instant::now();
        let mut pipeline = Self {
            setup,
            now,
            producer: Producer::new(setup, now),
            device: Device::new(now),
            worker: Worker::new(setup, now),
            links: [0; 4],
            in_transit: Default::default(),
        };
        [0, 3].into_iter().for_each(|end| pipeline.reconnect(end));
        pipeline
    }

    pub fn in_transit(&mut self, end: usize) -> &mut Vec<Frames> {
        &mut self.in_transit[end]
    }

    pub fn forge(&mut self, end: usize, frames: Frames) {
        self.in_transit[end].push(frames);
    }

    /// Overwrites some of the bytes on their way to an end. `at` counts through all their headers.
    pub fn alter(&mut self, end: usize, mut at: usize, bytes: &[u8]) {
        for Frames { header, .. } in &mut self.in_transit[end] {
            if at < header.len() {
                let mut altered = header.to_vec();
                altered[at..].iter_mut().zip(bytes).for_each(|(old, &new)| *old = new);
                return *header = altered.into();
            }
            at -= header.len();
        }
    }

    pub fn reconnect(&mut self, end: usize) {
        let (ends, now) = ([end, self.peer_of(end)], self.now);
        let link = self.links.iter().max().unwrap() + 1;
        for end in ends {
            let old = std::mem::replace(&mut self.links[end], link);
            self.sessions(end).closed(old);
            self.in_transit[end].clear();
        }
        self.sessions(ends[0]).dialled(link, now);
    }

    pub fn wait(&mut self, time: Duration) {
        self.now += time;
    }

    pub fn kill(&mut self) {
        self.producer.kill();
    }

    /// Lets one of the worker's running jobs do what `choice` selects.
    pub fn work(&mut self, choice: u8) {
        self.worker.work(choice, self.now);
    }

    /// Delivers all that is in transit, and gives each tool a turn.
    pub fn carry(&mut self) {
        let now = self.now;
        for (end, link) in self.links.into_iter().enumerate() {
            for frames in std::mem::take(&mut self.in_transit[end]) {
                if let Ok(packet) = Packet::decode(frames.clone()) {
                    assert!(Packet::decode(packet.encode()).is_ok());
                }
                self.sessions(end).received(link, Ok(frames), now);
            }
        }
        self.producer.take_turn(now);
        self.device.take_turn(now);
        self.worker.take_turn(now);
        for end in 0..4 {
            while let Some(action) = self.sessions(end).next_action() {
                match action {
                    Action::Send(link, frames) if link == self.links[end] => {
                        self.forge(self.peer_of(end), frames);
                    }
                    Action::HangUp { link, .. } if link == self.links[end] => {
                        self.reconnect(end);
                    }
                    _ => {}
                }
            }
        }
    }

    fn peer_of(&self, end: usize) -> usize {
        if self.setup.contains(Setup::WITHOUT_DEVICE) { 3 - end } else { end ^ 1 }
    }

    fn sessions(&mut self, end: usize) -> &mut Sessions {
        match end {
            0 => self.producer.output.sessions(),
            1 => self.device.input.sessions(),
            2 => self.device.output.sessions(),
            _ => self.worker.input.sessions(),
        }
    }
}
