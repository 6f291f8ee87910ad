//! `fanpipe demo`: lessons that run the real tools, and show only what is measured from them.
//!
//! A lesson is a script that tells a `Class` what to start, say and wait for.

mod actor;
mod class;
mod keys;
mod lessons;
mod table;

use std::io::{self, IsTerminal};

use clap::{Args, ValueEnum};

use class::{Class, Interruption};

#[derive(Args)]
pub struct Flags {
    #[arg(ignore_case = true, default_value = "round-robin")]
    lesson: Lesson,
}

#[derive(ValueEnum, Clone, Copy)]
enum Lesson {
    /// Four consumers take turns; one leaves and three share the rest
    RoundRobin,
    /// An early consumer gets more; --wait-for cures it
    LateJoiner,
    /// A flooding and a trickling producer are served in turn
    FairQueue,
    /// The device goes down, and producers fill up to their mark
    HighWater,
    /// The same jobs in plain and reliable mode, with one slow worker
    SlowWorker,
    /// A worker is killed, and then a device
    Crash,
}

pub fn run(flags: &Flags) -> anyhow::Result<()> {
    let script = match flags.lesson {
        Lesson::RoundRobin => lessons::round_robin,
        Lesson::LateJoiner => lessons::late_joiner,
        Lesson::FairQueue => lessons::fair_queue,
        Lesson::HighWater => lessons::high_water,
        Lesson::SlowWorker => lessons::slow_worker,
        Lesson::Crash => lessons::crash,
    };
    let name = flags.lesson.to_possible_value().expect("no lesson is hidden");
    let is_live = io::stdout().is_terminal() && io::stdin().is_terminal();
    let mut class = Class::begin(format!("fanpipe demo {}", name.get_name()), is_live)?;
    let result = script(&mut class).and_then(|table| class.conclude(&table));
    let result = result.or_else(|error| match error.downcast_ref() {
        Some(&Interruption::TakeOver(deed)) => class.hand_over(deed),
        Some(Interruption::Quit) if is_live => Ok(()),
        _ => Err(error),
    });
    class.end()?;
    result
}
