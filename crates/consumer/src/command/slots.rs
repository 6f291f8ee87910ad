//! The sink that runs up to `-j` commands at once. The scheduler makes every decision.

use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_core::{Feedback, Halt, Held, Sink, Stage};
use fanpipe_net::Watch;
use fanpipe_os::terminal::stdout_reader_is_gone;
use fanpipe_protocol::worker::{Finished, Grouping, Scheduler, SchedulerConfig};
use fanpipe_protocol::{Capacity, Jobs, Load, News, Room, Verdict};

use super::threads::{SharedScheduler, Threads, run_commands};
use super::{Runner, persistent};

pub struct Slots {
    scheduler: Arc<SharedScheduler>,
    settings: SchedulerConfig,
    logs_failures: bool,
    /// Whether the run is over, so that no more commands may start.
    is_closing: bool,
}

impl Slots {
    pub fn new(
        runner: Runner,
        settings: SchedulerConfig,
        logs_failures: bool,
    ) -> std::io::Result<Self> {
        let is_persistent = settings.grouping == Grouping::Stream;
        let serve = if is_persistent { persistent::serve } else { run_commands };
        let scheduler = Arc::new_cyclic(|shared| {
            Mutex::new(Scheduler::new(settings, Threads::new(runner, serve, shared.clone())))
        });
        if let Err(error) = suspend_on_ctrl_z(Arc::downgrade(&scheduler)) {
            log::warn!("commands will run on while this worker is suspended: {error}");
        }
        let slots = Self { scheduler, settings, logs_failures, is_closing: false };
        for slot in (1..=settings.slots).take_while(|_| is_persistent) {
            let mut scheduler = slots.scheduler();
            scheduler.set_loading(slot, true);
            scheduler.executor.inbox(slot)?;
        }
        Ok(slots)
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
    pub fn hold_back(&mut self, hold: bool, now: Instant) {
        self.scheduler().set_paused(hold);
        self.start_commands(now);
    }

    pub fn handle_news(&mut self, news: &News) {
        self.is_closing = news.end.is_some();
        self.scheduler().handle_news(news);
    }

    pub fn watch_queue(&self, watch: &mut Watch<'_>) {
        let scheduler = self.scheduler();
        let at_once = scheduler.has_finished_jobs().then(Instant::now);
        let deadlines = at_once.into_iter().chain(scheduler.deadline());
        deadlines.filter(|_| !self.is_closing).for_each(|due| watch.deadline(due));
    }

    fn start_commands(&self, now: Instant) {
        if !self.is_closing {
            self.scheduler().advance(now);
        }
    }

    fn scheduler(&self) -> MutexGuard<'_, Scheduler<Threads>> {
        self.scheduler.lock().expect("no holder panics")
    }
}

fn suspend_on_ctrl_z(scheduler: Weak<SharedScheduler>) -> std::io::Result<()> {
    fanpipe_os::on_suspend(move |stop_process| {
        let Some(scheduler) = scheduler.upgrade() else { return stop_process() };
        let mut scheduler = scheduler.lock().expect("no holder panics");
        scheduler.suspend();
        stop_process();
        scheduler.resume(Instant::now());
        fanpipe_os::wake();
    })
}

impl Stage for Slots {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.collect()?;
        if !self.scheduler().has_finished_jobs() && stdout_reader_is_gone() {
            return Err(Halt::ReaderGone);
        }
        self.scheduler().advance(now);
        Ok(())
    }

    /// A batch starts here, when it has all that arrived in this turn.
    fn transmit(&mut self, now: Instant) -> Result<(), Halt> {
        self.start_commands(now);
        Ok(())
    }

    /// Persistent programs get to finish. Commands that still run are killed when this is dropped.
    fn close(&mut self, _now: Instant) -> Result<Poll<()>, Halt> {
        let mut scheduler = self.scheduler();
        let is_over = scheduler.executor.close() || scheduler.running() > 0;
        Ok(if is_over { Poll::Ready(()) } else { Poll::Pending })
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        watch.stdout_closing();
        self.watch_queue(watch);
    }
}

impl Sink for Slots {
    fn room(&self) -> Room {
        self.scheduler().room()
    }

    fn put(&mut self, jobs: Jobs, now: Instant) -> Result<(), Halt> {
        self.scheduler().put(jobs, now);
        Ok(())
    }

    fn hear(&mut self, news: News, _now: Instant) -> Result<(), Halt> {
        self.handle_news(&news);
        Ok(())
    }

    fn set_round_trip(&mut self, round_trip: Duration) {
        self.scheduler().set_round_trip(round_trip);
    }

    fn begin_shutdown(&mut self) {
        self.scheduler().begin_shutdown();
    }

    fn feedback(&mut self) -> Option<Feedback> {
        Some(Feedback::Outcome(self.next_finished()?.outcome))
    }

    fn offer(&self) -> Capacity {
        self.scheduler().offer()
    }

    fn held(&self) -> Held {
        // A full queue of early jobs is normal, so no limit is reported for it.
        let mark = if self.settings.can_return { Load::UNLIMITED } else { self.settings.mark };
        let scheduler = self.scheduler();
        Held { queued: scheduler.queued(), mark, commands: scheduler.running(), ..Held::default() }
    }

    fn return_queued(&mut self) {
        self.scheduler().return_queued();
    }
}

/// Commands still run here only after a second signal, or when nobody reads their output.
impl Drop for Slots {
    fn drop(&mut self) {
        self.scheduler().kill_all();
    }
}
