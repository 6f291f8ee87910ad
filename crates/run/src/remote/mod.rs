//! Starts workers on other hosts through ssh.

pub mod askpass;
mod login;
mod permits;
mod ssh;
mod start_script;

pub use ssh::{Remote, Ssh};
