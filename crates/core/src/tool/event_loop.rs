//! The event loop: takes turns until it is time to stop, and then closes.

use std::process::ExitCode;
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use fanpipe_net::{Watch, install_credentials};
use fanpipe_os::signals;
use fanpipe_protocol::{Event, Jobs, Load, ProducerState};
use fanpipe_report::Kind;
use humantime::format_duration;

use super::exit::Ending;
use super::observer::{Observer, TICK};
use super::progress;
use crate::config::ToolConfig;
use crate::pump::Pump;
use crate::stage::{End, Halt, Sink, Source, SourceStatus};

/// A tool gets this long to close its connections, even if `--linger` has run out.
const MIN_CLOSE_TIME: Duration = Duration::from_millis(200);

/// A tool's source and sink, and how the event loop should run them.
pub struct Pipeline {
    pub source: Box<dyn Source>,
    pub sink: Box<dyn Sink>,
    /// The closing line's word for a success, such as `sent` or `done`.
    pub success: &'static str,
    /// The tool stops once it has had no work for this long.
    pub idle_timeout: Option<Duration>,
    /// Whether this tool leaves the terminal free for a progress line.
    pub show_progress: bool,
}

/// The body of every tool's `main`. An error from `build` means that the tool could not start.
pub fn run_tool(
    kind: Kind,
    config: &ToolConfig,
    build: impl FnOnce() -> anyhow::Result<Pipeline>,
) -> ExitCode {
    fanpipe_os::keep_freed_pages();
    let name = config.settings.name.as_deref().or(config.label).unwrap_or(kind.name());
    fanpipe_os::run_main(name, config.log_level(), || {
        install_credentials(&config.credentials)?;
        Ok(EventLoop::new(kind, build()?, config).run())
    })
}

struct EventLoop {
    source: Box<dyn Source>,
    sink: Box<dyn Sink>,
    pump: Pump,
    observer: Observer,
    idle_timeout: Option<Duration>,
    linger: Duration,
    /// Set by the first signal.
    stopping: Option<Stopping>,
}

#[derive(Clone, Copy)]
struct Stopping {
    /// When the jobs that have not started are handed back.
    drain_until: Instant,
    /// When the tool exits, finished or not. It is put off while a command runs, because the
    /// command's output may still have to be sent.
    exit_at: Instant,
    cut_input_short: bool,
}

impl EventLoop {
    fn new(kind: Kind, pipeline: Pipeline, config: &ToolConfig) -> Self {
        let Pipeline { source, sink, success, idle_timeout, show_progress } = pipeline;
        let now = Instant::now();
        let mut pump = Pump::new(now);
        (pump.counts.success, pump.limit) = (success, config.count.unwrap_or(u64::MAX));
        let observer = Observer::new(kind, config, show_progress, now);
        let linger = config.settings.linger;
        Self { source, sink, pump, observer, idle_timeout, linger, stopping: None }
    }

    /// Returns the exit code.
    fn run(mut self) -> u8 {
        let result = match self.take_turns() {
            // The reader did not leave by itself, so the exit code must say what is left undone.
            Err(Halt::ReaderGone) if signals::received() > 0 => self.handle_signals(Instant::now()),
            result => result,
        };
        let mut ending = Ending {
            result,
            input: self.source.status().end,
            cut_input_short: self.stopping.is_some_and(|stopping| stopping.cut_input_short),
            was_signalled: self.stopping.is_some(),
            has_spool: self.sink.status().spool.is_some(),
            has_bad_end: false,
        };
        self.source.stop_intake();
        self.update_counts();
        if !matches!(ending.result, Err(Halt::SecondSignal)) {
            let closed = self.close(self.final_state(&ending));
            ending.result = match closed {
                Err(Halt::SecondSignal) => closed,
                _ => ending.result.and(closed),
            };
            ending.has_bad_end = self.sink.status().bad_ends > 0;
        }
        progress::clear();
        self.update_counts();
        let code = ending.conclude(&self.pump.counts);
        self.observer.finish(self.sink.status(), &self.pump.counts, code);
        code
    }

    fn take_turns(&mut self) -> Result<(), Halt> {
        loop {
            let now = Instant::now();
            self.handle_signals(now)?;
            let note_arrival = |jobs: &Jobs| self.observer.note_arrival(jobs, now);
            let more_to_do =
                self.pump.turn(&mut *self.source, &mut *self.sink, now, note_arrival)?;
            if self.is_finished(now) {
                return Ok(());
            }
            if now >= self.observer.next_look() {
                self.update_counts();
                self.observer.look(&*self.source, &*self.sink, &self.pump, now)?;
            }
            self.sleep(if more_to_do { now } else { self.observer.next_look() })?;
        }
    }

    fn update_counts(&mut self) {
        let SourceStatus { skipped, hands_back, .. } = self.source.status();
        let counts = &mut self.pump.counts;
        (counts.skipped, counts.hands_back) = (skipped, hands_back);
        counts.in_storage = self.sink.status().stored();
    }

    /// How many jobs the tool should wait for before it exits.
    fn unfinished(&self) -> u64 {
        self.pump.counts.in_progress() + self.sink.status().outstanding
    }

    fn intake_is_over(&self) -> bool {
        self.pump.intake_is_over(&*self.source, &*self.sink)
    }

    fn is_finished(&self, now: Instant) -> bool {
        let idle = self.idle_timeout.is_some_and(|limit| now - self.pump.last_movement >= limit);
        let idle = idle && self.source.status().queued == Load::ZERO;
        self.out_of_time(now) || ((self.intake_is_over() || idle) && self.unfinished() == 0)
    }

    fn out_of_time(&self, now: Instant) -> bool {
        self.stopping.is_some_and(|stopping| now > stopping.exit_at)
    }

    fn handle_signals(&mut self, now: Instant) -> Result<(), Halt> {
        match signals::received() {
            0 => return Ok(()),
            1 => {}
            _ => return Err(Halt::SecondSignal),
        }
        let (deadline, commands) = (now + self.linger, self.sink.status().commands);
        let is_first = self.stopping.is_none();
        let cut_input_short = self.source.status().is_finite && !self.intake_is_over();
        let stopping = self.stopping.get_or_insert(Stopping {
            drain_until: deadline,
            exit_at: deadline,
            cut_input_short,
        });
        if is_first {
            self.pump.limit = 0;
            self.sink.handle_event(Event::Shutdown)?;
        }
        if now >= stopping.drain_until {
            self.sink.handle_event(Event::LingerExpired)?;
        }
        if commands > 0 {
            stopping.exit_at = deadline;
        }
        if is_first && self.unfinished() + commands > 0 {
            self.announce_stop(commands);
        }
        Ok(())
    }

    fn announce_stop(&self, commands: u64) {
        let linger = format_duration(self.linger);
        let plan = match (commands, self.unfinished().saturating_sub(commands)) {
            (0, queued) => format!("the unfinished messages ({queued}) get up to {linger}"),
            (_, queued) if queued == 0 || self.sink.status().has_stopped => {
                "running commands finish first".into()
            }
            (_, queued) => {
                format!("running commands finish, and {queued} more may start within {linger}")
            }
        };
        log::info!("stopping: {plan}; a second Ctrl-C stops at once");
    }

    /// What receivers with `--until-done` are told of this tool's end.
    fn final_state(&self, ending: &Ending) -> ProducerState {
        let input_was_whole = matches!(ending.input, None | Some(End::Complete));
        let left = self.pump.counts.left() + self.sink.status().stored();
        let nothing_left = left == 0 || self.pump.counts.hands_back;
        let cut_short = ending.cut_input_short || self.sink.status().has_stopped;
        match ending.result.is_ok() && input_was_whole && nothing_left && !cut_short {
            true => ProducerState::Ended,
            false => ProducerState::Lost,
        }
    }

    fn close(&mut self, state: ProducerState) -> Result<(), Halt> {
        let started = Instant::now();
        while let Some(event) = self.source.poll_event() {
            self.sink.handle_event(event)?;
        }
        self.sink.handle_event(Event::Closing(state))?;
        self.sink.transmit(started)?;
        self.pump.move_feedback(&mut *self.source, &mut *self.sink, started);
        // The sink may have programs to wait for, even if the source fails to close.
        let mut result = Ok(());
        loop {
            let now = Instant::now();
            self.handle_signals(now)?;
            let sink = self.sink.close(now)?;
            self.pump.move_feedback(&mut *self.source, &mut *self.sink, now);
            let mut source = Poll::Ready(());
            if result.is_ok() {
                result = self.source.close(now).map(|closed| source = closed);
            }
            if source.is_ready() && sink.is_ready() {
                return result;
            }
            if result.is_err() && self.sink.status().commands == 0 {
                return result;
            }
            if self.out_of_time(now) && now - started > MIN_CLOSE_TIME {
                return match (source, sink) {
                    (Poll::Pending, _) if !self.pump.counts.hands_back => {
                        Err(anyhow!("--linger ran out before all output had been written").into())
                    }
                    (_, Poll::Pending)
                        if self.pump.counts.left() == 0 && self.pump.counts.sent > 0 =>
                    {
                        Err(anyhow!("--linger ran out before all that counts as sent had left")
                            .into())
                    }
                    _ => Ok(()),
                };
            }
            self.observer.look_while_closing(&*self.source, &*self.sink, &self.pump.counts, now);
            self.sleep(now + TICK)?;
        }
    }

    fn sleep(&self, deadline: Instant) -> Result<(), Halt> {
        let mut watch = Watch::until(deadline);
        self.source.watch(&mut watch);
        self.sink.watch(&mut watch);
        Ok(watch.sleep()?)
    }
}
