//! The source for reliable mode.

use std::task::Poll;
use std::time::Instant;

use fanpipe_message::{Jobs, Room};
use fanpipe_protocol::{Intake, News, Offer, Role};

use super::hello;
use super::switchboard::Switchboard;
use crate::flags::{CommonFlags, ReceiverFlags};
use crate::{Attachment, End, Endpoint, Feedback, Halt, Sender, Side, Source, Stage, Wait, Watch};

pub struct Inlet {
    board: Switchboard,
    intake: Intake,
    until_done: Option<u64>,
}

impl Inlet {
    pub fn open(
        endpoints: &[Endpoint],
        common: &CommonFlags,
        flags: &ReceiverFlags,
        role: Role,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            board: Switchboard::open(endpoints, Side::Input, common)?,
            intake: Intake::new(hello(role, common), Instant::now()),
            until_done: flags.until_done,
        })
    }
}

impl Stage for Inlet {
    fn advance(&mut self, now: Instant) -> Result<(), Halt> {
        self.board.receive(self.intake.sessions(), now)?;
        self.intake.advance(now);
        Ok(self.board.transmit(self.intake.sessions(), now)?)
    }

    fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.board.watch(watch);
        watch.deadline(self.intake.deadline());
    }

    fn attachments(&self) -> Vec<Attachment> {
        self.board.attachments()
    }

    fn waiting(&self) -> Option<Wait> {
        self.board.waiting()
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        if self.board.begin_leaving(now) {
            self.intake.leave();
        }
        self.advance(now)?;
        Ok(self.board.has_left(self.intake.sessions(), now))
    }
}

impl Source for Inlet {
    fn take(&mut self, room: Room, _now: Instant) -> Result<Option<Jobs>, Halt> {
        Ok(self.intake.take(room))
    }

    fn sender_of(&self, jobs: &Jobs) -> Option<Sender> {
        self.intake.sender_of(jobs).map(Sender::Process)
    }

    fn feed_back(&mut self, feedback: Feedback) {
        if let Feedback::Outcome(outcome) = feedback {
            self.intake.settle(outcome);
        }
    }

    fn news(&mut self) -> News {
        self.intake.news()
    }

    fn offer(&mut self, offer: Offer, now: Instant) -> Result<(), Halt> {
        self.intake.offer(offer);
        Ok(self.board.transmit(self.intake.sessions(), now)?)
    }

    fn ended(&self) -> Option<End> {
        let census = self.intake.census();
        census.is_complete(self.until_done?).then(|| match census.lost() {
            0 => End::Complete,
            _ => End::ProducerLost,
        })
    }

    fn hands_back(&self) -> bool {
        true
    }
}
