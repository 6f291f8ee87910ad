//! A person's own ZeroMQ socket for receiving.

use std::time::Instant;

use fanpipe_core::modes::open_source;
use fanpipe_core::{Feedback, Halt, Settings, Source};
use fanpipe_net::{Endpoint, Mode, Watch};
use fanpipe_protocol::{Capacity, Jobs, Load, Role, Room, Verdict};

use crate::room::person::{Job, Person};
use crate::room::state::{Classroom, Move, PersonId, Setup};

/// In plain mode the socket is read as jobs arrive, so that a pile shows all that has been dealt to
/// its owner. Only beyond this many are they left in the socket's buffers.
pub const MAX_PILE: usize = 2000;

pub struct Consumer {
    source: Box<dyn Source>,
    /// The person's number of crashes when this was opened.
    pub crashes: u64,
}

impl Consumer {
    pub fn open(person: &Person, setup: Setup, device: &Endpoint) -> anyhow::Result<Self> {
        let mut settings = Settings::default();
        (settings.name, settings.hwm) = (Some(format!("person-{}", person.tag)), Some(setup.mark));
        // It does not call itself a worker, because a job fails once five workers have been lost
        // with it, and people crash on purpose.
        let source = open_source(
            setup.mode,
            std::slice::from_ref(device),
            &settings,
            None,
            Vec::new(),
            Role::Printer,
        )?;
        Ok(Self { source, crashes: person.crashes })
    }

    /// Reports the finished jobs, and takes new ones. Returns how many it has taken.
    pub fn turn(&mut self, room: &mut Classroom, id: PersonId, now: Instant) -> Result<u64, Halt> {
        // A reliable consumer asks for a job only when its hand is empty.
        let most = if room.setup.mode == Mode::Reliable { 1 } else { MAX_PILE };
        let Some(Person { work, .. }) = room.people.get_mut(&id) else { return Ok(0) };
        let space = |held: usize| Room::UNLIMITED.at_most(most.saturating_sub(held) as u64);
        let (held, mut taken) = (work.jobs.len(), 0);

        self.source.advance(now)?;
        for job in work.finished.drain(..) {
            self.source.feed_back(Feedback::Outcome(job.original.ended(Verdict::Done)));
        }
        while let Some(mut jobs) = self.source.take(space(held + taken), now)? {
            while let Some(one) = jobs.take_first(1) {
                hand_over(one, room, id);
                taken += 1;
            }
        }
        self.source.news();
        self.source.offer(Capacity::window(space(held + taken), Load::ZERO), now)?;
        self.source.transmit(now)?;
        Ok(taken as u64)
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.source.watch(watch);
    }
}

fn hand_over(original: Jobs, room: &mut Classroom, to: PersonId) {
    let mut frames = original.batch.first().frames().map(String::from_utf8_lossy);
    let [from, from_name, text] = [(); 3].map(|()| frames.next().unwrap_or_default().into_owned());
    drop(frames);
    let id = room.new_id();
    let Some(Person { tag, work, .. }) = room.people.get_mut(&to) else { return };
    let new = Move { id, from: from.clone(), to: *tag, text: text.clone() };
    work.jobs.push_back(Job { id, from, from_name, text, original });
    work.dealt += 1;
    room.record_move(new);
}
