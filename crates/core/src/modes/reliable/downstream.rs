//! What both reliable sinks share: their sockets, the reasons why they wait, and closing
//! gracefully.

use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use fanpipe_net::{Attachment, Mode, Ports, Side, Wait, WaitKind, Watch};
use fanpipe_os::signals;
use fanpipe_protocol::{Dispatcher, Event, ProducerState, Role};

use super::sockets::SessionSockets;
use super::standard_receivers::StandardOutput;
use crate::config::{Settings, SinkConfig};
use crate::stage::Halt;

/// Receivers that were already running have all connected within this time of our start.
const STARTUP_CONNECT_WINDOW: Duration = Duration::from_millis(500);

/// How long a producer that has ended waits for its spool, which may be restarting, or gone for good.
const COMPLETION_TIMEOUT: Duration = Duration::from_secs(30);

/// A reliable sink's connections to its receivers.
pub struct Downstream {
    sockets: SessionSockets,
    standard: Option<StandardOutput>,
    is_producer: bool,
    started: Instant,
    linger: Duration,
    connect_timeout: Duration,
    has_had_receiver: bool,
    closing_since: Option<Instant>,
}

impl Downstream {
    pub fn open(config: &SinkConfig, settings: &Settings) -> anyhow::Result<(Self, Dispatcher)> {
        let (started, is_producer) = (Instant::now(), config.is_producer);
        let (me, mark) = (settings.hello(Role::Sender), settings.mark(Mode::Reliable));
        let mut dispatcher = Dispatcher::new(me, mark, config.wait_for.unwrap_or(0), started);
        if is_producer {
            dispatcher.announce(fanpipe_os::process_id(), ProducerState::Active);
        }
        let (sockets, standard) =
            SessionSockets::open(config.mode, &config.endpoints, Side::Output, settings)?;
        let downstream = Self {
            sockets,
            standard: standard.map(StandardOutput::new),
            is_producer,
            started,
            linger: settings.linger,
            connect_timeout: settings.connect_timeout.unwrap_or(Duration::MAX),
            has_had_receiver: false,
            closing_since: None,
        };
        Ok((downstream, dispatcher))
    }

    /// What the dispatcher is told of `event`. A tool that counts as a producer announces its own
    /// end in place of the ends of the producers upstream.
    pub fn translate(&self, event: Event) -> impl Iterator<Item = Event> + use<> {
        let events = match event {
            Event::Producer(..) if self.is_producer => [None, None],
            Event::Closing(state) if self.is_producer => {
                [Some(Event::Producer(fanpipe_os::process_id(), state)), Some(event)]
            }
            _ => [Some(event), None],
        };
        events.into_iter().flatten()
    }

    /// Tells the dispatcher's sessions what has happened on the network.
    pub fn receive(&mut self, dispatcher: &mut Dispatcher, now: Instant) -> anyhow::Result<()> {
        self.standard.iter_mut().try_for_each(|standard| standard.advance(dispatcher, now))?;
        self.sockets.receive(dispatcher.sessions(), now)
    }

    pub fn transmit(&mut self, dispatcher: &mut Dispatcher, now: Instant) -> Result<(), Halt> {
        self.has_had_receiver |= dispatcher.receivers() > 0;
        self.sockets.transmit(dispatcher.sessions(), now)?;
        Ok(self.standard.iter_mut().try_for_each(|standard| standard.transmit(dispatcher, now))?)
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.sockets.watch(watch);
        self.standard.iter().for_each(|standard| standard.watch(watch));
    }

    pub fn attachments(&self) -> Vec<Attachment> {
        self.sockets.attachments(self.standard_ports())
    }

    /// Keeps the connections going, so that a spool which restarts still learns of the end.
    fn await_completion(&mut self, dispatcher: &mut Dispatcher, now: Instant) -> Result<(), Halt> {
        self.receive(dispatcher, now)?;
        dispatcher.advance(now);
        let waited = now - *self.closing_since.get_or_insert(now);
        // After a signal the loop would give up at `--linger`, and report no error.
        if dispatcher.awaits_completion()
            && (waited >= COMPLETION_TIMEOUT || signals::received() > 0)
        {
            return Err(anyhow!(
                "all jobs are stored, but the spool has not confirmed the end of the input, so it \
                 may list the submission as incomplete"
            )
            .into());
        }
        self.transmit(dispatcher, now)
    }

    fn standard_ports(&self) -> Option<&Ports> {
        self.standard.as_ref().map(|standard| &standard.ports)
    }

    /// Tells the receivers early that this producer will not finish its work. Workers then hand
    /// back the jobs that they have fetched early, and devices those that they have parked.
    pub fn announce_stop(&self, dispatcher: &mut Dispatcher) {
        if self.is_producer {
            dispatcher.announce(fanpipe_os::process_id(), ProducerState::Lost);
        }
    }

    pub fn waiting(&self, dispatcher: &Dispatcher, has_jobs: bool) -> Option<Wait> {
        if let Some(wait) = self.standard.as_ref().and_then(StandardOutput::waiting) {
            return Some(wait);
        }
        if dispatcher.awaits_completion() {
            let why =
                "all jobs are stored; waiting for the spool to record that the input has ended";
            return Some(WaitKind::SlowPeer.because(why));
        }
        match (dispatcher.receivers(), dispatcher.waits_for()) {
            (0, _) => self.sockets.waiting(self.standard_ports()),
            (receivers, Some(wanted)) => Some(Wait::too_few(wanted, "receivers", receivers)),
            _ if has_jobs && dispatcher.workers().ids.is_empty() => Some(
                WaitKind::NoWorker
                    .because("the device has no consumer yet; connect a `fanpipe-consumer` to it"),
            ),
            _ => self.sockets.waiting(self.standard_ports()),
        }
    }

    pub fn close(&mut self, dispatcher: &mut Dispatcher, now: Instant) -> Result<Poll<()>, Halt> {
        if dispatcher.awaits_completion() {
            return self.await_completion(dispatcher, now).map(|()| Poll::Pending);
        }
        let flushed = match &mut self.standard {
            Some(standard) => standard.close(dispatcher, self.linger, now)?,
            None => Poll::Ready(()),
        };
        self.sockets.receive(dispatcher.sessions(), now)?;
        dispatcher.advance(now);
        self.has_had_receiver |= dispatcher.receivers() > 0;
        let may_get_peers = self.sockets.may_get_peers(self.standard_ports());
        let closing_since = *self.closing_since.get_or_insert(now);
        // A receiver with --until-done would wait for ever if it never learnt of our end. So the
        // sockets stay open for a while if a receiver may still connect.
        let stay_until = match self.has_had_receiver && dispatcher.waits_for().is_none() {
            _ if !may_get_peers && dispatcher.waits_for().is_none() => now,
            false => {
                let timeout_left =
                    self.connect_timeout.saturating_sub(closing_since - self.started);
                closing_since + self.linger.min(timeout_left)
            }
            true => self.started + STARTUP_CONNECT_WINDOW,
        };
        if (now >= stay_until || signals::received() > 0) && self.sockets.begin_closing(now) {
            dispatcher.leave();
        }
        self.sockets.transmit(dispatcher.sessions(), now)?;
        Ok(if flushed.is_ready() {
            self.sockets.has_left(dispatcher.sessions(), now)
        } else {
            flushed
        })
    }
}
