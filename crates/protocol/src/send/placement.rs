//! Chooses the receiver for the next jobs, and how many of them it gets.

use fanpipe_message::{Jobs, Load, Room};

use super::receiver::Receiver;
use super::receivers::Receivers;
use crate::LinkId;

/// A smaller batch is divided among all free receivers. A larger one is part of a stream, and it
/// is cheaper to give each receiver a whole batch in turn.
const LARGEST_DIVIDED_BATCH: usize = 64 * 1024;

/// The most that one packet's jobs weigh, unless it holds a single job.
const HEAVIEST_PACKET: u64 = 512 * 1024;

pub(super) enum Placement {
    To(LinkId),
    /// Only receivers that are busy would do.
    Wait,
    /// The job is over every receiver's size limit.
    TooLarge,
}

/// Where the first of `jobs` should go.
pub(super) fn choose(jobs: &Jobs, receivers: &Receivers) -> Placement {
    let size = jobs.batch.first().size();
    let suits = |receiver: &Receiver, avoid: &[u64]| {
        size <= receiver.peer.max_size && receiver.crew.workers.iter().any(|id| !avoid.contains(id))
    };
    // A job avoids the workers on which it has failed. If that leaves none, it goes back to the
    // one on which it failed longest ago.
    let failed_on = &jobs.history.avoid;
    let Some(avoid) = (0..=failed_on.len())
        .map(|oldest| &failed_on[oldest..])
        .find(|avoid| receivers.all().any(|receiver| suits(receiver, avoid)))
    else {
        return Placement::TooLarge;
    };
    let mut suitable = receivers.free().filter(|(_, receiver)| suits(receiver, avoid));
    let chosen = match jobs.history.runs_alone() {
        true => suitable.min_by_key(|(_, receiver)| receiver.in_flight.len()),
        false => suitable.next(),
    };
    chosen.map_or(Placement::Wait, |(link, _)| Placement::To(link))
}

/// The most of `jobs` that one receiver gets in its turn.
pub(super) fn share(jobs: &Jobs, receivers: &Receivers) -> u64 {
    match jobs.len() {
        _ if jobs.history.runs_alone() => 1,
        count @ 2.. if jobs.batch.bytes().len() < LARGEST_DIVIDED_BATCH => {
            count.div_ceil(receivers.free().count().max(1) as u64)
        }
        count => count,
    }
}

/// Takes the next batch for `receiver` off `jobs`. It may overdraw the credit in bytes, which
/// keeps batches whole and lets a large job through.
pub(super) fn cut_batch(jobs: &mut Jobs, share: u64, receiver: &Receiver) -> Option<Jobs> {
    let most = Load::new(share.min(receiver.credit.available().messages), HEAVIEST_PACKET);
    let mut rest = jobs.clone();
    let batch = rest.take_front(Room::under(most, Load::ZERO))?;
    match batch.batch.count_within(receiver.peer.max_size) {
        fitting if fitting < batch.len() => jobs.take_first(fitting),
        _ => {
            *jobs = rest;
            Some(batch)
        }
    }
}
