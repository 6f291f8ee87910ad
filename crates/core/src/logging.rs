//! Log lines on stderr.

use std::io::Write;

use log::{Level, LevelFilter};

use crate::above_progress;

pub(crate) fn install(name: String, level: LevelFilter) {
    env_logger::Builder::new()
        .filter_level(level)
        .parse_default_env()
        .target(env_logger::Target::Pipe(Box::new(AboveProgress)))
        .format(move |out, record| {
            let label = match record.level() {
                Level::Error => "error: ",
                Level::Warn => "warning: ",
                _ => "",
            };
            // Lines quote file names and the words of peers, which must not steer a terminal.
            let line = format!("{name}: {label}{}", record.args());
            crate::format::write_escaped(out, line.as_bytes())?;
            writeln!(out)
        })
        .init();
}

/// Stderr, with the progress line lifted out of the way.
struct AboveProgress;

impl Write for AboveProgress {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        above_progress(|| std::io::stderr().write(bytes))
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
