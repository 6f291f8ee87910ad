//! Draws the live view on the terminal, and reads the keyboard.

use std::io::{self, IsTerminal};
use std::mem::ManuallyDrop;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use fanpipe_os::logging::LogHold;
use fanpipe_os::signals;
use ratatui::DefaultTerminal;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Position;

use crate::board::Board;
use crate::view::{self, Caption};

/// A key press that the caller has to handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    /// `q`, Escape, Ctrl-C or a signal.
    Quit,
    /// Any other character, in lower case.
    Char(char),
}

/// The terminal in full-screen mode. It is restored on drop, or by ratatui's hook after a panic.
pub struct Screen {
    /// This is never dropped: if the terminal has closed, ratatui's `Drop` panics while it tries to
    /// print an error.
    terminal: ManuallyDrop<DefaultTerminal>,
    events: Receiver<Event>,
    scroll: Position,
    colour: bool,
    _log_hold: Option<LogHold>,
}

impl Screen {
    /// Switches to full-screen mode. Log lines meant for the terminal are held back until the drop.
    pub fn open() -> io::Result<Self> {
        let colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        signals::count_quit_too();
        let _log_hold = io::stderr().is_terminal().then(LogHold::begin);
        let terminal = ManuallyDrop::new(ratatui::try_init()?);
        // A panic ends the process with no drop, and ratatui's hook leaves the cursor hidden.
        let restore_and_exit = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let _ = ratatui::crossterm::execute!(io::stdout(), ratatui::crossterm::cursor::Show);
            restore_and_exit(panic);
        }));
        // Keys are read on their own thread, because crossterm's read never returns once the
        // terminal has closed, and that must not prevent our exit.
        let (sender, events) = mpsc::sync_channel(16);
        fanpipe_os::start_thread("keyboard", move || {
            std::iter::from_fn(|| event::read().ok()).try_for_each(|event| sender.send(event))
        })?;
        Ok(Self { terminal, events, scroll: Position::ORIGIN, colour, _log_hold })
    }

    pub fn draw(&mut self, board: &Board, caption: &Caption) -> io::Result<()> {
        self.draw_with(|scroll, buffer| view::draw(board, caption, scroll, buffer))
    }

    pub(crate) fn draw_jobs(&mut self, board: &Board) -> io::Result<()> {
        self.draw_with(|scroll, buffer| view::draw_jobs(board, scroll, buffer))
    }

    pub(crate) fn scroll_to_start(&mut self) {
        self.scroll = Position::ORIGIN;
    }

    fn draw_with(&mut self, draw: impl FnOnce(&mut Position, &mut Buffer)) -> io::Result<()> {
        self.terminal.draw(|frame| {
            draw(&mut self.scroll, frame.buffer_mut());
            if !self.colour {
                view::remove_colour(frame.buffer_mut());
            }
        })?;
        Ok(())
    }

    /// Waits up to `timeout` for a key. The scrolling keys are handled here, and return `None`.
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
