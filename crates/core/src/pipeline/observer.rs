//! Looks at a running tool a few times a second, and tells the user how it is getting on.

use std::time::{Duration, Instant};

use anyhow::bail;
use bytesize::ByteSize;
use fanpipe_net::{Explainer, Wait, WaitKind};
use fanpipe_protocol::{Jobs, Load, Room};
use fanpipe_report::{Figures, Reporter, SpoolCounts};
use humantime::format_duration;

use super::counts::Counts;
use super::parts::{LoopSettings, Pipeline};
use super::progress;
use super::rate::Rate;
use crate::stage::{Held, Sink};

pub const TICK: Duration = Duration::from_millis(100);

pub struct Observer {
    next_look: Instant,
    count: Option<u64>,
    connect_timeout: Option<Duration>,
    /// The rate of the jobs from the source, and of those from the sink's own storage.
    rates: [Rate; 2],
    reporter: Reporter,
    /// For the sink, the queue and the source, in that order. A wait in an earlier one causes the
    /// waits in the later ones, so reports name the first.
    explainers: [Explainer; 3],
}

impl Observer {
    pub fn new(settings: &LoopSettings, now: Instant) -> Self {
        Self {
            next_look: now,
            count: settings.count,
            connect_timeout: settings.shared.connect_timeout,
            rates: Default::default(),
            reporter: Reporter::open(
                settings.kind,
                settings.shared.name.clone(),
                &settings.report_to,
                now,
            ),
            explainers: Default::default(),
        }
    }

    pub fn next_look(&self) -> Instant {
        self.next_look
    }

    pub fn note_arrival(&mut self, jobs: &Jobs, now: Instant) {
        self.reporter.note_arrival(jobs.len(), jobs.sender.clone(), now);
    }

    /// Updates the progress line, explains waits and publishes a report, at most once in each
    /// `TICK`. Fails when `--connect-timeout` has run out.
    pub fn look(
        &mut self,
        parts: &Pipeline,
        counts: &Counts,
        stalled: bool,
        intake_is_over: bool,
        now: Instant,
    ) -> anyhow::Result<()> {
        if now < self.next_look {
            return Ok(());
        }
        self.next_look = now + TICK;
        let [from_source, from_storage] = &mut self.rates;
        from_source.note(counts.settled() - counts.dropped, now);
        from_storage.note(counts.from_storage, now);
        let rate = from_source.per_second(now).max(from_storage.per_second(now));
        let held = parts.sink.held();
        if parts.show_progress {
            let total = [parts.source.total(), self.count].into_iter().flatten().min();
            progress::show(counts, held, total, rate);
        }

        let waits = [
            parts.sink.waiting(),
            (stalled && !intake_is_over && held.is_limited_by_hwm())
                .then(|| full_queue(held))
                .flatten(),
            // Senders come and go, so a tool counts as waiting for one only if it has nothing to
            // do.
            parts
                .source
                .waiting()
                .filter(|_| stalled && counts.in_progress() + counts.in_storage == 0),
        ];
        for (explainer, wait) in self.explainers.iter_mut().zip(&waits) {
            explainer.observe(wait.as_ref(), now);
            if let (Some(timeout), Some(wait)) = (self.connect_timeout, wait)
                && explainer.alone_for(timeout, now)
            {
                bail!("gave up after {} {}", format_duration(timeout), wait.advice);
            }
        }

        let (waiting, advice) =
            waits.into_iter().flatten().next().map(|wait| (wait.kind, wait.advice)).unzip();
        let busy = !stalled || counts.in_progress() + held.dealt > 0;
        self.reporter.report(
            || [parts.source.attachments(), parts.sink.attachments()],
            Figures { rate, busy, waiting, advice, ..figures(counts, held) },
            spool_counts(&*parts.sink),
            now,
        );
        Ok(())
    }

    pub fn look_while_closing(&mut self, parts: &Pipeline, counts: &Counts, now: Instant) {
        let wait = parts.sink.waiting();
        self.explainers[0].observe(wait.as_ref(), now);
        let (waiting, advice) = wait.map(|wait| (wait.kind, wait.advice)).unzip();
        self.reporter.report(
            || [parts.source.attachments(), parts.sink.attachments()],
            Figures { waiting, advice, ..figures(counts, parts.sink.held()) },
            spool_counts(&*parts.sink),
            now,
        );
    }

    pub fn finish(self, parts: &Pipeline, counts: &Counts, exit_code: u8) {
        self.reporter.finish(
            figures(counts, parts.sink.held()),
            spool_counts(&*parts.sink),
            exit_code,
        );
    }
}

fn figures(counts: &Counts, Held { queued, mark, .. }: Held) -> Figures {
    let limit = |limit| Some(limit).filter(|&limit| limit < u64::MAX);
    Figures {
        taken: counts.taken - counts.returned,
        done: counts.done,
        sent: counts.sent,
        stored: counts.stored,
        failed: counts.failed,
        dropped: counts.dropped + counts.skipped.oversize,
        queue: queued.messages,
        queue_bytes: queued.bytes,
        hwm: limit(mark.messages),
        hwm_bytes: limit(mark.bytes),
        ..Figures::default()
    }
}

fn full_queue(Held { queued, mark, .. }: Held) -> Option<Wait> {
    let next = Load::of_one(queued.bytes.checked_div(queued.messages)?);
    (!Room::under(mark, queued).admits(next)).then(|| {
        WaitKind::QueueFull.because(format!(
            "the queue is full ({} messages, {}), so intake pauses until it moves; \
             more workers, or a higher --hwm and --hwm-bytes, would help",
            queued.messages,
            ByteSize(queued.bytes)
        ))
    })
}
fn spool_counts(sink: &dyn Sink) -> Option<SpoolCounts> {
    Some(SpoolCounts {
        waiting: sink.held().spooled?,
        failed: sink.failed_in_storage().unwrap_or(0),
    })
}
