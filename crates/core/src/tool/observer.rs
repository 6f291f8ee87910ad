//! Looks at a running tool a few times a second, and tells the user how it is getting on.

use std::time::{Duration, Instant};

use anyhow::bail;
use bytesize::ByteSize;
use fanpipe_net::{Explainer, Wait, WaitKind};
use fanpipe_protocol::{Jobs, Load, Room};
use fanpipe_report::{Details, Figures, Kind, Reporter};
use humantime::format_duration;

use super::progress;
use super::rate::Rate;
use crate::config::ToolConfig;
use crate::counts::Counts;
use crate::pump::Pump;
use crate::stage::{Sink, SinkStatus, Source};

pub const TICK: Duration = Duration::from_millis(100);

pub struct Observer {
    next_look: Instant,
    show_progress: bool,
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
    pub fn new(kind: Kind, config: &ToolConfig, show_progress: bool, now: Instant) -> Self {
        Self {
            next_look: now,
            show_progress,
            count: config.count,
            connect_timeout: config.settings.connect_timeout,
            rates: Default::default(),
            reporter: Reporter::open(kind, config.settings.name.clone(), &config.report_to, now),
            explainers: Default::default(),
        }
    }

    pub fn next_look(&self) -> Instant {
        self.next_look
    }

    pub fn note_arrival(&mut self, jobs: &Jobs, now: Instant) {
        self.reporter.note_arrival(jobs.len(), jobs.sender.clone(), now);
    }

    /// Updates the progress line, explains waits and publishes a report. Call it when `next_look` has
    /// come. It fails when `--connect-timeout` has run out.
    pub fn look(
        &mut self,
        source: &dyn Source,
        sink: &dyn Sink,
        pump: &Pump,
        now: Instant,
    ) -> anyhow::Result<()> {
        let (counts, stalled) = (&pump.counts, now - pump.last_movement >= TICK);
        self.next_look = now + TICK;
        let [from_source, from_storage] = &mut self.rates;
        from_source.note(counts.settled() - counts.dropped, now);
        from_storage.note(counts.from_storage, now);
        let rate = from_source.per_second(now).max(from_storage.per_second(now));
        let mut status = sink.status();
        if status.spool.is_none() {
            status.queued += source.status().queued;
        }
        if self.show_progress {
            let total = [source.status().total, self.count].into_iter().flatten().min();
            progress::show(counts, status, total, rate);
        }

        let waits = [
            sink.waiting(),
            (stalled && !pump.intake_is_over(source, sink) && status.spool.is_none())
                .then(|| full_queue(status))
                .flatten(),
            // Senders come and go, so a tool counts as waiting for one only if it has nothing to
            // do.
            source.waiting().filter(|_| stalled && counts.in_progress() + counts.in_storage == 0),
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
        let busy = !stalled || counts.in_progress() + status.dealt > 0;
        self.reporter.report(
            || details(source, sink),
            Figures { rate, busy, waiting, advice, ..figures(counts, status) },
            sink.status().spool,
            now,
        );
        Ok(())
    }

    pub fn look_while_closing(
        &mut self,
        source: &dyn Source,
        sink: &dyn Sink,
        counts: &Counts,
        now: Instant,
    ) {
        let wait = sink.waiting();
        self.explainers[0].observe(wait.as_ref(), now);
        let (waiting, advice) = wait.map(|wait| (wait.kind, wait.advice)).unzip();
        self.reporter.report(
            || details(source, sink),
            Figures { waiting, advice, ..figures(counts, sink.status()) },
            sink.status().spool,
            now,
        );
    }

    pub fn finish(self, sink: SinkStatus, counts: &Counts, exit_code: u8) {
        self.reporter.finish(figures(counts, sink), sink.spool, exit_code);
    }
}

fn details(source: &dyn Source, sink: &dyn Sink) -> Details {
    Details { inputs: source.attachments(), outputs: sink.attachments(), slots: sink.slots() }
}

fn figures(counts: &Counts, SinkStatus { queued, mark, .. }: SinkStatus) -> Figures {
    let limit = |limit| Some(limit).filter(|&limit| limit < u64::MAX);
    Figures {
        taken: counts.taken - counts.returned,
        done: counts.done,
        sent: counts.sent,
        stored: counts.stored,
        failed: counts.failed,
        dropped: counts.all_dropped(),
        queue: queued.messages,
        queue_bytes: queued.bytes,
        hwm: limit(mark.messages),
        hwm_bytes: limit(mark.bytes),
        ..Figures::default()
    }
}

fn full_queue(SinkStatus { queued, mark, .. }: SinkStatus) -> Option<Wait> {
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
