//! A ZeroMQ socket for sending, which belongs to one person or to the flow or the flood.

use std::time::Instant;

use fanpipe_core::modes::open_sink;
use fanpipe_core::{Feedback, Halt, Pump, Settings, Sink, SinkConfig, Source, Stage};
use fanpipe_net::{Endpoint, Mode, Watch};
use fanpipe_os::random_id;
use fanpipe_protocol::{BatchBuilder, JobId, Jobs, Room, Verdict};

use super::job_id;
use crate::room::ledger::{Ledger, Party};
use crate::room::state::Setup;

pub struct Producer {
    sink: Box<dyn Sink>,
    pump: Pump,
    sender: Party,
    mark: u64,
    next_id: JobId,
    /// Whether jobs wait for the room that the last turn has made.
    more_to_do: bool,
}

impl Producer {
    pub fn open(
        sender: Party,
        label: &str,
        setup: Setup,
        device: &Endpoint,
    ) -> anyhow::Result<Self> {
        let settings = Settings {
            name: Some(format!("producer-{label}")),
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
        Ok(Self { sink, pump, sender, mark: setup.mark, next_id, more_to_do: false })
    }

    /// Sends what it can of its owner's unsent jobs.
    pub fn turn(&mut self, ledger: &mut Ledger, now: Instant) -> Result<(), Halt> {
        let free = self.mark.saturating_sub(self.queue());
        let mut unsent = Unsent { ledger, sender: self.sender, next_id: &mut self.next_id, free };
        self.more_to_do = self.pump.turn(&mut unsent, &mut *self.sink, now, |_| {})?;
        let account = ledger.account_mut(self.sender);
        self.more_to_do &= !account.unsent.is_empty();
        account.queue = self.queue();
        Ok(())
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

/// The jobs that a sender has yet to put in its producer's queue.
struct Unsent<'a> {
    ledger: &'a mut Ledger,
    sender: Party,
    next_id: &'a mut JobId,
    /// How many more the producer's queue may hold.
    free: u64,
}

impl Stage for Unsent<'_> {}

impl Source for Unsent<'_> {
    fn take(&mut self, room: Room, _now: Instant) -> Result<Option<Jobs>, Halt> {
        let fits = !room.at_most(self.free).is_none();
        let unsent = &mut self.ledger.account_mut(self.sender).unsent;
        let Some(job) = fits.then(|| unsent.pop_front()).flatten() else { return Ok(None) };
        let mut batch = BatchBuilder::default();
        batch.push([job.to_be_bytes()]);
        self.free -= 1;
        Ok(Some(Jobs::numbered(batch.finish(), self.next_id)))
    }

    fn handle_feedback(&mut self, feedback: Feedback) {
        if let Feedback::Outcome(outcome) = feedback
            && outcome.verdict == Verdict::Sent
        {
            outcome.jobs.batch.iter().for_each(|message| self.ledger.let_go(job_id(message)));
        }
    }
}
