//! The receivers of a sink in auto mode that speak standard PUSH/PULL.

use std::task::Poll;
use std::time::{Duration, Instant};

use fanpipe_net::{Flush, Port, Ports, Wait, Watch};
use fanpipe_protocol::{Dispatcher, StandardReceivers};

use crate::modes::stock::push::Push;
use crate::modes::stock::sink::{SendStrategy, waiting_for_flush};

/// Joins the PUSH sockets to the state machine that stands for their peers.
pub struct StandardOutput {
    pub ports: Ports,
    receivers: StandardReceivers,
    deadline: Option<Instant>,
    has_sent: bool,
    flush: Option<Flush>,
}

impl StandardOutput {
    pub fn new(ports: Ports) -> Self {
        Self {
            ports,
            receivers: StandardReceivers::default(),
            deadline: None,
            has_sent: false,
            flush: None,
        }
    }

    pub fn advance(&mut self, dispatcher: &mut Dispatcher, now: Instant) -> anyhow::Result<()> {
        self.ports.advance(now, |_, _, _| {})?;
        self.ports.explain_standard_peers();
        self.receivers.set_peers(self.ports.peers(), dispatcher, now);
        Ok(())
    }

    pub fn transmit(&mut self, dispatcher: &mut Dispatcher, now: Instant) -> anyhow::Result<()> {
        if self.receivers.is_stalled() && self.ports.all.iter().any(Port::has_room) {
            self.receivers.resume();
        }
        self.receivers.transmit(dispatcher, now, |jobs| {
            self.has_sent = true;
            Push.send_batch(&mut self.ports, &jobs.batch, now)
        })?;
        self.deadline = self.receivers.deadline(dispatcher);
        Ok(())
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.deadline.into_iter().for_each(|due| watch.deadline(due));
        match &self.flush {
            Some(flush) => flush.watch(watch),
            None => Push.watch(&self.ports, self.receivers.waits_for_room(), watch),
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
        self.deadline = None;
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
