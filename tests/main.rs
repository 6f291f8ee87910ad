//! The real binaries, over real sockets.

mod commands;
mod delivery;
mod endpoints;
mod formats;
mod pubsub;
mod queues;
mod reliable;
mod stopping;
mod support;
mod terminal;
mod usage;
mod workshop;
