//! The receivers of a sink in auto mode that speak standard PUSH/PULL.

use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_net::{Flush, Ports, Wait, Watch};
use fanpipe_protocol::{Dispatcher, StandardReceivers};

use crate::modes::stock::push::Push;
use crate::modes::stock::sink::{SendStrategy, waiting_for_flush};

/// Joins the PUSH sockets to the state machine that stands for their peers.
pub struct StandardOutput {
    pub ports: Ports,
    receivers: StandardReceivers,
    has_sent: bool,
    flush: Option<Flush>,
}

impl StandardOutput {
    pub fn new(ports: Ports) -> Self {
        Self { ports, receivers: StandardReceivers::default(), has_sent: false, flush: None }
    }

    pub fn advance(&mut self, dispatcher: &mut Dispatcher, now: Instant) -> anyhow::Result<()> {
        self.ports.advance(now, |_, _, _| {})?;
        self.ports.explain_standard_peers();
        self.receivers.set_peers(self.ports.peers(), dispatcher, now);
        Ok(())
    }

    pub fn transmit(&mut self, dispatcher: &mut Dispatcher, now: Instant) -> anyhow::Result<()> {
        self.receivers.transmit(dispatcher, now, |jobs| {
            self.has_sent = true;
            Push.send_batch(&mut self.ports, &jobs.batch, now)
        })
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        match &self.flush {
            Some(flush) => flush.watch(watch),
            None => Push.watch(&self.ports, self.receivers.has_unsent(), watch),
        }
    }

    pub fn waiting(&self) -> Option<Wait> {
        self.flush.as_ref().map(|_| waiting_for_flush())
    }

    /// Hands back the jobs that no socket has taken, and waits until the others have left.
    pub fn close(
        &mut self,
        dispatcher: &mut Dispatcher,
        linger: Duration,
        now: Instant,
    ) -> anyhow::Result<Poll<()>> {
        self.receivers.set_peers(0, dispatcher, now);
        if !self.has_sent {
            self.ports.advance(now, |_, _, _| {})?;
            return Ok(Poll::Ready(()));
        }
        Push::flush(
            self.flush.get_or_insert_with(|| Flush::start(now)),
            &mut self.ports,
            linger,
            now,
        )
    }
}
