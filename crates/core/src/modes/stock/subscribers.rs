//! Counts the live subscriptions on one XPUB socket.
//!
//! libzmq's notices do not come in pairs. A SUB socket sends every subscription to a topic but only
//! the last cancellation, and a disconnect gives one notice for each topic, or none if the XPUB
//! made the connection. So subscriptions are kept for each connection, and end with it.

use std::collections::{HashMap, VecDeque};

use crate::stage::Feedback;
use fanpipe_net::Connection;
use fanpipe_net::Port;
use fanpipe_net::raw::descriptor_of;

const CANCEL: u8 = 0;
const SUBSCRIBE: u8 = 1;

#[derive(Default)]
pub struct Subscribers {
    /// Each subscriber with its latest notice, which keeps that connection's metadata alive.
    known: HashMap<Connection, (Topics, zmq::Message)>,
    /// The subscriptions whose notices name no connection, such as those of ZeroMQ 3 programs.
    anonymous: Topics,
    /// Whether any notice has named its connection.
    has_names: bool,
}

/// How often each topic has been subscribed to, and the sum of that.
#[derive(Default)]
struct Topics {
    counts: HashMap<Vec<u8>, u64>,
    total: u64,
}

pub fn read_notices(port: &Port) -> Vec<zmq::Message> {
    std::iter::from_fn(|| port.socket().recv_msg(zmq::DONTWAIT).ok()).collect()
}

impl Subscribers {
    pub fn count(&self) -> u64 {
        self.anonymous.total + self.known.values().map(|(topics, _)| topics.total).sum::<u64>()
    }

    /// Applies `notices`, which must have been read before `port` last advanced.
    pub fn update(
        &mut self,
        port: &Port,
        notices: Vec<zmq::Message>,
        feedback: &mut VecDeque<Feedback>,
    ) {
        for notice in notices {
            self.apply(port, notice, feedback);
        }
        self.known.retain(|&connection, (topics, _)| {
            let is_open = port.connection(connection.descriptor) == Some(connection);
            if !is_open {
                topics.clear(feedback);
            }
            is_open
        });
        if self.anonymous.total > 0 && port.connections().count() <= self.known.len() {
            self.anonymous.clear(feedback);
        }
    }

    fn apply(&mut self, port: &Port, mut notice: zmq::Message, feedback: &mut VecDeque<Feedback>) {
        let Some((&kind @ (CANCEL | SUBSCRIBE), topic)) = notice.split_first() else { return };
        let topic = topic.to_vec();
        let Some(descriptor) = descriptor_of(&mut notice) else {
            match kind {
                SUBSCRIBE => self.anonymous.add(topic, feedback),
                // The notice of a disconnect is anonymous too, and may be about a known subscriber.
                _ if self.has_names => {}
                _ => self.anonymous.remove(&topic, 1, feedback),
            }
            return;
        };
        self.has_names = true;
        let Some(connection) = descriptor.parse().ok().and_then(|fd| port.connection(fd)) else {
            return;
        };
        let metadata = descriptor.as_ptr();
        let (topics, latest) = self
            .known
            .entry(connection)
            .or_insert_with(|| (Topics::default(), zmq::Message::new()));
        // One connection's notices share their metadata. If it differs, the earlier notices came
        // from a connection that had this descriptor before, and closed before they were read.
        if descriptor_of(latest).map(str::as_ptr) != Some(metadata) {
            topics.clear(feedback);
        }
        *latest = notice;
        match kind {
            SUBSCRIBE => topics.add(topic, feedback),
            _ => topics.remove(&topic, u64::MAX, feedback),
        }
    }
}

impl Topics {
    fn add(&mut self, topic: Vec<u8>, feedback: &mut VecDeque<Feedback>) {
        *self.counts.entry(topic.clone()).or_default() += 1;
        self.total += 1;
        feedback.push_back(Feedback::Subscribed(topic));
    }

    /// Removes at most `most` subscriptions to `topic`.
    fn remove(&mut self, topic: &[u8], most: u64, feedback: &mut VecDeque<Feedback>) {
        let Some(count) = self.counts.get_mut(topic) else { return };
        let removed = most.min(*count);
        *count -= removed;
        self.total -= removed;
        if *count == 0 {
            self.counts.remove(topic);
        }
        feedback.extend((0..removed).map(|_| Feedback::Unsubscribed(topic.to_vec())));
    }

    fn clear(&mut self, feedback: &mut VecDeque<Feedback>) {
        for (topic, count) in std::mem::take(self).counts {
            feedback.extend((0..count).map(|_| Feedback::Unsubscribed(topic.clone())));
        }
    }
}
