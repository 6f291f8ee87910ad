//! A person's own ZeroMQ socket for receiving.

use std::time::Instant;

use fanpipe_core::modes::open_source;
use fanpipe_core::{Feedback, Halt, Pump, Settings, Sink, SinkStatus, Source, SourceConfig, Stage};
use fanpipe_net::{Endpoint, Mode, Watch};
use fanpipe_protocol::{Jobs, Role, Room, Verdict};

use super::job_id;
use crate::room::ledger::{Ledger, Party};
use crate::room::person::Person;
use crate::room::state::{Classroom, PersonId, Setup};

pub struct Consumer {
    source: Box<dyn Source>,
    pump: Pump,
    /// The person's number of crashes when this was opened.
    pub crashes: u64,
}

impl Consumer {
    pub fn open(person: &Person, setup: Setup, device: &Endpoint) -> anyhow::Result<Self> {
        let name = Some(format!("person-{}", person.tag));
        let settings = Settings { name, hwm: Some(setup.mark), ..Settings::default() };
        // It does not call itself a worker, because a job fails once five workers have been lost
        // with it, and people crash on purpose.
        let source = open_source(
            &SourceConfig::new(setup.socket_mode(), vec![device.clone()], Role::Printer),
            &settings,
        )?;
        Ok(Self { source, pump: Pump::new(Instant::now()), crashes: person.crashes })
    }

    /// Reports the finished jobs, and takes new ones.
    pub fn turn(
        &mut self,
        classroom: &mut Classroom,
        id: PersonId,
        now: Instant,
    ) -> Result<(), Halt> {
        let (mode, ledger) = (classroom.setup.mode, &mut classroom.ledger);
        let mut pile = Pile { ledger, owner: Party::Person(id), mode };
        self.pump.turn(&mut *self.source, &mut pile, now, |_| {}).map(drop)
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.source.watch(watch);
    }
}

/// The jobs that a person holds.
struct Pile<'a> {
    ledger: &'a mut Ledger,
    owner: Party,
    mode: Mode,
}

impl Stage for Pile<'_> {}

impl Sink for Pile<'_> {
    fn room(&self) -> Room {
        match self.mode {
            // The socket is read as jobs arrive, so that a pile shows all that its owner was dealt.
            Mode::Plain => Room::UNLIMITED,
            // A consumer asks for a job only when its hand is empty.
            _ => Room::UNLIMITED.at_most(self.ledger.account(self.owner).held.is_empty().into()),
        }
    }

    fn put(&mut self, mut jobs: Jobs, _now: Instant) -> Result<(), Halt> {
        while let Some(job) = jobs.take_first(1) {
            self.ledger.deal(job_id(job.batch.first()), self.owner, job);
        }
        Ok(())
    }

    fn poll_feedback(&mut self) -> Option<Feedback> {
        let job = self.ledger.account_mut(self.owner).unreported.pop()?;
        Some(Feedback::Outcome(job.ended(Verdict::Done)))
    }

    fn status(&self) -> SinkStatus {
        SinkStatus::default()
    }
}
