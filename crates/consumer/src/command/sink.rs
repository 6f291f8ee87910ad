//! The sink that runs up to `-j` commands at once. The scheduler makes every decision.

use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::Poll;
use std::time::Instant;

use anyhow::ensure;
use fanpipe_core::{Feedback, Halt, Sink, SinkStatus, Slots, Stage};
use fanpipe_net::{Mode, Watch};
use fanpipe_os::terminal::stdout_reader_is_gone;
use fanpipe_os::{allow_open_files, signals};
use fanpipe_protocol::worker::{Executor, Finished, Grouping, Scheduler, SchedulerConfig};
use fanpipe_protocol::{Capacity, Event, Jobs, Load, Room, Verdict};

use super::activity::Activity;
use super::threads::{SharedScheduler, Threads, run_commands};
use super::{JobFiles, Outbox, Runner, persistent};
use crate::config::{CommandConfig, Config};

/// The most descriptors that one running command needs.
const FILES_PER_SLOT: u64 = 6;
const FILES_BESIDE_SLOTS: u64 = 64;

pub struct CommandSink {
    scheduler: Arc<SharedScheduler>,
    pub outbox: Arc<Outbox>,
    activity: Arc<Activity>,
    settings: SchedulerConfig,
    is_persistent: bool,
    logs_failures: bool,
    /// Whether the run is over, so that no more commands may start.
    is_closing: bool,
    /// Whether this turn has started jobs that a stock source should replace at once. That source
    /// ignores its sockets while the queue is full, and starting a job gives it no feedback.
    has_made_room: bool,
}

impl CommandSink {
    pub fn start(
        command: &CommandConfig,
        config: &Config,
        files: Option<Arc<dyn JobFiles>>,
    ) -> anyhow::Result<Self> {
        let (runner, slots) = (Runner::new(command, config, files)?, command.slots.unwrap_or(1));
        let needed = slots.saturating_mul(FILES_PER_SLOT).saturating_add(FILES_BESIDE_SLOTS);
        let allowed = allow_open_files(needed);
        ensure!(
            allowed >= needed,
            "-j {slots} needs up to {needed} open files, but the limit is {allowed}; lower -j, or raise `ulimit -Hn`"
        );
        if config.mode == Mode::Plain {
            log::info!(
                "in plain mode the jobs dealt to this worker die with it; without -m plain they go to another"
            );
        }
        let &CommandConfig { persistent: is_persistent, logs_failures, .. } = command;
        let settings = SchedulerConfig {
            id: fanpipe_os::process_id(),
            slots,
            grouping: match command.batch {
                None if is_persistent => Grouping::Stream,
                most => Grouping::Batch(most.unwrap_or(1)),
            },
            mark: config.tool.settings.mark(config.mode),
            can_return: config.mode.is_reliable(),
        };
        let serve = if is_persistent { persistent::serve } else { run_commands };
        let (outbox, activity) = (Arc::clone(&runner.outbox), Arc::clone(&runner.activity));
        let scheduler = Arc::new_cyclic(|shared| {
            Mutex::new(Scheduler::new(settings, Threads::new(runner, serve, shared.clone())))
        });
        if let Err(error) = suspend_on_ctrl_z(Arc::downgrade(&scheduler)) {
            log::warn!("commands will run on while this worker is suspended: {error}");
        }
        let sink = Self {
            scheduler,
            outbox,
            activity,
            settings,
            is_persistent,
            logs_failures,
            is_closing: false,
            has_made_room: false,
        };
        for slot in (1..=settings.slots).take_while(|_| is_persistent) {
            let mut scheduler = sink.scheduler();
            scheduler.set_loading(slot, true);
            scheduler.executor.inbox(slot)?;
        }
        Ok(sink)
    }

    pub fn limit(&self) -> u64 {
        self.settings.slots
    }

    /// Frees the slots whose commands have ended.
    pub fn collect(&mut self) -> Result<(), Halt> {
        let mut scheduler = self.scheduler();
        scheduler.collect();
        scheduler.executor.halt.take().map_or(Ok(()), Err)
    }

    pub fn next_finished(&mut self) -> Option<Finished> {
        let finished = self.scheduler().next_finished()?;
        if let Verdict::Failed(reason) = &finished.outcome.verdict
            && self.logs_failures
        {
            let batch = &finished.outcome.jobs.batch;
            match batch.len() {
                1 => log::warn!("{} failed: {reason}", batch.first()),
                count => {
                    log::warn!("a batch of {count} jobs from {} failed: {reason}", batch.first())
                }
            }
        }
        Some(finished)
    }

    /// Stops or resumes the starting of commands.
    pub fn hold_back(&mut self, hold: bool) {
        self.scheduler().set_paused(hold);
    }

    pub fn watch_queue(&self, watch: &mut Watch<'_>) {
        let scheduler = self.scheduler();
        let at_once = (self.has_made_room || scheduler.has_finished_jobs()).then(Instant::now);
        let deadlines = at_once.into_iter().chain(scheduler.deadline());
        deadlines.filter(|_| !self.is_closing).for_each(|due| watch.deadline(due));
    }

    fn scheduler(&self) -> MutexGuard<'_, Scheduler<Threads>> {
        self.scheduler.lock().expect("no holder panics")
    }
}

fn suspend_on_ctrl_z(scheduler: Weak<SharedScheduler>) -> std::io::Result<()> {
    fanpipe_os::on_suspend(move |stop_process| {
        let Some(scheduler) = scheduler.upgrade() else { return stop_process() };
        // The main thread waits for this lock, so it stands still even if the process is not stopped.
        let mut scheduler = scheduler.lock().expect("no holder panics");
        scheduler.suspend();
        stop_process();
        scheduler.resume(Instant::now());
        fanpipe_os::wake();
    })
}

impl Stage for CommandSink {
    fn advance(&mut self, _now: Instant) -> Result<(), Halt> {
        self.collect()?;
        if !self.scheduler().has_finished_jobs() && stdout_reader_is_gone() {
            if signals::received() == 0 {
                return Err(Halt::ReaderGone);
            }
            // The running commands finish, but nobody would get the output of another.
            self.scheduler().handle_event(Event::LingerExpired);
        }
        Ok(())
    }

    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        if !self.is_closing {
            let mut scheduler = self.scheduler();
            let queued = scheduler.queued();
            scheduler.advance(now);
            let has_started_jobs = scheduler.queued() != queued;
            drop(scheduler);
            self.has_made_room = has_started_jobs && !self.settings.can_return;
        }
        Ok(())
    }

    /// Persistent programs get to finish. Commands that still run are killed when this is dropped.
    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        let mut scheduler = self.scheduler();
        scheduler.end_suspension(now);
        let is_over = scheduler.executor.close() || !self.is_persistent && scheduler.running() > 0;
        Ok(if is_over { Poll::Ready(()) } else { Poll::Pending })
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        // After a signal this sink outlasts its reader, whose absence would end every sleep.
        if signals::received() == 0 {
            watch.stdout_closing();
        }
        self.watch_queue(watch);
    }
}

impl Sink for CommandSink {
    fn room(&self) -> Room {
        self.scheduler().room()
    }

    fn put(&mut self, jobs: Jobs, now: Instant) -> Result<(), Halt> {
        self.scheduler().put(jobs, now);
        Ok(())
    }

    fn handle_event(&mut self, event: Event) -> Result<(), Halt> {
        self.is_closing |= matches!(event, Event::Closing(_));
        match event {
            Event::OutputCredit(job, more) => self.outbox.add_credit(job, more),
            _ => self.scheduler().handle_event(event),
        }
        Ok(())
    }

    fn poll_feedback(&mut self) -> Option<Feedback> {
        if let Some(piece) = self.outbox.sender().next_piece() {
            return Some(Feedback::Output(piece));
        }
        let outcome = self.next_finished()?.outcome;
        self.outbox.sender().finish(outcome.jobs.ticket);
        Some(Feedback::Outcome(outcome))
    }

    fn capacity(&self) -> Capacity {
        self.scheduler().capacity()
    }

    fn slots(&self) -> Option<Slots> {
        let busy = self.scheduler().running();
        Some(Slots { total: self.settings.slots, busy, jobs: self.activity.longest() })
    }

    fn status(&self) -> SinkStatus {
        // A full queue of early jobs is normal, so no limit is reported for it.
        let mark = if self.settings.can_return { Load::UNLIMITED } else { self.settings.mark };
        let scheduler = self.scheduler();
        let awaits_programs = self.is_closing && self.is_persistent;
        SinkStatus {
            queued: scheduler.queued(),
            mark,
            commands: if awaits_programs { scheduler.executor.alive } else { scheduler.running() },
            bad_ends: scheduler.executor.bad_ends,
            ..SinkStatus::default()
        }
    }
}

/// Commands still run here only after a second signal, or when nobody reads their output.
impl Drop for CommandSink {
    fn drop(&mut self) {
        let mut scheduler = self.scheduler();
        scheduler.kill_all();
        if self.is_persistent {
            for slot in &scheduler.executor.used {
                log::warn!("slot {slot}: the program is killed, as this worker must stop at once");
            }
            (1..=self.settings.slots).for_each(|slot| scheduler.executor.kill(slot));
        }
    }
}
