//! A device's receivers that speak standard PUSH/PULL: the real `StandardReceivers`, and a socket
//! that takes a few messages now and then.

use std::time::Instant;

use fanpipe_protocol::{Dispatcher, Jobs, StandardReceivers};

use crate::plan::millis;
use crate::turn::Turn;

#[derive(Default)]
pub struct StandardPeers {
    receivers: StandardReceivers,
    pub count: usize,
    /// Now and then the socket is full for this many milliseconds.
    pub longest_pause: u64,
    /// The socket is full until then.
    pub full_until: Option<Instant>,
}

impl StandardPeers {
    pub fn advance(&mut self, dispatcher: &mut Dispatcher, now: Instant) {
        self.receivers.set_peers(self.count, dispatcher, now);
    }

    /// Returns when the socket next has room, if jobs wait for that.
    pub fn transmit(&mut self, dispatcher: &mut Dispatcher, turn: &mut Turn) -> Option<Instant> {
        let (now, full_until) = (turn.now, &mut self.full_until);
        full_until.take_if(|until| now >= *until);
        if full_until.is_none() && self.receivers.is_stalled() {
            self.receivers.resume();
        }
        let send = |jobs: &Jobs| {
            let room = if full_until.is_some() { 0 } else { turn.rng.u64(1..10) };
            let mut rest = jobs.clone();
            for job in std::iter::from_fn(|| rest.take_first(1)).take(room as usize) {
                turn.checker.started(&job);
                turn.checker.sent(&job);
            }
            if room <= jobs.len() {
                full_until.get_or_insert(
                    now + millis(if turn.rng.u8(..100) == 0 { self.longest_pause } else { 2 }),
                );
            }
            Ok::<_, ()>(room.min(jobs.len()))
        };
        self.receivers.transmit(dispatcher, now, send).unwrap();
        let has_room_at = self.full_until.filter(|_| self.receivers.waits_for_room());
        has_room_at.into_iter().chain(self.receivers.deadline(dispatcher)).min()
    }
}
