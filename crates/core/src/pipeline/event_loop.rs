//! The event loop: moves jobs from a source to a sink until it is time to stop.

use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use fanpipe_net::Watch;
use fanpipe_os::signals;
use fanpipe_protocol::{News, ProducerState};
use humantime::format_duration;

use super::counts::Counts;
use super::exit::Ending;
use super::observer::{Observer, TICK};
use super::parts::{LoopSettings, Pipeline};
use super::progress;
use super::transform::{Transform, Transformer};
use crate::stage::{End, Halt};

/// After this many batches the loop attends to signals and peers again.
const BATCHES_PER_TURN: usize = 32;

/// A tool gets this long to close its connections, even if `--linger` has run out.
const MIN_CLOSE_TIME: Duration = Duration::from_millis(200);

/// Runs the pipeline until it is time to stop, and returns the exit code.
pub fn run(parts: Pipeline, transform: Option<Transform>, settings: &LoopSettings) -> u8 {
    EventLoop::new(parts, transform, settings).run_to_end()
}

struct EventLoop<'a> {
    parts: Pipeline,
    transform: Option<Transformer>,
    settings: &'a LoopSettings,
    counts: Counts,
    last_movement: Instant,
    observer: Observer,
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

impl<'a> EventLoop<'a> {
    fn new(parts: Pipeline, transform: Option<Transform>, settings: &'a LoopSettings) -> Self {
        let now = Instant::now();
        let hands_back = parts.source.hands_back();
        Self {
            counts: Counts { success: parts.success, hands_back, ..Counts::default() },
            parts,
            transform: transform.map(Transformer::new),
            settings,
            last_movement: now,
            observer: Observer::new(settings, now),
            stopping: None,
        }
    }

    fn run_to_end(mut self) -> u8 {
        let mut ending = Ending {
            result: self.move_jobs(),
            input: self.parts.source.ended(),
            cut_input_short: self.stopping.is_some_and(|stopping| stopping.cut_input_short),
            has_spool: self.parts.sink.held().spooled.is_some(),
        };
        self.parts.source.stop_intake();
        if !matches!(ending.result, Err(Halt::SecondSignal)) {
            let closed = self.close(self.state(&ending));
            ending.result = ending.result.and(closed);
        }
        progress::clear();
        self.update_counts();
        let code = ending.conclude(&self.counts);
        self.observer.finish(&self.parts, &self.counts, code);
        code
    }

    fn move_jobs(&mut self) -> Result<(), Halt> {
        loop {
            let now = Instant::now();
            self.handle_signals(now)?;
            let more_to_do = self.turn(now)?;
            if self.is_finished(now) {
                return Ok(());
            }
            self.update_counts();
            let stalled = now - self.last_movement >= TICK;
            self.observer.look(&self.parts, &self.counts, stalled, self.intake_is_over(), now)?;
            self.sleep(if more_to_do { now } else { self.observer.next_look() })?;
        }
    }

    /// Makes one turn, in the order that `stage.rs` describes. Returns whether another turn would
    /// make progress at once.
    fn turn(&mut self, now: Instant) -> Result<bool, Halt> {
        self.parts.source.advance(now)?;
        self.parts.sink.set_round_trip(self.parts.source.round_trip());
        self.parts.sink.advance(now)?;
        let took_all = self.take_in(now)?;

        self.parts.sink.hear(self.parts.source.news(), now)?;
        self.parts.sink.transmit(now)?;

        let made_room = self.pass_feedback(now);
        if took_all {
            let is_backed_up = self.transform.as_ref().is_some_and(Transformer::has_output);
            let wanted = if is_backed_up { 0 } else { self.still_wanted() };
            self.parts.source.offer(self.parts.sink.offer().at_most(wanted), now)?;
        }
        self.parts.source.transmit(now)?;
        Ok(!took_all || made_room)
    }

    /// Moves jobs from the source to the sink. Returns whether it has moved all that it can.
    fn take_in(&mut self, now: Instant) -> Result<bool, Halt> {
        for _ in 0..BATCHES_PER_TURN {
            self.pass_feedback(now);
            if self.still_wanted() == 0 {
                self.parts.source.stop_intake();
                return Ok(true);
            }
            let room = self.parts.sink.room().at_most(self.still_wanted());
            let jobs = match &mut self.transform {
                Some(transform) => transform.take(&mut *self.parts.source, room, now)?,
                None => self.parts.source.take(room, now)?,
            };
            let Some(jobs) = jobs else {
                return Ok(true);
            };
            self.observer.note_arrival(&jobs, now);
            self.counts.taken += jobs.len();
            self.last_movement = now;

            self.parts.sink.put(jobs, now)?;
        }
        Ok(false)
    }

    /// Gives the sink's feedback to the source, and returns whether there was any.
    fn pass_feedback(&mut self, now: Instant) -> bool {
        let mut any = false;
        while let Some(feedback) = self.parts.sink.feedback() {
            if self.counts.record(&feedback) {
                self.last_movement = now;
            }
            self.parts.source.feed_back(feedback);
            any = true;
        }
        any
    }

    fn update_counts(&mut self) {
        self.counts.skipped = self.parts.source.skipped();
        self.counts.in_storage = self.parts.sink.held().stored();
    }

    /// How many jobs the tool should wait for before it exits.
    fn unfinished(&self) -> u64 {
        self.counts.in_progress() + self.parts.sink.outstanding()
    }

    /// How many more messages the tool will take in.
    fn still_wanted(&self) -> u64 {
        match (self.stopping, self.settings.count) {
            (Some(_), _) => 0,
            _ if self.parts.sink.has_stopped_dealing() => 0,
            (None, Some(count)) => count - (self.counts.taken - self.counts.returned),
            (None, None) => u64::MAX,
        }
    }

    fn intake_is_over(&self) -> bool {
        self.still_wanted() == 0 || self.parts.source.ended().is_some()
    }

    fn is_finished(&self, now: Instant) -> bool {
        let idle = self.parts.idle_timeout.is_some_and(|limit| now - self.last_movement >= limit);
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
        let (deadline, commands) =
            (now + self.settings.shared.linger, self.parts.sink.held().commands);
        let is_first = self.stopping.is_none();
        let cut_input_short = self.parts.source.is_finite() && !self.intake_is_over();
        let stopping = self.stopping.get_or_insert(Stopping {
            drain_until: deadline,
            exit_at: deadline,
            cut_input_short,
        });
        if is_first {
            self.parts.sink.begin_shutdown();
        }
        if now >= stopping.drain_until {
            self.parts.sink.return_queued();
        }
        if commands > 0 {
            stopping.exit_at = deadline;
        }
        if is_first && self.unfinished() > 0 {
            self.announce_stop(commands);
        }
        Ok(())
    }

    fn announce_stop(&self, commands: u64) {
        let linger = format_duration(self.settings.shared.linger);
        let plan = match (commands, self.unfinished().saturating_sub(commands)) {
            (0, queued) => format!("the unfinished messages ({queued}) get up to {linger}"),
            (_, queued) if queued == 0 || self.parts.sink.has_stopped_dealing() => {
                "running commands finish first".into()
            }
            (_, queued) => {
                format!("running commands finish, and {queued} more may start within {linger}")
            }
        };
        log::info!("stopping: {plan}; a second Ctrl-C stops at once");
    }

    /// What receivers with `--until-done` are told of this tool's end.
    fn state(&self, ending: &Ending) -> ProducerState {
        let input_was_whole = matches!(ending.input, None | Some(End::Complete));
        let left = self.counts.left() + self.parts.sink.held().stored();
        let nothing_left = left == 0 || self.counts.hands_back;
        let cut_short = ending.cut_input_short || self.parts.sink.has_stopped_dealing();
        match ending.result.is_ok() && input_was_whole && nothing_left && !cut_short {
            true => ProducerState::Ended,
            false => ProducerState::Lost,
        }
    }

    fn close(&mut self, state: ProducerState) -> Result<(), Halt> {
        let started = Instant::now();
        self.parts.sink.hear(News { end: Some(state), ..News::default() }, started)?;
        self.parts.sink.transmit(started)?;
        self.pass_feedback(started);
        loop {
            let now = Instant::now();
            self.handle_signals(now)?;
            let sink = self.parts.sink.close(now)?;
            self.pass_feedback(now);
            let source = self.parts.source.close(now)?;
            if source.is_ready() && sink.is_ready() {
                return Ok(());
            }
            if self.out_of_time(now) && now - started > MIN_CLOSE_TIME {
                return match (source, sink) {
                    (Poll::Pending, _) if !self.counts.hands_back => {
                        Err(anyhow!("--linger ran out before all output had been written").into())
                    }
                    (_, Poll::Pending) if self.counts.left() == 0 && self.counts.sent > 0 => {
                        Err(anyhow!("--linger ran out before all that counts as sent had left")
                            .into())
                    }
                    _ => Ok(()),
                };
            }
            self.observer.look_while_closing(&self.parts, &self.counts, now);
            self.sleep(now + TICK)?;
        }
    }

    fn sleep(&self, deadline: Instant) -> Result<(), Halt> {
        let mut watch = Watch::until(deadline);
        self.parts.source.watch(&mut watch);
        self.parts.sink.watch(&mut watch);
        Ok(watch.sleep()?)
    }
}
