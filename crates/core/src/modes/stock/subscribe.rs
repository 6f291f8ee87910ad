//! Keeps the subscriptions of a source's SUB sockets up to date.

use std::collections::HashSet;

use fanpipe_net::Ports;

/// Leaves out repeated topics, which a publisher would count as so many subscribers.
pub fn distinct(mut topics: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    let mut seen = HashSet::new();
    topics.retain(|topic| seen.insert(topic.clone()));
    topics
}

/// Adds or removes one subscription, on the present sockets and on any that replace them.
///
/// libzmq sends a cancellation only for the last subscription to a topic. Until then, a publisher
/// that was already connected still counts the subscribers that have left this device.
pub fn change_subscription(ports: &mut Ports, topic: Vec<u8>, subscribe: bool) {
    for port in &ports.all {
        // These fail only on a socket that is not a SUB.
        let _ = if subscribe {
            port.socket().set_subscribe(&topic)
        } else {
            port.socket().set_unsubscribe(&topic)
        };
    }
    let topics = &mut ports.options.topics;
    if subscribe {
        topics.push(topic);
    } else if let Some(index) = topics.iter().position(|known| *known == topic) {
        topics.swap_remove(index);
    }
}

/// Sends a new publisher the duplicate subscriptions too. libzmq sends each topic only once, but
/// the publisher's `--wait-for` should count every subscriber behind a device.
///
/// The socket's other publishers get the duplicates too, so their counts can be too high. A topic
/// that has no subscriber never counts.
pub fn repeat_shared_subscriptions(socket: &zmq::Socket, topics: &[Vec<u8>]) {
    let mut seen = HashSet::new();
    for topic in topics.iter().filter(|topic| !seen.insert(*topic)) {
        // The unsubscription restores the socket's own count. It is not sent, because only the last
        // one for a topic is.
        let _ = socket.set_subscribe(topic).and_then(|()| socket.set_unsubscribe(topic));
    }
}
