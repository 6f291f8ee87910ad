//! Starts workers on other hosts through ssh.

mod permits;
mod ssh;
mod start_script;

pub use ssh::Ssh;
