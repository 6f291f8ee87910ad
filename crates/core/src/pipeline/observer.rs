//! Looks at a running tool a few times a second, and tells the user how it is getting on.

use std::time::{Duration, Instant};

use anyhow::bail;
use bytesize::ByteSize;
use fanpipe_message::{Load, Room};
use humantime::format_duration;

use super::Pipeline;
use super::counts::Counts;
use super::progress::Progress;
use crate::flags::CommonFlags;
use crate::waiting::Explainer;
use crate::{Held, Wait, WaitKind};

pub const TICK: Duration = Duration::from_millis(100);

pub struct Observer {
    next_look: Instant,
    count: Option<u64>,
    connect_timeout: Option<Duration>,
    progress: Progress,
    source_waits: Explainer,
    sink_waits: Explainer,
    queue_waits: Explainer,
}

impl Observer {
    pub fn new(flags: &CommonFlags, now: Instant) -> Self {
        Self {
            next_look: now,
            count: flags.count,
            connect_timeout: flags.connect_timeout,
            progress: Progress::default(),
            source_waits: Explainer::default(),
            sink_waits: Explainer::default(),
            queue_waits: Explainer::default(),
        }
    }

    pub fn next_look(&self) -> Instant {
        self.next_look
    }

    /// Fails when `--connect-timeout` has run out.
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
        let held = parts.sink.held();
        if parts.show_progress {
            let total = [parts.source.total(), self.count].into_iter().flatten().min();
            self.progress.show(counts, held, total, now);
        }

        let queue_wait = (stalled && !intake_is_over).then(|| full_queue(held)).flatten();
        self.queue_waits.observe(queue_wait.as_ref(), now);

        // Senders come and go; only a tool with nothing to do is waiting for one.
        let source_wait = parts.source.waiting().filter(|_| stalled && counts.in_hand() == 0);
        let sink_wait = parts.sink.waiting();
        for (explainer, wait) in
            [(&mut self.source_waits, source_wait), (&mut self.sink_waits, sink_wait)]
        {
            explainer.observe(wait.as_ref(), now);
            if let (Some(timeout), Some(wait)) = (self.connect_timeout, wait)
                && explainer.alone_for(timeout, now)
            {
                bail!("gave up after {} {}", format_duration(timeout), wait.advice);
            }
        }
        Ok(())
    }

    pub fn look_while_closing(&mut self, parts: &Pipeline, now: Instant) {
        self.sink_waits.observe(parts.sink.waiting().as_ref(), now);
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
