//! `fanpipe top`: a live picture of running pipelines.
//!
//! Reports fill a [`Board`], `layout` arranges its tools as they are wired, and `view` draws that.

mod board;
mod json;
mod layout;
mod screen;
mod view;

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use clap::Args;
use fanpipe_core::report::{self, Listener};
use fanpipe_core::security::SecurityFlags;
use fanpipe_core::{Address, signals};

pub use board::{Board, State};
pub use screen::{Key, Screen};
pub use view::Caption;

/// How often reports are read and the screen is drawn.
pub const FRAME: Duration = Duration::from_millis(50);

const SNAPSHOT_INTERVAL: Duration = Duration::from_secs(1);

/// The first snapshot waits this long at most for tools to report.
const ROLL_CALL: Duration = Duration::from_millis(1500);

#[derive(Args)]
pub struct Flags {
    /// Also hear the tools that --report to this address, such as '*:9997'; repeatable
    #[arg(short, long, value_name = "ENDPOINT", value_parser = Address::parser(report::PORT))]
    bind: Vec<Address>,

    /// Print a snapshot each second, as a line of JSON
    #[arg(long)]
    json: bool,

    /// Print one snapshot, and exit
    #[arg(long)]
    once: bool,

    #[command(flatten)]
    security: SecurityFlags,
}

pub fn run(flags: &Flags) -> anyhow::Result<()> {
    flags.security.install()?;
    let mut listener = Listener::open(&flags.bind)?;
    let mut board = Board::new(Instant::now());
    if flags.json || flags.once || !io::stdout().is_terminal() {
        return print_snapshots(flags, &mut listener, &mut board);
    }
    let mut screen = Screen::open()?;
    loop {
        board.listen_to(&mut listener)?;
        screen.draw(&board, &Caption::default())?;
        if screen.next_key(FRAME) == Some(Key::Quit) {
            return Ok(());
        }
    }
}

fn print_snapshots(
    flags: &Flags,
    listener: &mut Listener,
    board: &mut Board,
) -> anyhow::Result<()> {
    let mut due = Instant::now() + ROLL_CALL;
    let mut is_first = true;
    while signals::received() == 0 {
        board.listen_to(listener)?;
        let unheard =
            Vec::from_iter(listener.pids().iter().filter(|&&pid| board.local(pid).is_none()));
        if Instant::now() >= due || (is_first && flags.bind.is_empty() && unheard.is_empty()) {
            for pid in unheard.iter().filter(|_| is_first) {
                log::warn!("the tool with process id {pid} is left out: it is stopped or stuck");
            }
            let snapshot = if flags.json { json::snapshot(board) } else { view::as_text(board) };
            writeln!(io::stdout(), "{snapshot}")?;
            if flags.once || !flags.json {
                break;
            }
            (due, is_first) = (Instant::now() + SNAPSHOT_INTERVAL, false);
        }
        std::thread::sleep(FRAME);
    }
    Ok(())
}
