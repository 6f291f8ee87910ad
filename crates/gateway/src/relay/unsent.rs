//! Saves the messages that a stopping gateway has accepted and could not deliver.

use fanpipe_core::{SavedMessages, Settings};
use fanpipe_net::Endpoint;
use fanpipe_protocol::{JobId, Jobs, Queue};

use super::Relay;
use super::outbound::Outbound;
use crate::config::{Config, Kind};
use crate::subscribers::queue::{Origin, WebQueue};

/// Writes a file for each direction in which a destination has messages left, and then logs the
/// commands that send them again. Returns whether any were left.
pub fn save(relays: &mut [Relay<'_>], settings: &Settings) -> bool {
    let mut files = Vec::new();
    for relay in relays {
        for (origin, mut messages) in take_undelivered(relay) {
            if messages.is_empty() {
                continue;
            }
            let (whose, route) = describe(&relay.destination.config, origin);
            let mut saved = SavedMessages::new(whose, settings);
            if let Err(error) = saved.save(&mut messages) {
                log::error!("{error:#}");
            }
            files.push((saved, route));
        }
    }
    let were_left = !files.is_empty();
    files.into_iter().for_each(|(saved, route)| saved.announce(|| route));
    were_left
}

fn take_undelivered(relay: &mut Relay<'_>) -> [(Origin, Queue); 2] {
    let unread = relay.destination.queue().map(WebQueue::take_unread).unwrap_or_default();
    let published = relay.outbound.as_mut().map(Outbound::take_unsent).unwrap_or_default();
    [(Origin::Web, published), (Origin::ZeroMq, relay.inbound.take_undelivered())].map(
        |(origin, later)| {
            let earlier = unread.iter().filter(|(from, _)| *from == origin).map(|(_, batch)| batch);
            let mut messages = Queue::default();
            for batch in earlier.chain(later.iter().map(|jobs| &jobs.batch)) {
                // They are saved in the order of their ids, so equal ids keep this order.
                messages.push(Jobs::new(batch.clone(), JobId::default()));
            }
            (origin, messages)
        },
    )
}

/// Says whose the messages are, and gives the flags with which a producer sends them on. For what
/// web clients published it takes the gateway's place, and otherwise that of the ZeroMQ sender.
fn describe(config: &Config, origin: Origin) -> (String, String) {
    let Config { id, kind, publish, outside, .. } = config;
    let (senders, address): (_, String) = match origin {
        Origin::Web => {
            ("web clients", publish.iter().map(|own| Endpoint::Bind(own.clone()).flag()).collect())
        }
        Origin::ZeroMq => ("ZeroMQ senders", outside.iter().map(Endpoint::flag_for_peer).collect()),
    };
    let mode = if *kind == Kind::Topic { " -m pubsub --wait-for 1" } else { "" };
    (format!("from {senders} of {id}"), address + mode)
}
