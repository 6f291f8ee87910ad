//! `fanpipe demo`: lessons that run the real tools, and show only what is measured from them.
//!
//! A lesson is a function that tells a `Runner` which tools to start, what to explain and what to
//! wait for.

mod interactive;
mod lessons;
mod process;
mod room;
mod runner;

use std::io::{self, IsTerminal};

use anyhow::ensure;
use clap::{Args, ValueEnum};
use fanpipe_net::Address;
use runner::{Interruption, Runner};

const SHORT_HELP: &str = "\
Example: fanpipe demo crash

Use --help to see what each lesson shows.";

#[derive(Args)]
#[command(after_help = SHORT_HELP, after_long_help = "Example: fanpipe demo crash")]
pub struct Flags {
    /// The lesson to run
    #[arg(ignore_case = true, default_value = "round-robin")]
    lesson: Lesson,

    /// For the room: PORT on loopback, HOST:PORT, or '*:PORT' to let phones in [default: 8080]
    #[arg(long, value_name = "ENDPOINT", value_parser = Address::parser(room::PORT))]
    listen: Option<Address>,
}

#[derive(ValueEnum, Clone, Copy)]
enum Lesson {
    /// Four consumers take turns; one leaves and three share the rest
    RoundRobin,
    /// An early consumer gets more, unless the sender uses --wait-for
    LateJoiner,
    /// A flooding and a trickling producer are served in turn
    FairQueue,
    /// The device goes down, and the producers' queues fill up
    HighWater,
    /// The same jobs in plain mode and in the default mode, with one slow worker
    SlowWorker,
    /// A worker is killed, and then a device
    Crash,
    /// The audience joins from their phones, and each person is a consumer
    Room,
}

/// Runs the lesson that `flags` names, and then prints its transcript.
pub fn run(flags: &Flags) -> anyhow::Result<()> {
    let script = match flags.lesson {
        Lesson::RoundRobin => lessons::round_robin,
        Lesson::LateJoiner => lessons::late_joiner,
        Lesson::FairQueue => lessons::fair_queue,
        Lesson::HighWater => lessons::high_water,
        Lesson::SlowWorker => lessons::slow_worker,
        Lesson::Crash => lessons::crash,
        Lesson::Room => {
            return room::run(flags.listen.as_ref().unwrap_or(&Address::loopback(room::PORT)));
        }
    };
    ensure!(flags.listen.is_none(), "--listen is only for `fanpipe demo room`");
    let name = flags.lesson.to_possible_value().expect("no lesson is hidden");
    let is_live = io::stdout().is_terminal() && io::stdin().is_terminal();
    let mut runner = Runner::new(format!("fanpipe demo {}", name.get_name()), is_live)?;
    let result = script(&mut runner).and_then(|table| runner.finish(&table));
    let result = result.or_else(|error| match error.downcast_ref() {
        Some(&Interruption::TakeOver(action)) => interactive::run(&mut runner, action),
        Some(Interruption::Quit) if is_live => Ok(()),
        _ => Err(error),
    });
    runner.close()?;
    result
}
