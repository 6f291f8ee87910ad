//! A sender's record of the jobs whose output is arriving, and of where their credit must go.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;

use super::{OutputCredit, OutputPiece, Stream, cost};
use crate::{Extensions, Jobs, LinkId, Outcome, Packet, ProtocolError, Ticket, Verdict};

struct Route {
    link: LinkId,
    /// The job's number in that link's session.
    number: u64,
    job: Arc<Jobs>,
    credit: OutputCredit,
    spent: u64,
}

#[derive(Default)]
pub(crate) struct OutputRoutes {
    routes: BTreeMap<Ticket, Route>,
    arrived: VecDeque<OutputPiece>,
}

impl OutputRoutes {
    /// Takes a piece for the job that is `offset` places into `batch`.
    pub fn receive(
        &mut self,
        (link, number): (LinkId, u64),
        (batch, offset): (&Jobs, u64),
        stream: Stream,
        bytes: Bytes,
    ) -> Result<(), ProtocolError> {
        if !batch.extensions.contains(Extensions::OUTPUT_PIECES) {
            return Err(ProtocolError::Bad("output that nobody asked for"));
        }
        let place = self.routes.entry(batch.ticket.after(offset));
        let is_first = matches!(place, Entry::Vacant(_));
        let route = place.or_insert_with(|| {
            let mut rest = batch.clone();
            rest.take_first(offset);
            Route {
                link,
                number,
                job: Arc::new(rest.first()),
                credit: OutputCredit::FIRST,
                spent: 0,
            }
        });
        if route.credit.available() == 0 {
            return Err(ProtocolError::Bad("more output than it had credit for"));
        }
        route.credit.spend(&bytes);
        route.spent += cost(&bytes);
        self.arrived.push_back(OutputPiece {
            job: Arc::clone(&route.job),
            is_first,
            stream,
            bytes,
        });
        Ok(())
    }

    pub fn next_piece(&mut self) -> Option<OutputPiece> {
        self.arrived.pop_front()
    }

    /// Returns the packet that passes the credit on, unless the job has ended meanwhile.
    pub fn add_credit(&mut self, job: Ticket, more: u64) -> Option<(LinkId, Packet)> {
        let route = self.routes.get_mut(&job)?;
        route.credit.add(more);
        Some((route.link, Packet::OutputCredit { job: route.number, more }))
    }

    /// Adds the outcome to `outcomes`. Each job that has sent pieces gets one of its own, which
    /// says so.
    pub fn finish(&mut self, mut outcome: Outcome, outcomes: &mut VecDeque<Outcome>) {
        while let Some((&ticket, &Route { spent, .. })) =
            self.routes.range(outcome.jobs.tickets()).next()
        {
            self.routes.remove(&ticket);
            outcomes.extend(outcome.take_first(ticket.index - outcome.jobs.ticket.index));
            outcomes.extend(outcome.take_first(1).map(|mut own| {
                own.detail.in_pieces = spent;
                if own.verdict == Verdict::Returned {
                    own.verdict = Verdict::Interrupted;
                }
                own
            }));
        }
        if !outcome.jobs.is_empty() {
            outcomes.push_back(outcome);
        }
    }
}
