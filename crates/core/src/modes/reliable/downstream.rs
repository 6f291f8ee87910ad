//! What both reliable sinks share: their sockets, the reasons why they wait, and closing
//! gracefully.

use std::collections::BTreeSet;
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use fanpipe_net::{Attachment, Mode, Ports, Side, Wait, WaitKind, Watch};
use fanpipe_os::signals;
use fanpipe_protocol::{
    Dispatcher, Event, Hello, Load, ProducerState, QueueName, Role, Shelf, Switchboard,
};

use super::sockets::SessionSockets;
use super::standard_receivers::StandardOutput;
use crate::config::{Settings, SinkConfig};
use crate::stage::Halt;

/// Receivers that were already running have all connected within this time of our start.
const STARTUP_CONNECT_WINDOW: Duration = Duration::from_millis(500);

/// How long a producer that has ended waits for its spool, which may be restarting, or gone for good.
const COMPLETION_TIMEOUT: Duration = Duration::from_secs(30);

/// A reliable sink's connections to its receivers.
pub struct Downstream<T> {
    sockets: SessionSockets,
    switchboard: Switchboard,
    /// The dispatchers or owners of the queues that are not selected.
    pub shelf: Shelf<T>,
    me: Hello,
    mark: Load,
    wait_for: u64,
    standard: Option<StandardOutput>,
    is_producer: bool,
    started: Instant,
    linger: Duration,
    connect_timeout: Duration,
    has_had_receiver: bool,
    closing_since: Option<Instant>,
}

impl<T> Downstream<T> {
    pub fn open(config: &SinkConfig, settings: &Settings) -> anyhow::Result<(Self, Dispatcher)> {
        let (started, is_producer) = (Instant::now(), config.is_producer);
        let (me, mark) = (settings.hello(Role::Sender), settings.mark(Mode::Reliable));
        let (queues, wait_for) = (config.queue.as_slice(), config.wait_for.unwrap_or(0));
        let mut dispatcher = Dispatcher::new(me.clone(), mark, wait_for, started);
        if is_producer {
            dispatcher.announce(fanpipe_os::process_id(), ProducerState::Active);
        }
        let (sockets, standard) =
            SessionSockets::open(config.mode, queues, &config.endpoints, Side::Output, settings)?;
        let downstream = Self {
            sockets,
            switchboard: Switchboard::new(me.clone(), queues.to_vec(), started),
            shelf: Shelf::default(),
            me,
            mark,
            wait_for,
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
    pub fn translate(&self, event: Event) -> impl Iterator<Item = Event> + use<T> {
        let events = match event {
            _ if !self.shelf.selected().is_default() => [Some(event), None],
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
        self.read_sockets(dispatcher, now)
    }

    fn read_sockets(&mut self, dispatcher: &mut Dispatcher, now: Instant) -> anyhow::Result<()> {
        self.sockets.receive(self.switchboard.sessions(), now)?;
        self.switchboard.advance(now);
        self.deliver(dispatcher);
        Ok(())
    }

    /// Gives the selected queue's dispatcher what has arrived for it.
    pub fn deliver(&mut self, dispatcher: &mut Dispatcher) {
        self.switchboard.deliver(self.shelf.selected(), dispatcher.sessions());
    }

    /// Whether this is a device, whose jobs each stay in their own queue.
    pub fn has_queues(&self) -> bool {
        self.switchboard.queues().is_empty()
    }

    pub fn take_due(&mut self, now: Instant, due: &mut BTreeSet<QueueName>) {
        self.switchboard.take_due(now, due);
    }

    /// Exchanges `current`, which next has something to do at `deadline`, for the state of `queue`.
    pub fn select(
        &mut self,
        queue: &QueueName,
        (current, deadline): (&mut T, Instant),
        new: impl FnOnce(Dispatcher) -> T,
        now: Instant,
    ) {
        self.switchboard.wake(self.shelf.selected(), deadline);
        self.shelf.select(queue, current, || {
            // A worker tells the clocks of paced jobs apart by this id.
            let me = Hello { id: fanpipe_os::random_id(), ..self.me.clone() };
            new(Dispatcher::new(me, self.mark, self.wait_for, now))
        });
    }

    pub fn has_expired(&mut self, is_idle: bool) -> bool {
        self.switchboard.has_expired(self.shelf.selected(), is_idle)
    }

    pub fn forget(&mut self, queue: &QueueName) {
        self.switchboard.forget(queue);
        self.shelf.others.remove(queue);
    }

    pub fn transmit(&mut self, dispatcher: &mut Dispatcher, now: Instant) -> Result<(), Halt> {
        self.has_had_receiver |= dispatcher.receivers() > 0;
        self.switchboard.collect(dispatcher.sessions());
        self.sockets.transmit(self.switchboard.sessions(), now)?;
        if let Some(refusal) = self.switchboard.refusal().filter(|_| !self.has_queues()) {
            return Err(Halt::Refused(anyhow::anyhow!("{refusal}")));
        }
        let mut standard = self.standard.iter_mut().filter(|_| self.shelf.selected().is_default());
        Ok(standard.try_for_each(|standard| standard.transmit(dispatcher, now))?)
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.sockets.watch(watch);
        watch.deadline(self.switchboard.deadline());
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
        let has_no_worker = has_jobs && dispatcher.workers().ids.is_empty();
        let queue = self.switchboard.queues().first().unwrap_or(const { &QueueName::DEFAULT });
        let for_queue = || {
            WaitKind::NoWorker.because(format!(
                "no consumer serves the queue {queue} yet; start a `fanpipe-consumer --queue {queue}`"
            ))
        };
        match (dispatcher.receivers(), dispatcher.waits_for()) {
            (0, _) if has_no_worker && self.switchboard.has_peers() => Some(for_queue()),
            (0, _) => self.sockets.waiting(self.standard_ports()),
            (receivers, Some(wanted)) => Some(Wait::too_few(wanted, "receivers", receivers)),
            _ if has_no_worker && !queue.is_default() => Some(for_queue()),
            _ if has_no_worker => Some(WaitKind::NoWorker.because(
                "the device has no consumer yet for the queue default; connect a \
                 `fanpipe-consumer` to it",
            )),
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
        self.read_sockets(dispatcher, now)?;
        dispatcher.advance(now);
        self.switchboard.collect(dispatcher.sessions());
        // The named queues get no more turns, and must not keep waking the loop.
        self.switchboard.take_due(now, &mut BTreeSet::new());
        self.has_had_receiver |= dispatcher.receivers() > 0;
        let may_get_peers =
            self.switchboard.awaits_queues() || self.sockets.may_get_peers(self.standard_ports());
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
            self.switchboard.leave();
        }
        self.sockets.transmit(self.switchboard.sessions(), now)?;
        Ok(if flushed.is_ready() {
            self.sockets.has_left(self.switchboard.sessions(), now)
        } else {
            flushed
        })
    }
}
