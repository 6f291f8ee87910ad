//! `--persistent`: one program for each slot, which stays loaded and answers job after job.

mod conversation;
mod exchange;
mod lines;
mod programs;
mod protocol;
pub mod records;
mod requests;
mod slot;

pub use programs::Programs;
pub use slot::serve;
