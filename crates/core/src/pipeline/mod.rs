//! The event loop, which moves jobs from a source to a sink, and counts and reports what happens.

mod counts;
pub mod event_loop;
mod exit;
mod observer;
pub mod parts;
mod progress;
mod rate;
pub mod transform;
