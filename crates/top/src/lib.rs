//! `fanpipe top`: a live picture of running pipelines.
//!
//! A [`Board`] keeps the latest report of each tool, `layout` arranges the tools according to their
//! connections, and `view` draws the result. `jobs` and `metrics` are other views of the board.

mod board;
mod jobs;
mod json;
mod layout;
mod metrics;
mod screen;
mod tool;
mod unreported;
mod view;

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use clap::Args;
use fanpipe_core::flags::{SecurityFlags, everyday};
use fanpipe_net::Address;
use fanpipe_os::signals;
use fanpipe_report::Listener;
use fanpipe_web::AccessFlags;

pub use board::Board;
pub use screen::{Key, Screen};
pub use view::Caption;

/// How often reports are read and the screen is drawn.
pub const FRAME: Duration = Duration::from_millis(50);

const SNAPSHOT_INTERVAL: Duration = Duration::from_secs(1);

/// The first snapshot waits this long at most for tools to report.
const FIRST_SNAPSHOT_TIMEOUT: Duration = Duration::from_millis(1500);

const EVERYDAY: &[&str] = &["bind", "json", "once", "jobs", "metrics"];

const SHORT_HELP: &str = "\
Example: fanpipe top --jobs

Use --help to see all the flags.";

const LONG_HELP: &str = "\
The flags for web clients apply to --metrics, and the security flags to --bind.

Examples:
  fanpipe top                    watch the tools on this machine; q quits
  fanpipe top --jobs             find the job that has run longest
  fanpipe top --once --json      take one snapshot for a script
  fanpipe top --metrics 9996     serve http://localhost:9996/metrics";

#[derive(Args)]
#[command(after_help = SHORT_HELP, after_long_help = LONG_HELP)]
#[command(mut_args(everyday(EVERYDAY)))]
#[command(mut_group("AccessFlags", |group| group.requires("metrics")))]
pub struct Flags {
    /// Also show tools that --report here, such as '*:9997'; repeatable
    #[arg(short, long, value_name = "ENDPOINT", value_parser = Address::parser(fanpipe_report::PORT))]
    bind: Vec<Address>,

    /// Print a snapshot each second, as a line of JSON
    #[arg(long)]
    json: bool,

    /// Print one snapshot, and exit
    #[arg(long)]
    once: bool,

    /// Print a line for each running job, longest first, and exit
    #[arg(long)]
    jobs: bool,

    /// Serve /metrics to Prometheus, at PORT on loopback, HOST:PORT or '*:PORT'
    #[arg(long, value_name = "ENDPOINT", value_parser = Address::parser(metrics::PORT))]
    #[arg(conflicts_with_all = ["json", "once", "jobs"])]
    metrics: Option<Address>,

    #[command(flatten)]
    access: AccessFlags,

    #[command(flatten)]
    security: SecurityFlags,
}

/// Shows the live view until the user quits, or prints snapshots if stdout is not a terminal. The
/// flags may ask for snapshots or metrics instead.
pub fn run(flags: &Flags) -> anyhow::Result<()> {
    fanpipe_net::install_credentials(&flags.security.files())?;
    let mut listener = Listener::open(&flags.bind)?;
    if let Some(address) = &flags.metrics {
        return metrics::serve(address, &flags.access, listener);
    }
    let mut board = Board::new(Instant::now());
    if flags.json || flags.once || flags.jobs || !io::stdout().is_terminal() {
        return print_snapshots(flags, &mut listener, &mut board);
    }
    let caption = Caption { keys: &[("j", "jobs"), ("q", "quit")], ..Caption::default() };
    let (mut screen, mut shows_jobs) = (Screen::open()?, false);
    loop {
        board.listen_to(&mut listener)?;
        match shows_jobs {
            true => screen.draw_jobs(&board)?,
            false => screen.draw(&board, &caption)?,
        }
        match screen.next_key(FRAME) {
            Some(Key::Quit) => return Ok(()),
            Some(Key::Char('j')) => {
                shows_jobs = !shows_jobs;
                screen.scroll_to_start();
            }
            _ => {}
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
    let (mut is_first, is_only_one) = (true, flags.once || flags.jobs || !flags.json);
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
            print_snapshot(flags, board)?;
            if is_only_one {
                break;
            }
            (due, is_first) = (Instant::now() + SNAPSHOT_INTERVAL, false);
        }
        std::thread::sleep(FRAME);
    }
    Ok(())
}

fn print_snapshot(flags: &Flags, board: &Board) -> io::Result<()> {
    let lines = match (flags.jobs, flags.json) {
        (true, true) => jobs::json_lines(board),
        (true, false) => jobs::lines(board),
        (false, true) => vec![json::snapshot(board)],
        (false, false) => vec![view::as_text(board)],
    };
    lines.iter().try_for_each(|line| writeln!(io::stdout(), "{line}"))?;
    if let Some(note) = jobs::note(board).filter(|_| flags.jobs) {
        log::info!("{note}");
    }
    Ok(())
}
