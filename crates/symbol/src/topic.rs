//! The topic is the first frame of a message, and says what the other frames contain.
//!
//! An unconfirmed payment to an alias arrives only on the topic of the alias, and not on that of
//! the account behind it.

use crate::address::Address;

#[derive(Clone, Copy)]
pub enum Payload {
    Block,
    Height,
    Finalization,
    Transaction,
    Hash,
    Status,
    Cosignature,
}

pub struct Topic {
    pub name: &'static str,
    /// The start of the topic frame: either eight bytes, or one byte that is followed by an
    /// address.
    marker: &'static [u8],
    pub payload: Payload,
}

const TOPICS: [Topic; 10] = [
    Topic::new("block", b"\x49\x6a\xca\x80\xe4\xd8\xf2\x9f", Payload::Block),
    Topic::new("drop", b"\xb0\xb0\x25\xee\x8a\xd6\x20\x5c", Payload::Height),
    Topic::new("finalized", b"\x54\x79\xce\x31\xa0\x32\x48\x4d", Payload::Finalization),
    Topic::new("transaction", b"a", Payload::Transaction),
    Topic::new("unconfirmed-add", b"u", Payload::Transaction),
    Topic::new("unconfirmed-remove", b"r", Payload::Hash),
    Topic::new("partial-add", b"p", Payload::Transaction),
    Topic::new("partial-remove", b"q", Payload::Hash),
    Topic::new("status", b"s", Payload::Status),
    Topic::new("cosignature", b"c", Payload::Cosignature),
];

impl Topic {
    const fn new(name: &'static str, marker: &'static [u8], payload: Payload) -> Self {
        Self { name, marker, payload }
    }

    /// Returns the topic and its address, if it has one. The checksum is not verified, because a
    /// node copies addresses into topics without checking them.
    pub fn parse(frame: &[u8]) -> Option<(&'static Self, Option<Address>)> {
        TOPICS.iter().find_map(|topic| match frame.strip_prefix(topic.marker)? {
            rest if topic.has_address() => Some((topic, Some(Address(rest.try_into().ok()?)))),
            rest => rest.is_empty().then_some((topic, None)),
        })
    }

    fn has_address(&self) -> bool {
        self.marker.len() == 1
    }
}

pub fn topic_names() -> impl Iterator<Item = &'static str> {
    TOPICS.iter().map(|topic| topic.name)
}

/// Converts `NAME` or `NAME:ADDRESS` into the ZeroMQ subscription prefix for that topic.
pub fn subscription(text: &str) -> Result<Vec<u8>, String> {
    let (name, address) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b)));
    let Some(topic) = TOPICS.iter().find(|topic| topic.name.eq_ignore_ascii_case(name.trim()))
    else {
        let names = TOPICS.map(|topic| match topic.has_address() {
            true => format!("{}[:ADDRESS]", topic.name),
            false => topic.name.into(),
        });
        return Err(format!("there is no such topic; choose from {}", names.join(", ")));
    };
    match address {
        None => Ok(topic.marker.into()),
        Some(address) if topic.has_address() => {
            Ok([topic.marker, &address.parse::<Address>()?.0].concat())
        }
        Some(_) => Err(format!("{} concerns no account; leave out the address", topic.name)),
    }
}
