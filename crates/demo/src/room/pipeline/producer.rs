//! A ZeroMQ socket for sending, which belongs to one person or to the flow or the flood.

use std::time::Instant;

use fanpipe_core::modes::{Custody, Ownership, open_sink};
use fanpipe_core::{Feedback, Halt, SenderSettings, Settings, Sink};
use fanpipe_net::{Endpoint, Mode, Watch};
use fanpipe_os::random_id;
use fanpipe_protocol::{BatchBuilder, JobId, Jobs};

use crate::room::person::Outbox;
use crate::room::state::Setup;

/// Its messages have three frames: its tag, its name and the text.
pub struct Producer {
    sink: Box<dyn Sink>,
    tag: String,
    name: String,
    mark: u64,
    next_id: JobId,
}

impl Producer {
    pub fn open(tag: &str, name: &str, setup: Setup, device: &Endpoint) -> anyhow::Result<Self> {
        let mut settings = Settings::default();
        settings.name = Some(format!("producer-{tag}"));
        // A reliable sink's mark would count the jobs in people's hands too, so a few sleeping
        // phones could stop the room. `turn` applies the mark to the waiting jobs alone.
        settings.hwm = (setup.mode == Mode::Plain).then_some(setup.mark);
        let sink = open_sink(
            setup.mode,
            std::slice::from_ref(device),
            &settings,
            &SenderSettings::default(),
            Custody { ownership: Some(Ownership::default()), is_producer: false },
        )?;
        let next_id = JobId::first_of(random_id());
        Ok(Self { sink, tag: tag.into(), name: name.into(), mark: setup.mark, next_id })
    }

    /// Sends what it can of the outbox. Returns how many jobs it has let go of.
    pub fn turn(&mut self, outbox: &mut Outbox, now: Instant) -> Result<u64, Halt> {
        self.sink.advance(now)?;
        while self.queue() < self.mark
            && let Some(text) = outbox.unsent.pop_front()
        {
            let mut batch = BatchBuilder::default();
            batch.push([&self.tag, &self.name, &text]);
            self.sink.put(Jobs::numbered(batch.finish(), &mut self.next_id), now)?;
            outbox.sent += 1;
        }
        self.sink.transmit(now)?;
        outbox.queue = self.queue();
        let count = |feedback| match feedback {
            Feedback::Outcome(outcome) => outcome.jobs.len(),
            _ => 0,
        };
        Ok(std::iter::from_fn(|| self.sink.feedback()).map(count).sum())
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.sink.watch(watch);
    }

    fn queue(&self) -> u64 {
        let held = self.sink.held();
        held.queued.messages - held.dealt
    }
}
