//! `fanpipe top`: a live picture of running pipelines.
//!
//! A [`Board`] keeps the latest report of each tool, `layout` arranges the tools according to their
//! connections, and `view` draws the result.

mod board;
mod json;
mod layout;
mod screen;
mod tool;
mod unreported;
mod view;

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use clap::Args;
use fanpipe_core::flags::SecurityFlags;
use fanpipe_net::Address;
use fanpipe_os::signals;
use fanpipe_report::Listener;

pub use board::Board;
pub use screen::{Key, Screen};
pub use view::Caption;

/// How often reports are read and the screen is drawn.
pub const FRAME: Duration = Duration::from_millis(50);

const SNAPSHOT_INTERVAL: Duration = Duration::from_secs(1);

/// The first snapshot waits this long at most for tools to report.
const FIRST_SNAPSHOT_TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(Args)]
pub struct Flags {
    /// Also show the tools that --report to this address, such as '*:9997'; repeatable
    #[arg(short, long, value_name = "ENDPOINT", value_parser = Address::parser(fanpipe_report::PORT))]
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

/// Shows the live view until the user quits, or prints snapshots if the flags ask for them or
/// stdout is not a terminal.
pub fn run(flags: &Flags) -> anyhow::Result<()> {
    fanpipe_net::install_credentials(&flags.security.files())?;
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
    let mut due = Instant::now() + FIRST_SNAPSHOT_TIMEOUT;
    let wait_until = due + unreported::SETTLE_TIME;
    let (mut is_first, is_only_one) = (true, flags.once || !flags.json);
    while signals::received() == 0 {
        board.listen_to(listener)?;
        let silent_pids =
            Vec::from_iter(listener.pids().iter().filter(|&&pid| board.local(pid).is_none()));
        let is_due =
            Instant::now() >= due || (is_first && flags.bind.is_empty() && silent_pids.is_empty());
        let is_too_early = is_only_one && !board.is_settled() && Instant::now() < wait_until;
        if is_due && !is_too_early {
            for pid in silent_pids.iter().filter(|_| is_first) {
                log::warn!(
                    "the tool with process id {pid} is not shown, because it sent no report; it is stopped or stuck"
                );
            }
            let snapshot = if flags.json { json::snapshot(board) } else { view::as_text(board) };
            writeln!(io::stdout(), "{snapshot}")?;
            if is_only_one {
                break;
            }
            (due, is_first) = (Instant::now() + SNAPSHOT_INTERVAL, false);
        }
        std::thread::sleep(FRAME);
    }
    Ok(())
}
