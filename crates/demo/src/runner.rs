//! Runs a lesson, either live on a terminal or quickly and without a screen.

use std::fmt::Display;
use std::io::{self, Write};
use std::net::UdpSocket;
use std::ops::Index;
use std::time::{Duration, Instant};

use anyhow::ensure;
use fanpipe_os::signals;
use fanpipe_report::{Figures, Listener, ListenerEvent};
use fanpipe_top::{Board, Caption, FRAME, Key, Screen};
use rustix::process::Signal;

use crate::process::{ToolProcess, ToolSpec, free_port};

/// Lessons measure time in ticks. A tick is long enough to follow by eye on a terminal, and short
/// when nobody is watching.
const LIVE_TICK_MS: u32 = 350;
const QUICK_TICK_MS: u32 = 25;

/// Without a screen, a lesson fails if one of its steps takes this long.
const STEP_TIMEOUT: Duration = Duration::from_secs(30);

/// Each key and its label, for the bottom line of the screen.
const KEYS: &[(&str, &str)] = &[
    ("a", "add worker"),
    ("k", "kill"),
    ("s", "slow"),
    ("p", "producer"),
    ("d", "device off/on"),
    ("space", "pause"),
    ("q", "quit"),
];

/// A change to the pipeline that the user can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    AddWorker,
    KillWorker,
    SlowWorker,
    AddProducer,
    ToggleDevice,
}

impl Action {
    fn for_key(key: char) -> Option<Self> {
        Some(match key {
            'a' => Self::AddWorker,
            'k' => Self::KillWorker,
            's' => Self::SlowWorker,
            'p' => Self::AddProducer,
            'd' => Self::ToggleDevice,
            _ => return None,
        })
    }
}

/// An index into `Runner::processes`.
pub type ProcessId = usize;

/// Why a lesson's script ends early.
#[derive(Debug, thiserror::Error)]
#[error("the lesson was interrupted")]
pub enum Interruption {
    Quit,
    /// The user pressed a key that changes the pipeline, so the rest of the script no longer
    /// applies.
    TakeOver(Action),
}

/// Owns a lesson's processes and its screen. Lesson scripts are written against this type.
pub struct Runner {
    pub processes: Vec<ToolProcess>,
    /// Processes with a lower index belong to an earlier part of the lesson, and are not shown.
    pub first_visible: ProcessId,
    listener: Listener,
    board: Board,
    screen: Option<Screen>,
    caption: Caption,
    /// The explanations, commands and results, which are printed after the screen is closed.
    transcript: Vec<String>,
    /// When the lesson began, not counting its pauses.
    epoch: Instant,
    reserved_ports: Vec<UdpSocket>,
}

impl Runner {
    pub fn new(title: String, is_live: bool) -> anyhow::Result<Self> {
        Ok(Self {
            processes: Vec::new(),
            first_visible: 0,
            listener: Listener::open(&[])?,
            board: Board::new(Instant::now()),
            screen: is_live.then(Screen::open).transpose()?,
            caption: Caption { title, explanation: Some(String::new()), aside: None, keys: KEYS },
            transcript: Vec::new(),
            epoch: Instant::now(),
            reserved_ports: Vec::new(),
        })
    }

    /// Formats a number of ticks as the value of a duration flag.
    pub fn ticks(&self, ticks: f32) -> String {
        format!("{}ms", self.duration_of(ticks).as_millis())
    }

    pub fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    pub fn port(&mut self) -> anyhow::Result<u16> {
        let (port, reservation) = free_port()?;
        self.reserved_ports.push(reservation);
        Ok(port)
    }

    /// Shows an explanation under the diagram, and adds it to the transcript.
    pub fn explain(&mut self, words: impl Into<String>) {
        let words = words.into();
        self.transcript.push(format!("\n# {words}"));
        self.caption.explanation = Some(words);
    }

    /// Shows a status line, which is not added to the transcript.
    pub fn show_status(&mut self, words: String) {
        self.caption.aside = Some(words);
    }

    pub fn start(&mut self, spec: ToolSpec) -> anyhow::Result<ProcessId> {
        self.show_command(spec.command_line());
        self.processes.push(ToolProcess::start(spec)?);
        Ok(self.processes.len() - 1)
    }

    /// Signals a process, and waits until it has exited.
    pub fn stop(&mut self, id: ProcessId, signal: Signal) -> anyhow::Result<()> {
        let name = if signal == Signal::KILL { "KILL" } else { "INT" };
        self.show_command(format!("kill -{name} {}    # {}", self[id].pid(), self[id].spec.name));
        self.processes[id].signal(signal);
        while self[id].is_running {
            std::thread::sleep(FRAME / 10);
            self.refresh()?;
        }
        Ok(())
    }

    /// Ends all tools and empties the screen, for the next part of a lesson.
    pub fn reset(&mut self) {
        self.processes.iter_mut().for_each(|process| process.signal(Signal::KILL));
        (self.first_visible, self.board) = (self.processes.len(), Board::new(Instant::now()));
    }

    pub fn figures(&self, id: ProcessId) -> Figures {
        self.board.local(self[id].pid()).map(|report| report.figures.clone()).unwrap_or_default()
    }

    /// The number of connected receivers, according to the tool's latest report.
    pub fn receivers(&self, id: ProcessId) -> usize {
        let report = self.board.local(self[id].pid());
        report.iter().flat_map(|report| &report.outputs).map(|output| output.peers).sum()
    }

    /// The total number of lines that these processes have printed.
    pub fn printed(&self, ids: &[ProcessId]) -> usize {
        ids.iter().map(|&id| self[id].lines.len()).sum()
    }

    /// Lets the tools run until `happened` returns true. A key or a signal ends the wait early with
    /// an [`Interruption`].
    pub fn run_until(&mut self, happened: impl Fn(&Self) -> bool) -> anyhow::Result<()> {
        let start = Instant::now();
        while !happened(self) {
            ensure!(self.screen.is_some() || start.elapsed() < STEP_TIMEOUT, "the lesson is stuck");
            match self.show_frame()? {
                Some(Key::Quit) => return Err(Interruption::Quit.into()),
                Some(Key::Char(' ')) => self.pause()?,
                Some(Key::Char(key)) => {
                    Action::for_key(key)
                        .map_or(Ok(()), |action| Err(Interruption::TakeOver(action)))?;
                }
                None => {}
            }
            self.refresh()?;
        }
        Ok(())
    }

    /// Waits until these processes are idle, and a line has been read for each job that they report
    /// as done.
    pub fn await_output(&mut self, ids: &[ProcessId]) -> anyhow::Result<()> {
        let is_read = |runner: &Self, id: ProcessId| {
            let figures = runner.figures(id);
            !runner[id].is_running
                || (!figures.busy && runner[id].lines.len() as u64 >= figures.done)
        };
        // A live lesson does not wait, because with added producers it may never be idle.
        self.run_until(|runner| {
            runner.screen.is_some() || ids.iter().all(|&id| is_read(runner, id))
        })
    }

    /// Gives the user time to read the screen. Without a screen it returns at once.
    pub fn linger(&mut self, ticks: f32) -> anyhow::Result<()> {
        let end = self.now() + self.duration_of(ticks);
        self.run_until(|runner| runner.screen.is_none() || runner.now() >= end)
    }

    /// Adds the results to the transcript. On a terminal, the tools then keep running so that the
    /// user can try the keys.
    pub fn finish(&mut self, table: &impl Display) -> anyhow::Result<()> {
        self.transcript.push(table.to_string());
        self.show_status(
            "The lesson is over. Try the keys, or press q for its commands and figures.".into(),
        );
        self.run_until(|runner| runner.screen.is_none())
    }

    /// Closes the screen, kills the tools and prints the transcript.
    pub fn close(mut self) -> io::Result<()> {
        self.screen = None;
        self.processes.clear();
        // This removes the sockets that the killed tools have left behind.
        let _ = self.listener.listen(Instant::now() + STEP_TIMEOUT);
        writeln!(io::stdout(), "{}", self.transcript.join("\n").trim_start())
    }

    fn duration_of(&self, ticks: f32) -> Duration {
        let tick = if self.screen.is_some() { LIVE_TICK_MS } else { QUICK_TICK_MS };
        Duration::from_millis((tick as f32 * ticks).round() as u64)
    }

    fn show_command(&mut self, command: String) {
        self.show_status(format!("$ {command}"));
        self.transcript.push(command);
    }

    fn show_frame(&mut self) -> io::Result<Option<Key>> {
        let Some(screen) = &mut self.screen else {
            std::thread::sleep(FRAME / 10);
            return Ok((signals::received() > 0).then_some(Key::Quit));
        };
        screen.draw(&self.board, &self.caption)?;
        Ok(screen.next_key(FRAME))
    }

    /// Collects the output and the reports of the lesson's tools.
    fn refresh(&mut self) -> anyhow::Result<()> {
        self.processes.iter_mut().try_for_each(|process| process.poll(self.epoch))?;
        let (now, shown) = (Instant::now(), &self.processes[self.first_visible..]);
        let is_ours = |event: &ListenerEvent| match event {
            ListenerEvent::Local(report) => shown.iter().any(|process| process.pid() == report.pid),
            _ => true,
        };
        self.board.handle_events(self.listener.listen(now)?.into_iter().filter(is_ours), now);
        Ok(())
    }

    /// Stops the tools as well as the screen, so that the user misses nothing.
    fn pause(&mut self) -> anyhow::Result<()> {
        let (start, aside) =
            (Instant::now(), self.caption.aside.replace("Paused. Press space to continue.".into()));
        self.processes.iter_mut().for_each(|process| process.signal(Signal::STOP));
        loop {
            match self.show_frame()? {
                Some(Key::Quit) => return Err(Interruption::Quit.into()),
                Some(Key::Char(' ')) => break,
                _ => {}
            }
        }
        self.processes.iter_mut().for_each(|process| process.signal(Signal::CONT));
        (self.epoch, self.caption.aside) = (self.epoch + start.elapsed(), aside);
        Ok(())
    }
}

impl Index<ProcessId> for Runner {
    type Output = ToolProcess;

    fn index(&self, id: ProcessId) -> &ToolProcess {
        &self.processes[id]
    }
}
