//! The exit status of a command that failed.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::process::Signal;

#[derive(Debug)]
pub struct BadStatus(pub ExitStatus);

impl BadStatus {
    /// Whether something told the command to stop. A shell reports that as 128 plus the signal.
    pub fn was_signalled(&self) -> bool {
        let signal = self.0.signal().or(self.0.code().map(|code| code - 128));
        [Signal::TERM, Signal::INT, Signal::HUP, Signal::KILL]
            .iter()
            .any(|stop| signal == Some(stop.as_raw()))
    }
}

impl fmt::Display for BadStatus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.code() {
            Some(code) => write!(out, "exit status {code}"),
            None => write!(out, "killed by signal {}", self.0.signal().unwrap_or_default()),
        }
    }
}

impl std::error::Error for BadStatus {}
