//! Chooses the receiver for the next jobs, and how many of them it gets.

use crate::{Jobs, Load, Room};

use super::receiver::Receiver;
use super::receivers::Receivers;
use crate::LinkId;

/// A smaller batch is divided evenly among all free receivers. A larger one is part of a stream,
/// where longer runs are cheaper.
const LARGEST_DIVIDED_BATCH: usize = 64 * 1024;

/// In a stream, a run may be as long as a receiver's share so far, divided by this. Shares then
/// differ by a few per cent at most.
const RUNS_PER_SHARE: u64 = 32;

/// The most that one packet's jobs weigh, unless it holds a single job.
const HEAVIEST_PACKET: u64 = 512 * 1024;

pub(super) enum Placement {
    To(LinkId),
    /// Only receivers that are busy would do.
    Wait,
    /// The job must run alone, and this worker is the closest to being empty.
    Drain(LinkId),
    /// The job is over every receiver's size limit.
    TooLarge,
}

/// Whether a worker that holds a suspect may be sent another.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Suspects {
    Apart,
    Together,
}

/// Where the first of `jobs` should go. Some receiver must have a worker for it.
pub(super) fn choose(jobs: &Jobs, receivers: &Receivers, suspects: Suspects) -> Placement {
    let size = jobs.batch.first().size();
    let suits = |receiver: &Receiver, avoid: &[u64]| {
        size <= receiver.peer.max_size && receiver.has_worker_for(jobs, avoid)
    };
    // A job avoids the workers on which it has failed. If that leaves none, it goes back to the
    // one on which it failed longest ago.
    let failed_on = &jobs.history.avoid;
    let Some(avoid) = (0..=failed_on.len())
        .map(|oldest| &failed_on[oldest..])
        .find(|avoid| receivers.all().any(|(_, receiver)| suits(receiver, avoid)))
    else {
        return Placement::TooLarge;
    };
    if jobs.history.runs_alone() {
        return isolate(receivers.all().filter(|(_, receiver)| suits(receiver, avoid)));
    }
    let mut suitable = receivers.free().filter(|(_, receiver)| suits(receiver, avoid));
    let chosen = match jobs.history.is_suspect() {
        true => suitable
            .min_by_key(|(_, receiver)| receiver.suspects)
            .filter(|(_, receiver)| receiver.suspects == 0 || suspects == Suspects::Together),
        false => suitable.next(),
    };
    chosen.map_or(Placement::Wait, |(link, _)| Placement::To(link))
}

/// A job that must run alone waits here, and not on a busy worker. That worker's loss would be held
/// against it although it had not started.
fn isolate<'a>(suitable: impl Iterator<Item = (LinkId, &'a Receiver)>) -> Placement {
    let candidates = suitable.filter(|(_, it)| it.is_free_for_isolation() || it.is_worker());
    // A worker that cannot run jobs is always empty, and waiting for it would lead nowhere.
    let is_stuck = |it: &Receiver| it.hands_back || it.health.backoff_until().is_some();
    let rank = |it: &Receiver| (!it.is_free_for_isolation(), is_stuck(it), it.in_flight.len());
    match candidates.min_by_key(|(_, it)| rank(it)) {
        Some((link, receiver)) if receiver.is_free_for_isolation() => Placement::To(link),
        Some((link, _)) => Placement::Drain(link),
        None => Placement::Wait,
    }
}

/// The most of `jobs` that one receiver gets in its turn.
#[derive(Clone, Copy)]
pub(super) struct Share {
    /// For a receiver that takes runs.
    run: u64,
    /// For any other.
    usual: u64,
}

impl Share {
    pub const ONE: Self = Self { run: 1, usual: 1 };

    pub fn of(jobs: &Jobs, receivers: &Receivers) -> Self {
        if jobs.len() == 1 {
            return Self::ONE;
        }
        let free = receivers.count_free_for(jobs);
        if free <= 1 {
            return Self { run: u64::MAX, usual: u64::MAX };
        }
        let packets = jobs.batch.load().bytes.div_ceil(HEAVIEST_PACKET).next_multiple_of(free);
        let mut run = jobs.len().div_ceil(packets);
        if jobs.batch.bytes().len() >= LARGEST_DIVIDED_BATCH {
            run = run.max(jobs.id.position / free / RUNS_PER_SHARE);
        }
        // People can see the turns only if a short backlog goes one job at a time.
        Self { run, usual: if jobs.in_long_backlog { run } else { 1 } }
    }
}

/// Takes the next batch for `receiver` off `jobs`. It may overdraw the credit in bytes, which
/// keeps batches whole and lets a large job through.
pub(super) fn cut_batch(jobs: &mut Jobs, share: Share, receiver: &Receiver) -> Option<Jobs> {
    let history = &jobs.history;
    let goes_singly = history.runs_alone()
        || (history.is_suspect() && receiver.is_worker())
        || receiver.may_mix_output_of(jobs);
    let share = match goes_singly {
        true => 1,
        false if receiver.workers.takes_runs => share.run,
        false => share.usual,
    };
    let most = Load::new(share.min(receiver.credit.available().messages), HEAVIEST_PACKET);
    let mut rest = jobs.clone();
    let batch = rest.take_front(Room::under(most, Load::ZERO))?;
    match batch.batch.count_within(receiver.peer.max_size).min(batch.batch.count_together()) {
        fitting if fitting < batch.len() => jobs.take_first(fitting),
        _ => {
            *jobs = rest;
            Some(batch)
        }
    }
}
