//! The start and the end of every program's `main`.

use std::process::ExitCode;

use anyhow::Context;

use super::{limits, logging, panics, signals, wake};

/// The exit code of a tool that could not start, or whose flags or input are wrong.
pub const BAD_USAGE: u8 = 2;

/// Sets up logging and signals, and runs `body`, which returns the exit code. It logs an error from
/// `body` and turns it into an exit code too.
pub fn run_main(
    name: &str,
    level: log::LevelFilter,
    body: impl FnOnce() -> anyhow::Result<u8>,
) -> ExitCode {
    panics::install();
    logging::install(name.into(), level);
    let run = || {
        limits::require_open_files()?;
        wake::install()?;
        signals::install().context("cannot start the signal thread (see ulimit -u)")?;
        body()
    };
    let code = run().unwrap_or_else(|error| {
        log::error!("{error:#}");
        if signals::received() > 0 { signals::INTERRUPTED } else { BAD_USAGE }
    });
    logging::flush();
    ExitCode::from(code)
}
