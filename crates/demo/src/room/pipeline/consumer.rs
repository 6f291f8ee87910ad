//! A person's own ZeroMQ socket for receiving.

use std::time::Instant;

use fanpipe_core::modes::open_source;
use fanpipe_core::{Feedback, Halt, Pump, Settings, Sink, SinkStatus, Source, SourceConfig, Stage};
use fanpipe_net::{Endpoint, Mode, Watch};
use fanpipe_protocol::{Jobs, Role, Room, Verdict};

use crate::room::person::{Job, Person};
use crate::room::state::{Classroom, Move, PersonId, Setup};

/// In plain mode the socket is read as jobs arrive, so that a pile shows all that has been dealt to
/// its owner. Only beyond this many are they left in the socket's buffers.
pub const MAX_PILE: usize = 2000;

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

    /// Reports the finished jobs, and takes new ones. Returns how many it has taken.
    pub fn turn(
        &mut self,
        classroom: &mut Classroom,
        id: PersonId,
        now: Instant,
    ) -> Result<u64, Halt> {
        let mut taken = 0;
        self.pump.turn(&mut *self.source, &mut Pile { classroom, id }, now, |jobs| {
            taken += jobs.len()
        })?;
        Ok(taken)
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.source.watch(watch);
    }
}

/// The jobs that a person holds.
struct Pile<'a> {
    classroom: &'a mut Classroom,
    id: PersonId,
}

impl Stage for Pile<'_> {}

impl Sink for Pile<'_> {
    fn room(&self) -> Room {
        // In auto mode a consumer asks for a job only when its hand is empty.
        let most = if self.classroom.setup.mode == Mode::Auto { 1 } else { MAX_PILE };
        let held =
            self.classroom.people.get(&self.id).map_or(most, |person| person.work.jobs.len());
        Room::UNLIMITED.at_most(most.saturating_sub(held) as u64)
    }

    fn put(&mut self, mut jobs: Jobs, _now: Instant) -> Result<(), Halt> {
        std::iter::from_fn(|| jobs.take_first(1))
            .for_each(|job| hand_over(job, self.classroom, self.id));
        Ok(())
    }

    fn poll_feedback(&mut self) -> Option<Feedback> {
        let job = self.classroom.people.get_mut(&self.id)?.work.finished.pop()?;
        Some(Feedback::Outcome(job.original.ended(Verdict::Done)))
    }

    fn status(&self) -> SinkStatus {
        SinkStatus::default()
    }
}

fn hand_over(original: Jobs, classroom: &mut Classroom, to: PersonId) {
    let mut frames = original.batch.first().frames().map(String::from_utf8_lossy);
    let [from, from_name, text] = [(); 3].map(|()| frames.next().unwrap_or_default().into_owned());
    drop(frames);
    let id = classroom.new_id();
    let Some(Person { tag, work, .. }) = classroom.people.get_mut(&to) else { return };
    let new = Move { id, from: from.clone(), to: *tag, text: text.clone() };
    work.jobs.push_back(Job { id, from, from_name, text, original });
    work.dealt += 1;
    classroom.record_move(new);
}
