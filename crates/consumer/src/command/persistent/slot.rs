//! The thread of one slot. It keeps a program running, and finds the job that made it crash or hang.

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::mpsc::{Receiver, RecvTimeoutError, TryRecvError};
use std::sync::{Once, Weak};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use bytes::Bytes;
use fanpipe_core::{Halt, Held};
use fanpipe_os::signals;
use fanpipe_protocol::worker::{Finished, Messages, Slot};
use fanpipe_protocol::{Event, Jobs, Queue, Verdict};
use humantime::format_duration;

use super::conversation::Answer;
use super::exchange::Exchange;
use super::protocol::{Greeting, VERSION};
use crate::command::Runner;
use crate::command::activity::Listed;
use crate::command::fault::{BadStatus, Fault};
use crate::command::threads::{SharedScheduler, update};
use crate::forward::split;

/// How often a quiet program is checked on. Answers wait no longer for the rest of their group.
const TICK: Duration = Duration::from_millis(20);
const IDLE_TICK: Duration = Duration::from_millis(250);

/// After this long without a line that is due, the user is told what the consumer waits for.
const EXPLAIN_AFTER: Duration = Duration::from_secs(5);

/// The same for a program whose stdin has been closed.
const EXPLAIN_END_AFTER: Duration = Duration::from_secs(2);

/// A program that has closed its stdout gets this long to exit with a status of its own.
const EXIT_GRACE: Duration = Duration::from_secs(1);

/// A consumer that is stopping gives a program this long to work through its requests.
const STOP_GRACE: Duration = Duration::from_secs(1);

/// This keeps a program that always exits at once from being started in a tight loop.
const RESTART_PAUSE: Duration = Duration::from_secs(1);

const STOPPED: &str = "the consumer was stopped";
const CANCELLED: &str = "the job was cancelled";

/// Serves the jobs in `inbox` until it is closed. An error means that the consumer cannot go on.
pub fn serve(
    slot: Slot,
    inbox: &Receiver<Jobs>,
    runner: &Runner,
    scheduler: &Weak<SharedScheduler>,
) -> Result<(), Halt> {
    let mut server = Server { slot, inbox, runner, scheduler, held: 0, singly: Queue::default() };
    while let Some(mut exchange) = server.load()? {
        let ending = server.work(&mut exchange);
        let grace = if matches!(ending, Ok(Ending::Gone)) { EXIT_GRACE } else { Duration::ZERO };
        let status = exchange.end(grace);
        let ending = ending?;
        let reason = match (&ending, status) {
            (Ending::Closed, Some(status)) if status.success() => break,
            (Ending::Stopped, _) => {
                "the program was killed, as it had read ahead more slow jobs than a stop waits for"
                    .into()
            }
            (Ending::Cancelled, _) => CANCELLED.into(),
            (Ending::TimedOut(limit), _) => format!("timed out after {}", format_duration(*limit)),
            (_, Some(status)) => format!("the program ended: {}", BadStatus(status)),
            (_, None) => "the program closed its stdout".into(),
        };
        // Until then a new program takes over, and a job that is to blame fails.
        let is_last = matches!(ending, Ending::Closed | Ending::Stopped) || server.is_closed();
        if is_last && !status.is_some_and(|status| status.success()) {
            server.report_bad_end(&reason);
        }
        server.recover(exchange, reason, status);
    }
    Ok(())
}

/// Fails if the program has said that it cannot work on this machine.
fn check_refusal(exchange: &mut Exchange<'_>) -> Result<(), Halt> {
    let Some(reason) = exchange.state.refusal.take() else { return Ok(()) };
    exchange.end(Duration::ZERO);
    Err(Halt::Refused(anyhow!(reason)))
}

/// Why a program is no longer used.
enum Ending {
    /// The consumer had no more jobs for it, and it has exited.
    Closed,
    Gone,
    /// The consumer is stopping, and the program would take long over the requests that it has read.
    Stopped,
    TimedOut(Duration),
    /// The owner of its jobs wants them ended.
    Cancelled,
}

struct Server<'a> {
    slot: Slot,
    inbox: &'a Receiver<Jobs>,
    runner: &'a Runner,
    scheduler: &'a Weak<SharedScheduler>,
    /// How many jobs the scheduler has given this slot and not got back.
    held: u64,
    /// Jobs that an earlier program left unanswered, which are sent one at a time.
    singly: Queue,
}

impl<'a> Server<'a> {
    /// Starts a program and waits for its first line. It is `None` if the consumer ends first.
    fn load(&mut self) -> Result<Option<Exchange<'a>>, Halt> {
        static EXPLAINED: Once = Once::new();
        let refusal = |cause: String| Halt::Refused(anyhow!(cause));
        if self.is_stopping() {
            self.give_up(STOPPED);
            return Ok(None);
        }
        self.runner.groups.reopen(self.slot);
        let mut exchange =
            Exchange::start(self.runner, self.slot).map_err(|fault| match fault {
                Fault::Job(error) => Halt::Refused(error),
                Fault::NotStarted(cause)
                | Fault::NotStored(cause)
                | Fault::Broken(cause)
                | Fault::Wasted(cause) => refusal(cause),
            })?;
        let started = exchange.clock();
        while exchange.state.greeting.is_none() {
            let is_there = exchange.advance(TICK)?;
            check_refusal(&mut exchange)?;
            // It has had no job, so it has nothing to save.
            if self.is_stopping() || self.runner.groups.is_killed(self.slot) {
                exchange.end(Duration::ZERO);
                self.give_up(STOPPED);
                drop(exchange);
                return self.load();
            }
            if !is_there && exchange.state.greeting.is_none() {
                let status = exchange.end(EXIT_GRACE);
                if let Some(stop) = status.filter(|status| status.stopped_signal().is_some()) {
                    return Err(refusal(format!(
                        "the program could not load: {}",
                        BadStatus(stop)
                    )));
                }
                let status = status.map(|status| BadStatus(status).to_string());
                let cause = status.as_deref().unwrap_or("it closed its stdout");
                return Err(refusal(match self.runner.programs.setup {
                    Some(_) => format!("Python ended ({cause}) before it had loaded the function"),
                    None => format!(
                        r#"the program ended ({cause}) before it printed {{"fanpipe":1}}; --persistent needs a program that answers in lines of JSON"#
                    ),
                }));
            }
            if exchange.has_taken(EXPLAIN_AFTER, started) {
                EXPLAINED.call_once(|| log::warn!(r#"waiting for the program to print {{"fanpipe":1}}; if it has loaded, it may not have flushed its stdout"#));
            }
        }
        if let Some(Greeting { version, .. }) = exchange.state.greeting
            && version != VERSION
        {
            exchange.end(Duration::ZERO);
            return Err(refusal(format!(
                "the program speaks version {version} of the lines, and this fanpipe only {VERSION}"
            )));
        }
        update(self.scheduler, |scheduler| {
            scheduler.set_gives_back(exchange.state.gives_back());
            scheduler.set_loading(self.slot, false);
            true
        });
        Ok(Some(exchange))
    }

    fn work(&mut self, exchange: &mut Exchange<'_>) -> Result<Ending, Halt> {
        loop {
            if !self.singly.is_empty() && self.is_stopping() {
                return self.close(exchange);
            }
            let next = self.singly.take_first(1).map_or_else(|| self.receive(), Ok);
            let ending = match next {
                Ok(jobs) if self.is_cancelled() => {
                    self.singly.push_front(jobs);
                    self.give_up(CANCELLED);
                    None
                }
                Ok(jobs) => self.run(exchange, jobs)?,
                Err(RecvTimeoutError::Timeout) => {
                    (!exchange.advance(Duration::ZERO)?).then_some(Ending::Gone)
                }
                Err(RecvTimeoutError::Disconnected) => Some(self.close(exchange)?),
            };
            if let Some(ending) = ending {
                return Ok(ending);
            }
        }
    }

    fn receive(&mut self) -> Result<Jobs, RecvTimeoutError> {
        self.inbox.recv_timeout(IDLE_TICK).inspect(|jobs| self.held += jobs.len())
    }

    /// Sends the jobs, and returns when all are answered or the program has to be ended.
    fn run(&mut self, exchange: &mut Exchange<'_>, jobs: Jobs) -> Result<Option<Ending>, Halt> {
        static EXPLAINED: Once = Once::new();
        let (ready, failed) = self.runner.prepare_files(jobs)?;
        if !failed.is_empty() {
            self.give_back(failed);
        }
        let sent = exchange.clock();
        let (mut reported, mut last_answer) = (sent, sent);
        let (mut has_tried_withdrawal, mut listed) = (false, None);
        ready.into_iter().try_for_each(|jobs| exchange.send(jobs))?;
        while !exchange.state.unanswered.is_empty() {
            let answers = exchange.state.answers.len();
            let is_there = exchange.advance(TICK)?;
            check_refusal(exchange)?;
            if self.runner.programs.take_recall(self.slot) {
                exchange.recall()?;
            }
            let now = exchange.clock();
            if exchange.state.answers.len() > answers {
                (last_answer, listed) = (now, None);
            }
            // A quick job is never listed, and so costs nothing.
            if listed.is_none() && now >= last_answer + TICK {
                listed = self.list_first(exchange, now - last_answer);
            }
            let has_more = !exchange.state.unanswered.is_empty();
            let is_long = has_tried_withdrawal && last_answer == now && has_more;
            // A program that is silent is at work on a job, and not in the middle of reading one.
            if is_there
                && now >= last_answer + TICK
                && now > sent + STOP_GRACE
                && self.is_stopping()
            {
                has_tried_withdrawal = true;
                exchange.withdraw()?.into_iter().for_each(|job| self.singly.push_front(job));
            }
            let is_over = |limit: &Duration| exchange.has_taken(*limit, last_answer);
            let ending = match is_there {
                true if has_more && self.is_cancelled() => Some(Ending::Cancelled),
                true if is_long => Some(Ending::Stopped),
                true => self.runner.timeout.filter(is_over).map(Ending::TimedOut),
                false => Some(Ending::Gone),
            };
            if !exchange.state.has_answered && is_over(&EXPLAIN_AFTER) {
                EXPLAINED.call_once(|| log::warn!("waiting for the program's first answer; if the job is not slow, the program may not have flushed its stdout"));
            }
            let is_due =
                ending.is_some() || exchange.state.unanswered.is_empty() || now >= reported + TICK;
            if is_due && !exchange.state.answers.is_empty() {
                self.deliver(
                    std::mem::take(&mut exchange.state.answers),
                    now.saturating_duration_since(reported),
                );
                reported = now;
                // While files travel, nobody writes the program's requests or reads its answers.
                last_answer += exchange.clock().saturating_duration_since(now);
            }
            if ending.is_some() {
                return Ok(ending);
            }
        }
        Ok(None)
    }

    /// Lists the first unanswered job for `fanpipe top`. The rest of a stream waits behind it.
    fn list_first(&self, exchange: &Exchange<'_>, age: Duration) -> Option<Listed<'a>> {
        let first = exchange.state.unanswered.values().next()?;
        let count = self.runner.programs.batch.map_or(1, |_| exchange.state.count_unanswered());
        Some(self.runner.activity.list(self.slot, first, count, age))
    }

    /// Closes the program's stdin, and waits for its exit. There is no limit, because it may be
    /// saving the work of all its jobs.
    fn close(&mut self, exchange: &mut Exchange<'_>) -> Result<Ending, Halt> {
        static EXPLAINED: Once = Once::new();
        let started = exchange.clock();
        exchange.requests.close();
        self.take_no_jobs();
        self.give_up(STOPPED);
        loop {
            if !exchange.advance(TICK)? {
                if exchange.has_exited() {
                    return Ok(Ending::Closed);
                }
                let waited = exchange.clock().saturating_duration_since(started);
                std::thread::sleep((waited / 8).clamp(Duration::from_millis(1), TICK));
            }
            if exchange.has_taken(EXPLAIN_END_AFTER, started) {
                EXPLAINED.call_once(|| log::warn!("waiting for the program to exit, now that its stdin is closed; pressing Ctrl-C twice kills it"));
            }
        }
    }

    fn report_bad_end(&self, reason: &str) {
        // Whoever kills a slot says so.
        if !self.runner.groups.is_killed(self.slot) {
            log::error!("slot {} did not finish cleanly: {reason}", self.slot);
            update(self.scheduler, |scheduler| {
                scheduler.executor.bad_ends += 1;
                false
            });
        }
    }

    fn split(&self, answer: Bytes) -> anyhow::Result<Messages> {
        let mut held = Held::default();
        held.push(answer)?;
        split(held, self.runner.format, self.runner.max_size)
    }

    /// Prints what is to be printed here, and gives the jobs back to the scheduler.
    fn deliver(&mut self, answers: Vec<(Jobs, Answer)>, elapsed: Duration) {
        let started = answers.iter().filter(|(_, answer)| !matches!(answer, Answer::Returned));
        let count: u64 = started.map(|(jobs, _)| jobs.len()).sum();
        // Each job of a batch has taken as long as all of it.
        let shares = if self.runner.programs.batch.is_some() { 1 } else { count.max(1) as u32 };
        // To a producer, a job that took no time at all was not run by any command.
        let duration = (elapsed / shares).max(Duration::from_micros(1));
        let (mut to_print, mut printing) = (Vec::new(), Vec::new());
        let finish = |(index, (job, answer)): (usize, (Jobs, Answer))| {
            let mut finished = Finished::from(job.ended(Verdict::Done));
            let Finished { outcome, messages, .. } = &mut finished;
            outcome.detail.duration = duration;
            match answer {
                Answer::Returned => *outcome = outcome.jobs.clone().ended(Verdict::Returned),
                Answer::Error(reason) => outcome.verdict = Verdict::Failed(reason),
                Answer::Output(output) if self.runner.forwards => match self.split(output) {
                    Ok(batches) => *messages = batches,
                    Err(error) => outcome.verdict = Verdict::Failed(format!("{error:#}")),
                },
                Answer::Output(output) if outcome.jobs.wants_output => {
                    outcome.detail.stdout = output
                }
                Answer::Output(output) if output.is_empty() => {}
                Answer::Output(output) => {
                    to_print.extend_from_slice(&output);
                    printing.push(index);
                }
            }
            finished
        };
        let mut finished: Vec<_> = answers.into_iter().enumerate().map(finish).collect();
        if !to_print.is_empty() {
            let mut stdout = io::stdout().lock();
            if let Err(error) = stdout.write_all(&to_print).and_then(|()| stdout.flush()) {
                match self.runner.verdict_on_unprinted(Halt::from_stdout(error)) {
                    Ok(verdict) => printing
                        .into_iter()
                        .for_each(|at| finished[at].outcome.verdict = verdict.clone()),
                    // The consumer ends, and these jobs stay unfinished. The program is not to blame,
                    // so it gets its usual end.
                    Err(halt) => {
                        return update(self.scheduler, |scheduler| {
                            scheduler.executor.halt.get_or_insert(halt);
                            true
                        });
                    }
                }
            }
        }
        self.give_back(finished);
    }

    fn take_no_jobs(&self) {
        update(self.scheduler, |scheduler| {
            scheduler.set_loading(self.slot, true);
            false
        });
    }

    /// Decides what becomes of the jobs that a program has left unanswered.
    fn recover(&mut self, mut exchange: Exchange<'_>, reason: String, status: Option<ExitStatus>) {
        self.take_no_jobs();
        let is_single = exchange.state.count_unanswered() == 1;
        let unanswered = std::mem::take(&mut exchange.state.unanswered);
        let was_signalled = status.is_some_and(|status| BadStatus(status).was_signalled());
        // A program may end between two jobs. The next one is then tried on a new program.
        let seems_unstarted =
            exchange.requests.has_unread() || status.is_some_and(|status| status.success());
        let ended_between_jobs = exchange.state.has_answered && seems_unstarted;
        let job_is_cause = is_single && !ended_between_jobs;
        let was_idle = unanswered.is_empty() && !exchange.state.has_answered;
        drop(exchange);
        unanswered.into_values().rev().for_each(|job| self.singly.push_front(job));
        if self.runner.groups.is_killed(self.slot) || self.is_cancelled() {
            return self.give_up(&reason);
        }
        match job_is_cause.then(|| self.singly.take_first(1)).flatten() {
            Some(job) => {
                let failed = job.ended(Verdict::Failed(reason)).into();
                self.give_back(vec![Finished { was_signalled, ..failed }]);
            }
            None if self.is_stopping() => return,
            None => log::warn!("slot {}: {reason}; starting it again", self.slot),
        }
        if was_idle {
            std::thread::sleep(RESTART_PAUSE);
        }
    }

    /// Fails the jobs that wait here. The scheduler hands them back, as it knows that it has killed
    /// them or that the consumer is stopping.
    fn give_up(&mut self, reason: &str) {
        let failed =
            self.singly.drain().map(|jobs| jobs.ended(Verdict::Failed(reason.into())).into());
        let stops = self.hands_back();
        update(self.scheduler, |scheduler| {
            stops.then(|| scheduler.handle_event(Event::Shutdown));
            false
        });
        self.give_back(failed.collect());
    }

    fn give_back(&mut self, mut finished: Vec<Finished>) {
        finished.iter_mut().for_each(|each| self.runner.finish_files(each));
        self.held -= finished.iter().map(|each| each.outcome.jobs.len()).sum::<u64>();
        let last = (self.held == 0).then(|| finished.pop()).flatten();
        let (slot, now) = (self.slot, Instant::now());
        update(self.scheduler, |scheduler| {
            let has_failure = finished.iter().any(|each| each.outcome.verdict != Verdict::Done);
            finished.into_iter().for_each(|each| scheduler.answered(slot, each, now));
            last.is_none_or(|last| scheduler.finished(slot, last, now)) || has_failure
        });
    }

    /// Whether the consumer is stopping, and other workers can take its jobs.
    fn hands_back(&self) -> bool {
        self.runner.is_reliable && signals::received() > 0
    }

    fn is_cancelled(&self) -> bool {
        self.runner.programs.is_cancelled(self.slot)
    }

    fn is_stopping(&mut self) -> bool {
        self.is_closed() || self.hands_back()
    }

    /// Whether the consumer has ended. Jobs that were sent just before the program died are kept.
    fn is_closed(&mut self) -> bool {
        let next = self.inbox.try_recv().map(|jobs| {
            self.held += jobs.len();
            self.singly.push(jobs);
        });
        next == Err(TryRecvError::Disconnected)
    }
}
