//! The terminal, while it shows the live view.

use std::io::{self, IsTerminal};
use std::mem::ManuallyDrop;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use fanpipe_core::{LogHold, signals};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Position;

use crate::{Board, Caption, view};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    /// `q`, Escape, Ctrl-C or a signal.
    Quit,
    Char(char),
}

/// Puts the terminal back when dropped. After a panic, ratatui's hook does.
pub struct Screen {
    /// If the terminal has gone, ratatui's own drop panics in saying so.
    terminal: ManuallyDrop<DefaultTerminal>,
    events: Receiver<Event>,
    scroll: Position,
    colour: bool,
    _log_hold: Option<LogHold>,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        signals::count_quit_too();
        let _log_hold = io::stderr().is_terminal().then(LogHold::begin);
        let terminal = ManuallyDrop::new(ratatui::try_init()?);
        // Once the terminal has gone, crossterm reads on for ever, which must not keep us alive.
        let (sender, events) = mpsc::sync_channel(16);
        std::thread::spawn(move || {
            std::iter::from_fn(|| event::read().ok()).try_for_each(|event| sender.send(event))
        });
        Ok(Self { terminal, events, scroll: Position::ORIGIN, colour, _log_hold })
    }

    pub fn draw(&mut self, board: &Board, caption: &Caption) -> io::Result<()> {
        self.terminal.draw(|frame| {
            view::draw(board, caption, &mut self.scroll, frame.buffer_mut());
            if !self.colour {
                view::remove_colour(frame.buffer_mut());
            }
        })?;
        Ok(())
    }

    /// Waits for up to `timeout`. The keys that scroll are dealt with here.
    pub fn next_key(&mut self, timeout: Duration) -> Option<Key> {
        let KeyEvent { code, modifiers, .. } = match self.events.recv_timeout(timeout) {
            _ if signals::received() > 0 => return Some(Key::Quit),
            Ok(Event::Key(key)) => key,
            Err(RecvTimeoutError::Disconnected) => return Some(Key::Quit),
            _ => return None,
        };
        let (right, down) = match code {
            KeyCode::Char('c') if modifiers == KeyModifiers::CONTROL => return Some(Key::Quit),
            KeyCode::Char(_) if modifiers.contains(KeyModifiers::CONTROL) => return None,
            KeyCode::Char('q' | 'Q') | KeyCode::Esc => return Some(Key::Quit),
            KeyCode::Char(key) => return Some(Key::Char(key.to_ascii_lowercase())),
            KeyCode::Left => (-8, 0),
            KeyCode::Right => (8, 0),
            KeyCode::Up => (0, -1),
            KeyCode::Down => (0, 1),
            KeyCode::PageUp => (0, -15),
            KeyCode::PageDown => (0, 15),
            _ => (0, 0),
        };
        self.scroll.x = self.scroll.x.saturating_add_signed(right);
        self.scroll.y = self.scroll.y.saturating_add_signed(down);
        None
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if self.terminal.show_cursor().is_ok() {
            let _ = ratatui::try_restore();
        }
    }
}
