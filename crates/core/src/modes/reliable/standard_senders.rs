//! The senders of a source in auto mode that speak standard PUSH/PULL. They keep no copies, so this
//! is a producer inside the tool: it owns their messages, and deals them to the source's `Intake`
//! over a local link.

use std::task::Poll;
use std::time::Instant;

use fanpipe_net::{Endpoint, Mode, Ports, Wait, Watch};
use fanpipe_protocol::{
    Dispatcher, Event, Hello, Intake, Jobs, Load, Owner, Peer, ProducerState, Queue, Role, Room,
    Verdict,
};

use super::owned::OwnedJobs;
use crate::config::{Settings, SourceConfig, WhenFull};
use crate::modes::{Drain, StockSource};
use crate::saved::{SavedMessages, mention_earlier_files};
use crate::stage::{Halt, Skipped, Source, Stage};

/// After this many batches the other senders get their turn.
const BATCHES_PER_TURN: usize = 4;

pub struct StandardInput {
    pub source: StockSource,
    jobs: OwnedJobs,
    /// Whether the local link is open. A tool that never meets a standard sender has none.
    is_joined: bool,
    /// The id under which the senders count as a producer, while some are connected or their jobs
    /// are unfinished.
    producer: Option<u64>,
    state: State,
    /// Whether the tool takes no more jobs. With `-n` that changes if it hands one back.
    is_sated: bool,
    /// The messages that will not run, and are to be saved.
    left: Queue,
    saved: SavedMessages,
    /// Where saved messages can be sent again.
    endpoint: Option<Endpoint>,
    /// At a device, where messages are meant to wait: how many do so while it has workers.
    read_ahead: Option<u64>,
    /// Whether the tool has had no time to close.
    is_aborted: bool,
    has_owner_flags: bool,
    failed: u64,
    dropped: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    Draining(Drain),
    Closed,
}

impl StandardInput {
    pub fn new(ports: Ports, config: &SourceConfig, settings: &Settings) -> anyhow::Result<Self> {
        // A device is where messages wait. A consumer would only take them from other consumers.
        let is_device = config.role == Role::Device;
        if is_device {
            mention_earlier_files();
        }
        let read_ahead = match config.when_full {
            WhenFull::Block => settings.mark(Mode::Plain).messages,
            WhenFull::Drop => u64::MAX,
        };
        let mark = settings.mark(if is_device { Mode::Auto } else { Mode::Plain });
        let hello = Hello { name: "a standard sender".into(), ..settings.hello(Role::Sender) };
        let owner = Owner::new(
            Dispatcher::new(hello, mark, 0, Instant::now()),
            config.failures.policy(),
            false,
        )
        .paced(config.interval);
        Ok(Self {
            saved: SavedMessages::new("from a standard sender".into(), settings),
            endpoint: ports.all.first().map(|port| port.endpoint.clone()),
            source: StockSource::new(ports, settings),
            jobs: OwnedJobs::new(owner, &config.failures, config.when_full, None)?,
            is_joined: false,
            producer: None,
            state: State::Open,
            is_sated: false,
            left: Queue::default(),
            read_ahead: is_device.then_some(read_ahead),
            is_aborted: false,
            has_owner_flags: config.failures.first_owner_flag().is_some()
                || config.interval.is_some(),
            failed: 0,
            dropped: 0,
        })
    }

    /// Reads the sockets, and gives the intake as many jobs as it has credit for.
    pub fn advance(&mut self, intake: &mut Intake, now: Instant) -> Result<(), Halt> {
        self.source.advance(now)?;
        self.source.ports.explain_standard_peers();
        if !self.is_joined {
            // A sender's first messages can arrive before the monitor has announced it.
            self.read(now)?;
            if self.source.ports.peers() == 0 && self.jobs.held() == Load::ZERO {
                return Ok(());
            }
            self.is_joined = true;
            intake.sessions().join(self.jobs.owner.dispatcher_mut().sessions(), now);
        }
        self.read(now)?;
        self.settle(intake, now)?;
        self.jobs.owner.dispatch();
        self.exchange(intake, now);
        Ok(())
    }

    /// Reads the intake's reports.
    pub fn settle(&mut self, intake: &mut Intake, now: Instant) -> Result<(), Halt> {
        if !self.is_joined {
            return Ok(self.jobs.collect_settled()?);
        }
        self.exchange(intake, now);
        self.jobs.advance(now)?;
        while let Some(outcome) = self.jobs.next_outcome() {
            match outcome.verdict {
                Verdict::Failed(_) => self.failed += outcome.jobs.len(),
                Verdict::Returned => self.left.push(outcome.jobs),
                _ => {}
            }
        }
        self.announce();
        self.exchange(intake, now);
        Ok(())
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.source.watch(watch);
        if let State::Draining(_) = self.state {
            watch.deadline(Instant::now() + Drain::INTERVAL);
        }
        if self.is_joined {
            let owner = &self.jobs.owner;
            watch.deadline(
                if self.state == State::Open
                    && (owner.can_dispatch() || self.source.is_held_up(self.room()))
                {
                    Instant::now()
                } else {
                    owner.deadline()
                },
            );
        }
    }

    /// Warns once if `--tries` and the like were given, since they do not apply to these jobs.
    pub fn note_taken(&mut self, jobs: &Jobs) {
        self.is_sated = false;
        if self.has_owner_flags
            && let Some(Peer::Process { id, name }) = &jobs.sender
            && *id != fanpipe_os::process_id()
        {
            self.has_owner_flags = false;
            log::warn!(
                "{name} keeps and retries its own jobs, so give it --tries, --failed, --joblog and --interval; here they apply only to standard senders"
            );
        }
    }

    pub fn stop_intake(&mut self) {
        self.is_sated = true;
        if fanpipe_os::signals::received() > 0 {
            self.begin_draining();
        }
    }

    /// Turns the senders away, so that their next messages go to another receiver.
    fn begin_draining(&mut self) {
        self.source.gathers = false;
        self.is_sated = true;
        if self.state == State::Open {
            self.state = State::Draining(Drain::start(Instant::now()));
        }
    }

    /// Saves the unfinished messages. The intake must have left.
    pub fn close(&mut self, intake: &mut Intake, now: Instant) -> Result<Poll<()>, Halt> {
        self.begin_draining();
        self.jobs.owner.stop_dealing();
        self.read(now)?;
        self.settle(intake, now)?;
        if self.state != State::Closed {
            return Ok(Poll::Pending);
        }
        if self.left.is_empty() && self.saved.count() == 0 && !self.is_aborted {
            self.jobs.finish_run();
        }
        self.saved.save(&mut self.left)?;
        Ok(if self.jobs.is_written() { Poll::Ready(()) } else { Poll::Pending })
    }

    /// Saves all that it can at once, for a tool that has no time to close. The intake must have left.
    pub fn abort(&mut self, intake: &mut Intake, now: Instant) {
        self.is_aborted = true;
        if self.state != State::Closed {
            self.state = State::Draining(Drain::at_once(now));
        }
        if let Err(Halt::Failed(error)) = self.close(intake, now) {
            log::error!("{error:#}");
        }
        self.saved.announce(|| self.endpoint.iter().map(Endpoint::flag_for_peer).collect());
    }

    pub fn waiting(&self) -> Option<Wait> {
        self.jobs.waiting()
    }

    /// The messages that wait here, and have not been dealt.
    pub fn queued(&self) -> Load {
        self.jobs.owner.held() - self.jobs.owner.dispatcher().held()
    }

    pub fn skipped(&self) -> Skipped {
        let skipped = self.source.status().skipped;
        Skipped {
            overflow: self.dropped,
            failed: self.failed,
            saved: self.saved.count(),
            ..skipped
        }
    }

    fn exchange(&mut self, intake: &mut Intake, now: Instant) {
        intake.sessions().exchange(self.jobs.owner.dispatcher_mut().sessions(), now);
    }

    /// A backlog is best left in the sockets, which keep a queue for each sender and take turns among
    /// them. In our single queue a trickle would wait behind a flood.
    fn room(&self) -> Room {
        let owner = &self.jobs.owner;
        let has_workers = !owner.dispatcher().workers().ids.is_empty();
        let ahead = match self.read_ahead {
            Some(_) if !has_workers => u64::MAX,
            Some(most) => most.saturating_sub(owner.waiting().messages),
            None => 0,
        };
        self.jobs.room().at_most(owner.demand().max(ahead))
    }

    fn read(&mut self, now: Instant) -> Result<(), Halt> {
        match self.state {
            State::Open => {
                for _ in 0..BATCHES_PER_TURN {
                    let Some(jobs) = self.source.take(self.room(), now)? else { break };
                    self.dropped += self.jobs.put(jobs);
                }
            }
            State::Draining(ref mut drain) => {
                if drain.advance(&mut self.source, &mut self.left, now)?.is_ready() {
                    self.state = State::Closed;
                }
            }
            State::Closed => {}
        }
        Ok(())
    }

    /// Tells the intake when the senders begin and end, for `--until-done`.
    fn announce(&mut self) {
        let dispatcher = self.jobs.owner.dispatcher();
        let is_active = match self.is_sated {
            false => {
                self.source.ports.peers() > 0
                    || self.jobs.held() != Load::ZERO
                    || self.source.has_input()
            }
            true => self.producer.is_some() && dispatcher.held() != Load::ZERO,
        };
        let is_cut_short = fanpipe_os::signals::received() > 0
            && self.jobs.held() + self.left.load() != Load::ZERO;
        let change = match (self.producer, is_active) {
            (None, true) => (*self.producer.insert(fanpipe_os::random_id()), ProducerState::Active),
            (Some(id), false) if is_cut_short => (id, ProducerState::Lost),
            (Some(id), false) => (id, ProducerState::Ended),
            _ => return,
        };
        self.producer.take_if(|_| !is_active);
        self.jobs.owner.handle_event(Event::Producer(change.0, change.1));
    }
}
