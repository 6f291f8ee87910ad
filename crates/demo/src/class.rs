//! Runs a lesson: live on a terminal, or quickly by itself.

use std::io::{self, Write};
use std::net::UdpSocket;
use std::ops::Index;
use std::time::{Duration, Instant};

use anyhow::ensure;
use fanpipe_core::report::{Figures, Heard, Listener};
use fanpipe_core::signals;
use fanpipe_top::{Board, Caption, FRAME, Key, Screen};
use rustix::process::Signal;

use crate::actor::{Actor, Part, free_port};
use crate::keys::{self, Deed, KEYS};
use crate::table::Table;

/// The pace of a lesson, in milliseconds: one that the eye can follow, and one for no eyes.
const LIVE_BEAT: u32 = 350;
const QUICK_BEAT: u32 = 25;

/// With nobody watching, a step that takes this long has gone wrong.
const PATIENCE: Duration = Duration::from_secs(30);

/// An actor, by its place in the cast.
pub type Id = usize;

/// Why a lesson's script ends early.
#[derive(Debug, thiserror::Error)]
#[error("the lesson was interrupted")]
pub enum Interruption {
    Quit,
    /// A key has changed the pipeline, so the script's story no longer fits it.
    TakeOver(Deed),
}

pub struct Class {
    pub cast: Vec<Actor>,
    /// Those before this one have left the screen.
    pub first_on_stage: Id,
    listener: Listener,
    board: Board,
    screen: Option<Screen>,
    caption: Caption,
    /// What is printed once the screen is free again.
    transcript: Vec<String>,
    /// When the lesson began, not counting its pauses.
    epoch: Instant,
    claims: Vec<UdpSocket>,
}

impl Class {
    pub fn begin(title: String, is_live: bool) -> anyhow::Result<Self> {
        Ok(Self {
            cast: Vec::new(),
            first_on_stage: 0,
            listener: Listener::open(&[])?,
            board: Board::new(Instant::now()),
            screen: is_live.then(Screen::open).transpose()?,
            caption: Caption { title, explanation: Some(String::new()), aside: None, keys: KEYS },
            transcript: Vec::new(),
            epoch: Instant::now(),
            claims: Vec::new(),
        })
    }

    /// So many beats, as a flag's value.
    pub fn beats(&self, beats: f32) -> String {
        format!("{}ms", self.duration_of(beats).as_millis())
    }

    pub fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    pub fn port(&mut self) -> anyhow::Result<u16> {
        let (port, claim) = free_port()?;
        self.claims.push(claim);
        Ok(port)
    }

    pub fn say(&mut self, words: impl Into<String>) {
        let words = words.into();
        self.transcript.push(format!("\n# {words}"));
        self.caption.explanation = Some(words);
    }

    /// Does as the keys say, from this one on, until the user quits.
    pub fn hand_over(&mut self, mut deed: Deed) -> anyhow::Result<()> {
        self.say("From here on, the keys are in charge.");
        loop {
            keys::obey(self, deed)?;
            match self.until(|_| false).map_err(anyhow::Error::downcast) {
                Err(Ok(Interruption::TakeOver(next))) => deed = next,
                Err(Err(error)) => return Err(error),
                _ => return Ok(()),
            }
        }
    }

    /// Shows a line that is no part of the lesson's story.
    pub fn remark(&mut self, words: String) {
        self.caption.aside = Some(words);
    }

    pub fn start(&mut self, part: Part) -> anyhow::Result<Id> {
        self.show_command(part.command_line());
        self.cast.push(Actor::start(part)?);
        Ok(self.cast.len() - 1)
    }

    /// Returns once it has exited.
    pub fn stop(&mut self, id: Id, signal: Signal) -> anyhow::Result<()> {
        let name = if signal == Signal::KILL { "KILL" } else { "INT" };
        self.show_command(format!("kill -{name} {}    # {}", self[id].pid(), self[id].part.name));
        self.cast[id].signal(signal);
        while self[id].is_running {
            std::thread::sleep(FRAME / 10);
            self.catch_up()?;
        }
        Ok(())
    }

    /// Ends all tools and empties the screen, for the next part of a lesson.
    pub fn clear_stage(&mut self) {
        self.cast.iter_mut().for_each(|actor| actor.signal(Signal::KILL));
        (self.first_on_stage, self.board) = (self.cast.len(), Board::new(Instant::now()));
    }

    pub fn figures(&self, id: Id) -> Figures {
        self.board.local(self[id].pid()).map(|report| report.figures.clone()).unwrap_or_default()
    }

    /// How many receivers it says that it has.
    pub fn receivers(&self, id: Id) -> usize {
        let report = self.board.local(self[id].pid());
        report.iter().flat_map(|report| &report.outputs).map(|output| output.peers).sum()
    }

    /// How many lines these have printed in all.
    pub fn printed(&self, ids: &[Id]) -> usize {
        ids.iter().map(|&id| self[id].lines.len()).sum()
    }

    /// Lets the tools run until something has happened.
    pub fn until(&mut self, happened: impl Fn(&Self) -> bool) -> anyhow::Result<()> {
        let start = Instant::now();
        while !happened(self) {
            ensure!(self.screen.is_some() || start.elapsed() < PATIENCE, "the lesson is stuck");
            match self.show_frame()? {
                Some(Key::Quit) => return Err(Interruption::Quit.into()),
                Some(Key::Char(' ')) => self.pause()?,
                Some(Key::Char(key)) => {
                    Deed::of(key).map_or(Ok(()), |deed| Err(Interruption::TakeOver(deed)))?;
                }
                None => {}
            }
            self.catch_up()?;
        }
        Ok(())
    }

    /// Waits until all that these have printed has been read, as their own reports tell.
    pub fn settle(&mut self, ids: &[Id]) -> anyhow::Result<()> {
        let is_read = |class: &Self, id: Id| {
            let figures = class.figures(id);
            !class[id].is_running || (!figures.busy && class[id].lines.len() as u64 >= figures.done)
        };
        // With more producers, a live pipeline may never be still.
        self.until(|class| class.screen.is_some() || ids.iter().all(|&id| is_read(class, id)))
    }

    /// Gives people time to read and look.
    pub fn dwell(&mut self, beats: f32) -> anyhow::Result<()> {
        let end = self.now() + self.duration_of(beats);
        self.until(|class| class.screen.is_none() || class.now() >= end)
    }

    /// On a terminal, the tools then run on for the user to play with.
    pub fn conclude(&mut self, table: &Table) -> anyhow::Result<()> {
        self.transcript.push(table.to_string());
        self.remark(
            "That is the lesson. Try the keys, or press q for its commands and figures.".into(),
        );
        self.until(|class| class.screen.is_none())
    }

    pub fn end(mut self) -> io::Result<()> {
        self.screen = None;
        self.cast.clear();
        // This removes the sockets that the killed tools have left behind.
        let _ = self.listener.listen(Instant::now() + PATIENCE);
        writeln!(io::stdout(), "{}", self.transcript.join("\n").trim_start())
    }

    fn duration_of(&self, beats: f32) -> Duration {
        let beat = if self.screen.is_some() { LIVE_BEAT } else { QUICK_BEAT };
        Duration::from_millis((beat as f32 * beats).round() as u64)
    }

    fn show_command(&mut self, command: String) {
        self.remark(format!("$ {command}"));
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

    fn catch_up(&mut self) -> anyhow::Result<()> {
        self.cast.iter_mut().try_for_each(|actor| actor.advance(self.epoch))?;
        let (now, on_stage) = (Instant::now(), &self.cast[self.first_on_stage..]);
        let is_ours = |heard: &Heard| match heard {
            Heard::Local(report) => on_stage.iter().any(|actor| actor.pid() == report.pid),
            _ => true,
        };
        self.board.hear(self.listener.listen(now)?.into_iter().filter(is_ours), now);
        Ok(())
    }

    /// Freezes the tools themselves, so that nothing is missed.
    fn pause(&mut self) -> anyhow::Result<()> {
        let (start, aside) =
            (Instant::now(), self.caption.aside.replace("Paused. Space goes on.".into()));
        self.cast.iter_mut().for_each(|actor| actor.signal(Signal::STOP));
        loop {
            match self.show_frame()? {
                Some(Key::Quit) => return Err(Interruption::Quit.into()),
                Some(Key::Char(' ')) => break,
                _ => {}
            }
        }
        self.cast.iter_mut().for_each(|actor| actor.signal(Signal::CONT));
        (self.epoch, self.caption.aside) = (self.epoch + start.elapsed(), aside);
        Ok(())
    }
}

impl Index<Id> for Class {
    type Output = Actor;

    fn index(&self, id: Id) -> &Actor {
        &self.cast[id]
    }
}
