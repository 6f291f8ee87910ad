//! `--persistent`: one program for each slot, which stays loaded and answers job after job.

mod exchange;
mod lines;
mod protocol;
mod requests;
mod slot;

pub use slot::serve;
