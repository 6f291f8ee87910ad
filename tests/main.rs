//! The real binaries, over real sockets.

mod advice;
mod auto;
mod batches;
mod columns;
mod commands;
mod crowds;
mod csv;
mod delivery;
mod endpoints;
mod formats;
mod gateway;
mod pubsub;
mod queues;
mod reliable;
mod room;
mod run;
mod security;
mod spool;
mod stopping;
mod support;
mod symbol;
mod terminal;
mod usage;
mod workshop;
