//! Runs the command for a job or a batch, and turns its exit status and output into an outcome.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use fanpipe_core::Halt;
use fanpipe_format::{Encoder, Format};
use fanpipe_os::terminal::stdout_reader_is_gone;
use fanpipe_os::{Command, Stdio, signals};
use fanpipe_protocol::worker::{Finished, Slot};
use fanpipe_protocol::{Detail, Extensions, Jobs, Message, Outcome, Verdict};

use super::activity::Activity;
use super::capture::{Capture, Rest};
use super::fault::{BadStatus, Fault, FaultPolicy, shortage};
use super::files::JobFiles;
use super::line::CommandLine;
use super::outbox::Outbox;
use super::persistent::Programs;
use super::program::Program;
use super::running::Groups;
use crate::config::{CommandConfig, Config};
use crate::forward::split;

pub struct Runner {
    pub(super) line: CommandLine,
    program: Program,
    pub(super) faults: FaultPolicy,
    message_on_stdin: bool,
    /// Only in reliable mode do jobs have an id and an attempt, and can they be handed back.
    pub(super) is_reliable: bool,
    pub(super) is_persistent: bool,
    warns_of_topics: bool,
    /// With several commands at once, output is held back so that it does not mix.
    groups_output: bool,
    pub(super) forwards: bool,
    pub(super) format: Format,
    pub(super) max_size: u64,
    pub(super) timeout: Option<Duration>,
    pub(super) groups: Groups,
    pub(super) activity: Arc<Activity>,
    pub(super) outbox: Arc<Outbox>,
    pub(super) programs: Programs,
    pub(super) files: Option<Arc<dyn JobFiles>>,
}

impl Runner {
    pub fn new(
        command: &CommandConfig,
        config: &Config,
        files: Option<Arc<dyn JobFiles>>,
    ) -> anyhow::Result<Self> {
        let (line, is_reliable) = (CommandLine::new(command)?, config.mode.is_reliable());
        ensure!(
            is_reliable || !line.uses_position(),
            "{{#}} does not work with -m plain or -m pubsub, where a job does not carry its position in the input"
        );
        let program = Program::find(command, line.program_varies())?;
        let message_on_stdin = !line.uses_message();
        Ok(Self {
            line,
            program,
            faults: FaultPolicy::new(is_reliable),
            message_on_stdin,
            is_reliable,
            is_persistent: command.persistent,
            warns_of_topics: command.warns_of_topics,
            groups_output: command.slots > Some(1),
            forwards: !config.forward.is_empty(),
            format: config.format,
            max_size: config.tool.settings.max_size,
            timeout: command.timeout,
            groups: Groups::default(),
            activity: Arc::new(Activity::new(is_reliable)),
            outbox: Arc::default(),
            programs: Programs::new(command),
            files,
        })
    }

    /// Runs a job or a batch until its command ends. A failed command is an outcome; an error
    /// means that the consumer itself cannot go on.
    pub(super) fn run(&self, slot: Slot, job: Jobs) -> Result<Finished, Halt> {
        let mut capture = Capture::new(&job, &self.outbox, self.forwards, self.max_size);
        let started = Instant::now();
        let result = self.execute(slot, &job, &mut capture);
        let duration = started.elapsed();
        let was_signalled = matches!(&result, Err(Fault::Job(error))
            if error.downcast_ref().is_some_and(BadStatus::was_signalled));
        if result.is_err() && !self.captures_output(&job) && stdout_reader_is_gone() {
            return Ok(job.ended(self.verdict_on_unprinted(Halt::ReaderGone)?).into());
        }

        let result = match result {
            Err(Fault::Job(error))
                if std::env::current_dir()
                    .is_err_and(|error| error.kind() == ErrorKind::NotFound) =>
            {
                log::debug!("a command failed: {error:#}");
                Err(Fault::Wasted(
                    "a command failed, and the working folder has been deleted".into(),
                ))
            }
            result => result,
        };
        match result {
            Ok(()) if capture.is_in_file() => self.faults.forget_wasted_runs(),
            Ok(()) => {}
            // The next run prints its output in full.
            Err(Fault::Wasted(_)) if self.is_reliable => capture.discard(),
            // An owner that tries again ignores this outcome, but may be showing each line.
            Err(_) => capture.send_pending(),
        }
        let Rest { for_outcome: [stdout, stderr], to_forward } = match capture.deliver() {
            Ok(rest) => rest,
            Err(error) => {
                return Ok(job.ended(self.verdict_on_unprinted(Halt::from_stdout(error))?).into());
            }
        };
        let messages = result.and_then(|()| Ok(split(to_forward, self.format, self.max_size)?));
        let detail = Detail { duration, stdout, stderr, ..Detail::default() };
        let outcome = Outcome { jobs: job, verdict: Verdict::Done, detail };
        let mut finished = Finished { was_signalled, ..outcome.into() };
        match messages {
            Ok(messages) => finished.messages = messages,
            Err(fault) => {
                let attempt = finished.outcome.jobs.history.attempt;
                finished.outcome.verdict = self.faults.verdict(fault, attempt)?;
            }
        }
        Ok(finished)
    }

    /// Decides what follows when a job's output could not be printed. If a signal has ended the
    /// reader, the consumer is stopping anyway, and its other commands get to finish.
    pub(super) fn verdict_on_unprinted(&self, halt: Halt) -> Result<Verdict, Halt> {
        match halt {
            Halt::ReaderGone if signals::received() > 0 => {
                Ok(self.faults.verdict_on_unread_output())
            }
            halt => Err(halt),
        }
    }

    /// Starts the program of `--persistent`. `spawn` adds its streams.
    pub(super) fn start_persistent<T>(
        &self,
        slot: Slot,
        spawn: impl Fn(&mut Command) -> io::Result<T>,
    ) -> Result<T, Fault> {
        self.program.start(&self.line.words_for_slot(slot)?, |command| {
            self.programs.set_environment(command);
            spawn(command.env("FANPIPE_SLOT", slot.to_string()))
        })
    }

    /// Whether the command's output is collected. Otherwise the command writes straight to the
    /// consumer's own stdout and stderr.
    fn captures_output(&self, job: &Jobs) -> bool {
        self.groups_output || self.forwards || job.wants_output
    }

    fn execute(&self, slot: Slot, job: &Jobs, capture: &mut Capture<'_>) -> Result<(), Fault> {
        let (block, mut input) = (job.batch.first().block(), Vec::new());
        if self.message_on_stdin && block.is_none() {
            let mut encoder = Encoder::new(self.format, false);
            for message in job.batch.iter() {
                encoder.write(&mut input, message).map_err(anyhow::Error::from)?;
            }
        } else if self.line.uses_whole_message() && self.warns_of_topics && block.is_none() {
            job.batch.iter().for_each(warn_once_of_joined_frames);
        }
        let process = self.program.start(&self.line.words(job, slot)?, |command| {
            self.prepare(command, slot, job);
            self.groups.spawn(slot, command)
        })?;
        let deadline = self.timeout.map(|timeout| Instant::now() + timeout);
        let status = process.finish(block.map_or(&input, |block| block.bytes), capture, deadline);
        let status = capture.hold_pending().and(status).map_err(|error| {
            match (error.kind(), self.timeout) {
                (ErrorKind::TimedOut, Some(timeout)) => {
                    anyhow!("timed out after {}", humantime::format_duration(timeout)).into()
                }
                (ErrorKind::StorageFull, _) => Fault::Wasted(error.to_string()),
                _ => match shortage(&error) {
                    Some(cause) => Fault::Wasted(cause.into()),
                    None => Fault::Job(error.into()),
                },
            }
        })?;
        if status.success() { Ok(()) } else { Err(Fault::Job(BadStatus(status).into())) }
    }

    /// Sets the streams and the environment of a job's command.
    fn prepare(&self, command: &mut Command, slot: Slot, job: &Jobs) {
        command.stdin(if self.message_on_stdin { Stdio::piped() } else { Stdio::null() });
        if self.captures_output(job) {
            command.stdout(Stdio::piped());
            match job.extensions.contains(Extensions::MERGED_OUTPUT) && !self.forwards {
                true => command.merge_stderr(),
                false => command.stderr(Stdio::piped()),
            };
        }
        command.env("FANPIPE_SLOT", slot.to_string());
        if self.is_reliable {
            command.env("FANPIPE_JOB_ID", job.id.to_string());
            command.env("FANPIPE_ATTEMPT", job.history.attempt.to_string());
        }
    }
}

/// A producer cannot tell whether its jobs will reach a command, so the consumer gives this warning.
fn warn_once_of_joined_frames(message: Message<'_>) {
    static WARNED: Once = Once::new();
    if message.frames().nth(1).is_some() {
        WARNED.call_once(|| {
            log::warn!(
                "a message has several frames, so {{}} becomes {message}; if the first is a topic \
                 that the command should not get, leave out the producer's --topic"
            );
        });
    }
}
