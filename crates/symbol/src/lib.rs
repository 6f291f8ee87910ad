//! Reads the events that a Symbol blockchain node publishes. `docs/feeds/symbol.md` lists their keys.

mod address;
mod entity;
mod event;
mod fields;
mod topic;

pub use event::decode;
pub use topic::{subscription, topic_names};
