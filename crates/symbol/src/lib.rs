//! Reads the events that a Symbol blockchain node publishes. `docs/symbol.md` lists their keys.
//!
//! This crate serves the fanpipe tools alone. What a release has exported keeps its signature.

mod address;
mod entity;
mod event;
mod fields;
mod topic;

pub use event::decode;
pub use topic::{subscription, topic_names};
