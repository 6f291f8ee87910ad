//! Keeps the ssh of a jump host from asking questions out of turn.
//!
//! ssh does not pass `BatchMode` on to that second ssh. With no terminal, it would try an empty
//! password several times, and servers ban such clients. So it is told to put its questions to this
//! program, which ends it.

use std::env;
use std::io::{self, Write};
use std::process::ExitCode;

use fanpipe_os::Command;
use rustix::process::{Signal, getppid, kill_process};

/// ssh gives its question as the only argument, so this variable says what the program is for.
const VARIABLE: &str = "FANPIPE_ASKPASS";

pub(super) const HAS_A_QUESTION: &str = "ssh needs a terminal to ask";

pub(super) fn install(command: &mut Command) -> io::Result<()> {
    // A user who sets this has a program that answers.
    if env::var_os("SSH_ASKPASS_REQUIRE").is_none() {
        command.env("SSH_ASKPASS", env::current_exe()?).env(VARIABLE, "1");
        // ssh calls the program only if there seems to be a display.
        let display = env::var_os("DISPLAY").filter(|display| !display.is_empty());
        command.env("DISPLAY", display.unwrap_or("none".into()));
    }
    Ok(())
}

/// Whether ssh has started this process to ask a question.
pub fn is_called() -> bool {
    env::var_os(VARIABLE).is_some() && env::args_os().len() == 2
}

/// Says what the question was, and ends the ssh that asks it.
pub fn main() -> ExitCode {
    // This value marks a notice, such as a request to touch a security key.
    if env::var_os("SSH_ASKPASS_PROMPT").is_none_or(|kind| kind != "none") {
        let question = env::args_os().nth(1).unwrap_or_default();
        let question = question.to_string_lossy();
        let first_line = question.trim().lines().next().unwrap_or_default();
        let _ = writeln!(io::stderr(), "{HAS_A_QUESTION}: {first_line}");
        let _ = getppid().map(|ssh| kill_process(ssh, Signal::TERM));
    }
    ExitCode::FAILURE
}
