//! Reports to `fanpipe top`, where the gateway is one device with the sockets of all destinations.

use std::time::Instant;

use fanpipe_core::Rate;
use fanpipe_report::{Details, Figures, Kind, Reporter};

use super::{Relay, TICK};

pub struct Observer {
    reporter: Reporter,
    rate: Rate,
    next_look: Instant,
}

impl Observer {
    pub fn open() -> Self {
        let now = Instant::now();
        let reporter = Reporter::open(Kind::Device, Some("gateway".into()), &[], now);
        Self { reporter, rate: Rate::default(), next_look: now }
    }

    /// Publishes a report, if one is due.
    pub(super) fn look(&mut self, relays: &[Relay<'_>], now: Instant) {
        if now < self.next_look {
            return;
        }
        self.next_look = now + TICK;
        let figures = figures(relays);
        self.rate.note(figures.sent, now);
        let rate = self.rate.per_second(now);
        let outbound = relays.iter().filter_map(|relay| relay.outbound.as_ref());
        let details = || Details {
            inputs: relays.iter().flat_map(|relay| relay.inbound.attachments()).collect(),
            outputs: outbound.flat_map(|outbound| outbound.attachments()).collect(),
            slots: None,
        };
        self.reporter.report(details, Figures { rate, busy: rate > 0.0, ..figures }, None, now);
    }

    pub(super) fn finish(self, relays: &[Relay<'_>], exit_code: u8) {
        self.reporter.finish(figures(relays), None, exit_code);
    }
}

fn figures(relays: &[Relay<'_>]) -> Figures {
    let mut figures = Figures::default();
    for relay in relays {
        let published = relay.outbound.as_ref().map(|outbound| outbound.counts());
        for counts in published.into_iter().chain([relay.inbound.counts()]) {
            figures.taken += counts.taken;
            figures.sent += counts.sent;
            figures.dropped += counts.dropped;
        }
        figures.queue += relay.undelivered();
    }
    figures
}
