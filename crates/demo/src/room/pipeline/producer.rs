//! A ZeroMQ socket for sending, which belongs to one person or to the flow or the flood.

use std::time::Instant;

use fanpipe_core::modes::open_sink;
use fanpipe_core::{Halt, Pump, Settings, Sink, SinkConfig, Source, Stage};
use fanpipe_net::{Endpoint, Mode, Watch};
use fanpipe_os::random_id;
use fanpipe_protocol::{BatchBuilder, JobId, Jobs, Room};

use crate::room::person::Outbox;
use crate::room::state::Setup;

/// Its messages have three frames: its tag, its name and the text.
pub struct Producer {
    sink: Box<dyn Sink>,
    pump: Pump,
    /// The tag and the name.
    sender: [String; 2],
    mark: u64,
    next_id: JobId,
    /// Whether texts wait for the room that the last turn has made.
    more_to_do: bool,
}

impl Producer {
    pub fn open(tag: &str, name: &str, setup: Setup, device: &Endpoint) -> anyhow::Result<Self> {
        let settings = Settings {
            name: Some(format!("producer-{tag}")),
            // A reliable sink's mark would count the jobs in people's hands too, so a few sleeping
            // phones could stop the room. `turn` applies the mark to the waiting jobs alone.
            hwm: (setup.mode == Mode::Plain).then_some(setup.mark),
            ..Settings::default()
        };
        let config = SinkConfig {
            is_producer: false,
            ..SinkConfig::new(setup.socket_mode(), vec![device.clone()])
        };
        let (sink, pump) = (open_sink(&config, &settings)?, Pump::new(Instant::now()));
        let next_id = JobId::first_of(random_id());
        Ok(Self {
            sink,
            pump,
            sender: [tag.into(), name.into()],
            mark: setup.mark,
            next_id,
            more_to_do: false,
        })
    }

    /// Sends what it can of the outbox. Returns how many jobs it has given to ZeroMQ in plain mode.
    pub fn turn(&mut self, outbox: &mut Outbox, now: Instant) -> Result<u64, Halt> {
        let (free, before) = (self.mark.saturating_sub(self.queue()), self.pump.counts.sent);
        let mut texts = Texts { outbox, sender: &self.sender, next_id: &mut self.next_id, free };
        self.more_to_do = self.pump.turn(&mut texts, &mut *self.sink, now, |_| {})?;
        self.more_to_do &= !outbox.unsent.is_empty();
        outbox.queue = self.queue();
        Ok(self.pump.counts.sent - before)
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.sink.watch(watch);
        if self.more_to_do {
            watch.deadline(Instant::now());
        }
    }

    fn queue(&self) -> u64 {
        let status = self.sink.status();
        status.queued.messages - status.dealt
    }
}

/// The texts in an outbox, as jobs.
struct Texts<'a> {
    outbox: &'a mut Outbox,
    sender: &'a [String; 2],
    next_id: &'a mut JobId,
    /// How many more the producer's queue may hold.
    free: u64,
}

impl Stage for Texts<'_> {}

impl Source for Texts<'_> {
    fn take(&mut self, room: Room, _now: Instant) -> Result<Option<Jobs>, Halt> {
        let fits = !room.at_most(self.free).is_none();
        let Some(text) = fits.then(|| self.outbox.unsent.pop_front()).flatten() else {
            return Ok(None);
        };
        let mut batch = BatchBuilder::default();
        batch.push(self.sender.iter().chain([&text]));
        self.outbox.sent += 1;
        self.free -= 1;
        Ok(Some(Jobs::numbered(batch.finish(), self.next_id)))
    }
}
