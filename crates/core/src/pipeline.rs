//! The event loop: moves jobs from a source to a sink until it is time to stop.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use bytesize::ByteSize;
use fanpipe_message::{Load, Room};
use humantime::format_duration;

use crate::counts::Counts;
use crate::flags::CommonFlags;
use crate::waiting::Explainer;
use crate::{Feedback, Halt, Held, Sink, Source, Wait, WaitKind, Watch};
use crate::{logging, memory, progress, signals, watch};

/// How often waits are explained and the progress line is drawn.
const TICK: Duration = Duration::from_millis(100);

/// After this many batches the loop attends to signals and peers again.
const BATCHES_PER_TURN: usize = 32;

const SOMETHING_FAILED: u8 = 1;
const BAD_USAGE: u8 = 2;
const INTERRUPTED: u8 = 130;

/// What a tool is made of.
pub struct Pipeline {
    pub source: Box<dyn Source>,
    pub sink: Box<dyn Sink>,
    /// The closing line's word for a success: `sent` or `done`.
    pub success: &'static str,
    pub idle_timeout: Option<Duration>,
    /// Whether this tool leaves the terminal free for a progress line.
    pub show_progress: bool,
}

/// The body of every tool's `main`. An error from `build` means that it could not start.
pub fn run_tool(
    tool: &str,
    flags: &CommonFlags,
    build: impl FnOnce() -> anyhow::Result<Pipeline>,
) -> ExitCode {
    memory::keep_freed_pages();
    logging::install(flags.name.clone().unwrap_or_else(|| tool.to_owned()), flags.log_level());
    let start = || {
        watch::install_bell()?;
        signals::install()?;
        build()
    };
    ExitCode::from(match start() {
        Ok(pipeline) => Run::new(pipeline, flags).run_to_end(),
        Err(error) => {
            log::error!("{error:#}");
            BAD_USAGE
        }
    })
}

struct Run<'a> {
    parts: Pipeline,
    flags: &'a CommonFlags,
    counts: Counts,
    last_movement: Instant,
    next_tick: Instant,
    source_waits: Explainer,
    sink_waits: Explainer,
    queue_waits: Explainer,
    /// Set by the first signal.
    stopping: Option<Stopping>,
}

#[derive(Clone, Copy)]
struct Stopping {
    /// When the queue is given up.
    drain_until: Instant,
    /// When all else is. It moves on while a command runs, whose output may yet need sending.
    leave_at: Instant,
    cut_input_short: bool,
}

impl<'a> Run<'a> {
    fn new(parts: Pipeline, flags: &'a CommonFlags) -> Self {
        let now = Instant::now();
        Self {
            counts: Counts { success: parts.success, ..Counts::default() },
            parts,
            flags,
            last_movement: now,
            next_tick: now,
            source_waits: Explainer::default(),
            sink_waits: Explainer::default(),
            queue_waits: Explainer::default(),
            stopping: None,
        }
    }

    fn run_to_end(mut self) -> u8 {
        let mut result = self.move_jobs();
        let abandoned = self.parts.source.abandon();
        if abandoned > 0 && !matches!(result, Err(Halt::ReaderGone)) {
            log::warn!(
                "at least {abandoned} more had been dealt to this tool but not taken in; plain mode loses them"
            );
        }
        if !matches!(result, Err(Halt::SecondSignal)) {
            result = result.and(self.close());
        }
        progress::clear();
        self.conclude(result)
    }

    fn move_jobs(&mut self) -> Result<(), Halt> {
        loop {
            let now = Instant::now();
            self.heed_signals(now)?;
            let more_to_do = self.turn(now)?;
            if self.is_finished(now) {
                return Ok(());
            }
            self.tick(now)?;
            self.sleep(if more_to_do { now } else { self.next_tick })?;
        }
    }

    /// Returns whether another turn would get further at once.
    fn turn(&mut self, now: Instant) -> Result<bool, Halt> {
        self.parts.source.advance(now)?;
        self.parts.sink.advance(now)?;
        for _ in 0..BATCHES_PER_TURN {
            self.pass_feedback(now);
            if self.still_wanted() == 0 {
                self.parts.source.pause();
                return Ok(false);
            }
            let room = self.parts.sink.room().at_most(self.still_wanted());
            let Some(jobs) = self.parts.source.take(room, now)? else {
                return Ok(false);
            };
            self.counts.taken += jobs.len();
            self.last_movement = now;
            self.parts.sink.put(jobs, now)?;
        }
        Ok(true)
    }

    fn pass_feedback(&mut self, now: Instant) {
        while let Some(feedback) = self.parts.sink.feedback() {
            if let Feedback::Outcome(outcome) = &feedback {
                self.counts.record(outcome);
                self.last_movement = now;
            }
            self.parts.source.feed_back(feedback);
        }
    }

    /// How many more messages the tool will take in.
    fn still_wanted(&self) -> u64 {
        match (self.stopping, self.flags.count) {
            (Some(_), _) => 0,
            (None, Some(count)) => count - (self.counts.taken - self.counts.returned),
            (None, None) => u64::MAX,
        }
    }

    fn intake_is_over(&self) -> bool {
        self.still_wanted() == 0 || self.parts.source.ended().is_some()
    }

    fn is_finished(&self, now: Instant) -> bool {
        let idle = self.parts.idle_timeout.is_some_and(|limit| now - self.last_movement >= limit);
        self.out_of_time(now) || (self.counts.in_hand() == 0 && (self.intake_is_over() || idle))
    }

    fn out_of_time(&self, now: Instant) -> bool {
        self.stopping.is_some_and(|stopping| now > stopping.leave_at)
    }

    fn heed_signals(&mut self, now: Instant) -> Result<(), Halt> {
        match signals::received() {
            0 => return Ok(()),
            1 => {}
            _ => return Err(Halt::SecondSignal),
        }
        let deadline = now + self.flags.linger;
        if self.stopping.is_none() && self.counts.in_hand() > 0 {
            log::info!(
                "stopping, with {} to finish first; a second Ctrl-C stops at once",
                self.counts.in_hand()
            );
        }
        let cut_input_short = self.parts.source.is_finite() && !self.intake_is_over();
        let stopping = self.stopping.get_or_insert(Stopping {
            drain_until: deadline,
            leave_at: deadline,
            cut_input_short,
        });
        if now >= stopping.drain_until {
            self.parts.sink.return_queued();
        }
        if self.parts.sink.held().commands > 0 {
            stopping.leave_at = deadline;
        }
        Ok(())
    }

    fn close(&mut self) -> Result<(), Halt> {
        loop {
            let now = Instant::now();
            self.heed_signals(now)?;
            let source = self.parts.source.close(now)?;
            let sink = self.parts.sink.close(now)?;
            if source.is_ready() && sink.is_ready() {
                return Ok(());
            }
            // A tool that has used up its time still gets a moment for its last words.
            if self.out_of_time(now - TICK) {
                return match self.counts.left() {
                    0 => Err(anyhow!(
                        "--linger ran out before every message that counts as sent had left"
                    )
                    .into()),
                    _ => Ok(()),
                };
            }
            self.sink_waits.observe(self.parts.sink.waiting().as_ref(), now);
            self.sleep(now + TICK)?;
        }
    }

    fn sleep(&self, deadline: Instant) -> Result<(), Halt> {
        let mut watch = Watch::until(deadline);
        self.parts.source.watch(&mut watch);
        self.parts.sink.watch(&mut watch);
        Ok(watch.sleep()?)
    }

    fn tick(&mut self, now: Instant) -> Result<(), Halt> {
        if now < self.next_tick {
            return Ok(());
        }
        self.next_tick = now + TICK;
        if self.parts.show_progress {
            let total = [self.parts.source.total(), self.flags.count].into_iter().flatten().min();
            progress::show(&self.counts, self.parts.sink.held(), total);
        }

        self.queue_waits.observe(self.stalled_at_mark(now).as_ref(), now);

        // Senders come and go; only a tool with nothing to do is waiting for one.
        let starved = self.counts.in_hand() == 0 && now - self.last_movement >= TICK;
        let source_wait = self.parts.source.waiting().filter(|_| starved);
        let sink_wait = self.parts.sink.waiting();
        for (explainer, wait) in
            [(&mut self.source_waits, source_wait), (&mut self.sink_waits, sink_wait)]
        {
            explainer.observe(wait.as_ref(), now);
            if let (Some(timeout), Some(wait)) = (self.flags.connect_timeout, wait)
                && explainer.alone_for(timeout, now)
            {
                return Err(
                    anyhow!("gave up after {} {}", format_duration(timeout), wait.advice).into()
                );
            }
        }
        Ok(())
    }

    fn stalled_at_mark(&self, now: Instant) -> Option<Wait> {
        let Held { queued, mark, .. } = self.parts.sink.held();
        let next = Load::of_one(queued.bytes.checked_div(queued.messages)?);
        let stalled = now - self.last_movement >= TICK && !self.intake_is_over();
        (stalled && !Room::under(mark, queued).admits(next)).then(|| {
            WaitKind::QueueFull.because(format!(
                "the queue is full ({} messages, {}), so intake pauses until it moves; \
                 more workers, or a higher --hwm and --hwm-bytes, would help",
                queued.messages,
                ByteSize(queued.bytes)
            ))
        })
    }

    /// Logs the closing lines and chooses the exit code.
    fn conclude(mut self, result: Result<(), Halt>) -> u8 {
        self.counts.skipped = self.parts.source.skipped();
        let bad_input = self.parts.source.ended().and_then(Result::err);
        if let Some(error) = bad_input {
            log::error!("{error:#}");
        }
        if let Err(Halt::Failed(error)) = &result {
            log::error!("{error:#}");
        }
        let code = match result {
            Err(Halt::SecondSignal) => INTERRUPTED,
            Err(Halt::ReaderGone) => 0,
            _ if bad_input.is_some() => BAD_USAGE,
            _ if self.stopping.is_some_and(|stopping| stopping.cut_input_short) => INTERRUPTED,
            Ok(()) if self.counts.all_went_well() => 0,
            _ => SOMETHING_FAILED,
        };
        let level = if code == 0 || self.counts.all_went_well() {
            log::Level::Info
        } else {
            log::Level::Warn
        };
        log::log!(level, "{}", self.counts.describe(self.counts.left()));
        code
    }
}
