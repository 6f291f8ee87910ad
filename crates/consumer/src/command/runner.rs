//! Turns one message into a command, and the command's end into an outcome.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Seek, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use bytesize::ByteSize;
use fanpipe_core::format::{Decoder, Encoder, Format, Piece};
use fanpipe_core::{Halt, stdout_reader_is_gone};
use fanpipe_message::{Batch, Jobs, Message, Outcome, Verdict};
use tempfile::SpooledTempFile;

use super::process::Groups;
use super::{shell, template};
use crate::Cli;

/// Output that is held back for printing goes to a temporary file beyond this.
const HELD_IN_MEMORY: usize = 1 << 20;

pub struct Runner {
    command: Vec<OsString>,
    /// Looked up once, unless the message chooses it.
    program: Option<PathBuf>,
    message_on_stdin: bool,
    output: Output,
    format: Format,
    max_size: u64,
    timeout: Option<Duration>,
    pub(super) groups: Groups,
}

/// What becomes of a command's output.
#[derive(Clone, Copy, PartialEq)]
enum Output {
    /// With one command at a time, it can write straight to the consumer's own streams.
    Direct,
    /// Printed when the command has ended, so that outputs do not mix.
    Grouped,
    /// Stdout is cut into messages, and stderr is grouped.
    Forwarded,
}

pub struct Finished {
    pub outcome: Outcome,
    /// What there is to forward.
    pub messages: Vec<Batch>,
}

impl Runner {
    pub fn from_flags(cli: &Cli) -> anyhow::Result<Self> {
        shell::refuse_placeholder_in_script(&cli.command)?;
        let name = &cli.command[0];
        let spaced = name.to_string_lossy().contains(' ');
        let program = (spaced || !template::has_placeholder(name))
            .then(|| which::which(name))
            .transpose()
            .map_err(|_| {
                let cure = match spaced {
                    true => "give each argument separately, without quotes around them all",
                    false => "check its spelling, its permissions and PATH",
                };
                anyhow!("cannot run {name:?}: no such executable was found; {cure}")
            })?;
        let message_on_stdin = !cli.command.iter().any(|word| template::has_placeholder(word));
        if message_on_stdin {
            log::info!("the command has no {{}}, so it gets each message on its stdin");
        }
        Ok(Self {
            command: cli.command.clone(),
            program,
            message_on_stdin,
            output: match (cli.forward.is_empty(), cli.jobs) {
                (false, _) => Output::Forwarded,
                (true, 1) => Output::Direct,
                (true, _) => Output::Grouped,
            },
            format: cli.format.format(),
            max_size: cli.common.max_size,
            timeout: cli.timeout,
            groups: Groups::default(),
        })
    }

    /// Runs a single job to its end. An error is the consumer's own, and not the job's.
    pub(super) fn run(&self, job: Jobs) -> Result<Finished, Halt> {
        let mut stderr = SpooledTempFile::new(HELD_IN_MEMORY);
        let mut stdout = SpooledTempFile::new(HELD_IN_MEMORY);
        let message = job.batch.first();
        let result = if self.output == Output::Forwarded {
            let mut kept = Bounded { bytes: Vec::new(), limit: self.max_size };
            self.execute(message, [&mut kept, &mut stderr]).and_then(|()| self.split(&kept.bytes))
        } else {
            self.execute(message, [&mut stdout, &mut stderr]).map(|()| Vec::new())
        };
        if self.output != Output::Direct {
            print_together(stdout, stderr).map_err(Halt::from_stdout)?;
        } else if result.is_err() && stdout_reader_is_gone() {
            return Err(Halt::ReaderGone);
        }

        Ok(match result {
            Ok(messages) => Finished { outcome: job.ended(Verdict::Done), messages },
            Err(error) => Finished {
                outcome: job.ended(Verdict::Failed(format!("{error:#}"))),
                messages: Vec::new(),
            },
        })
    }

    fn execute(&self, message: Message<'_>, outputs: [&mut dyn Write; 2]) -> anyhow::Result<()> {
        let mut input = Vec::new();
        if self.message_on_stdin {
            Encoder::new(self.format, false).write(&mut input, message)?;
        }
        let process = self
            .groups
            .spawn(&mut self.command_for(message)?)
            .context("the command could not start")?;
        let deadline = self.timeout.map(|timeout| Instant::now() + timeout);
        let status = process.finish(&input, outputs, deadline).map_err(|error| {
            match (error.kind(), self.timeout) {
                (ErrorKind::TimedOut, Some(timeout)) => {
                    anyhow!("timed out after {}", humantime::format_duration(timeout))
                }
                _ => error.into(),
            }
        })?;
        match status.code() {
            Some(0) => Ok(()),
            Some(code) => bail!("exit status {code}"),
            None => bail!("killed by signal {}", status.signal().unwrap_or_default()),
        }
    }

    fn command_for(&self, message: Message<'_>) -> anyhow::Result<Command> {
        let text = message.joined();
        ensure!(
            self.message_on_stdin || !text.contains(&0),
            "it holds a NUL byte, which no argument can; without {{}} it would go to stdin"
        );
        let fill = |word: &OsString| template::fill(word, &text);
        let name = fill(&self.command[0]);
        let mut command = Command::new(self.program.as_deref().unwrap_or(name.as_ref()));
        command.arg0(&name).args(self.command[1..].iter().map(fill));
        command.stdin(if self.message_on_stdin { Stdio::piped() } else { Stdio::null() });
        if self.output != Output::Direct {
            command.stdout(Stdio::piped()).stderr(Stdio::piped());
        }
        Ok(command)
    }

    fn split(&self, output: &[u8]) -> anyhow::Result<Vec<Batch>> {
        let mut batches = Vec::new();
        for piece in Decoder::new(output, self.format, self.max_size)? {
            match piece.context("its output is bad")? {
                Piece::Messages(batch) => batches.push(batch),
                Piece::EmptyLines(_) => {}
                Piece::Oversize { line } => bail!("line {line} of its output is over --max-size"),
            }
        }
        Ok(batches)
    }
}

/// Holding stdout's lock throughout keeps other jobs' output out of both streams.
fn print_together(mut stdout: SpooledTempFile, mut stderr: SpooledTempFile) -> io::Result<()> {
    let mut out = io::stdout().lock();
    stdout.rewind()?;
    io::copy(&mut stdout, &mut out)?;
    out.flush()?;
    // A job is none the worse for a broken stderr.
    let _ = stderr.rewind().and_then(|()| io::copy(&mut stderr, &mut io::stderr().lock()));
    Ok(())
}

/// A buffer that refuses to grow past `--max-size`.
struct Bounded {
    bytes: Vec<u8>,
    limit: u64,
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if (self.bytes.len() + bytes.len()) as u64 > self.limit {
            return Err(io::Error::other(format!(
                "its output is over --max-size ({})",
                ByteSize(self.limit)
            )));
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
