//! Turns the output that arrives from running jobs into changes to the spool.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use fanpipe_protocol::{Attempts, Event, Outcome, OutputPiece, Stream, Ticket, WIDE_WINDOW};

use super::writer::Change;
use crate::store::pieces::{Piece, Pieces};
use crate::store::results::Output;

/// Less than this of a stream waits in memory for more. So most jobs need no pieces, and one that
/// prints a line at a time does not get a row for each.
const LEAST_PIECE: usize = 16 * 1024;

pub struct Outputs {
    credit: Attempts<()>,
    /// The output of each job's latest attempt.
    arriving: BTreeMap<Ticket, Arriving>,
    changes: VecDeque<Change>,
}

#[derive(Default)]
struct Arriving {
    /// What has been passed on to be stored.
    pieces: Option<Pieces>,
    rest: [Vec<u8>; 2],
}

impl Outputs {
    pub fn new() -> Self {
        Self {
            credit: Attempts::new(WIDE_WINDOW),
            arriving: BTreeMap::new(),
            changes: VecDeque::new(),
        }
    }

    pub fn receive(&mut self, piece: &OutputPiece) {
        self.credit.receive(piece);
        let (ticket, stream) = (piece.job.ticket, piece.stream);
        if piece.is_first {
            self.discard(ticket);
        }
        let Arriving { pieces, rest } = self.arriving.entry(ticket).or_default();
        let rest = &mut rest[stream as usize];
        rest.extend_from_slice(&piece.bytes);
        if rest.len() >= LEAST_PIECE {
            let new = || Pieces { output: fanpipe_os::random_id().cast_signed(), sizes: [0, 0] };
            let Pieces { output, sizes } = pieces.get_or_insert_with(new);
            let (start, bytes) = (sizes[stream as usize], Bytes::from(std::mem::take(rest)));
            sizes[stream as usize] += bytes.len() as u64;
            let piece = Piece { output: *output, stream, start, bytes };
            self.changes.push_back(Change::Piece(ticket.index, piece));
        }
    }

    /// Takes all the output of the attempt that has this outcome. Then call `forget`.
    pub fn take(&mut self, Outcome { jobs, detail, .. }: &mut Outcome) -> Output {
        let earlier = detail.has_pieces().then(|| self.arriving.remove(&jobs.ticket)).flatten();
        let Arriving { pieces, rest } = earlier.unwrap_or_default();
        let [stdout, stderr] = Stream::BOTH.map(|stream| {
            let (before, last) =
                (&rest[stream as usize], &mut *detail.output_mut()[stream as usize]);
            let last = std::mem::take(last);
            if before.is_empty() { last } else { [before, &*last].concat().into() }
        });
        Output { pieces, stdout, stderr }
    }

    /// Discards what is left of the output of these jobs, which have ended.
    pub fn forget(&mut self, outcome: &Outcome) {
        self.credit.finish(outcome);
        while let Some((&ticket, _)) = self.arriving.range(outcome.jobs.tickets()).next() {
            self.discard(ticket);
        }
    }

    pub fn next_change(&mut self) -> Option<Change> {
        self.changes.pop_front()
    }

    /// The next credit for a job's output. The job's command waits until it gets this.
    pub fn next_grant(&mut self) -> Option<Event> {
        self.credit.next_grant()
    }

    fn discard(&mut self, job: Ticket) {
        let pieces = self.arriving.remove(&job).and_then(|arriving| arriving.pieces);
        self.changes.extend(pieces.map(|pieces| Change::Discard(pieces.output)));
    }
}
