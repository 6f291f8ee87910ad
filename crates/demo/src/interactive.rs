//! Lets the user change a live lesson's pipeline with the keys. If two pipelines are on the screen,
//! a key acts on both.

use fanpipe_report::Kind;
use rustix::process::Signal;

use crate::process::ToolSpec;
use crate::runner::Action::{self, *};
use crate::runner::{Interruption, ProcessId, Runner};

const MAX_TOOLS: usize = 250;

/// Applies `action`, and then the action of each further key, until the user quits.
pub fn run(runner: &mut Runner, mut action: Action) -> anyhow::Result<()> {
    runner.explain("From here on, you control the pipeline with the keys below.");
    loop {
        apply(runner, action)?;
        match runner.run_until(|_| false).map_err(anyhow::Error::downcast) {
            Err(Ok(Interruption::TakeOver(next))) => action = next,
            Err(Err(error)) => return Err(error),
            _ => return Ok(()),
        }
    }
}

fn apply(runner: &mut Runner, action: Action) -> anyhow::Result<()> {
    let kind = match action {
        AddWorker | KillWorker | SlowWorker => Kind::Consumer,
        AddProducer => Kind::Producer,
        ToggleDevice => Kind::Device,
    };
    let mut pipelines = by_wiring(runner, kind);
    let is_down = |peers: &Vec<ProcessId>| !peers.iter().any(|&id| runner[id].is_running);
    if action == ToggleDevice && pipelines.iter().any(is_down) {
        pipelines.retain(is_down);
    }
    if pipelines.is_empty() {
        runner.show_status(format!("This lesson has no {}.", kind.name()));
    } else if matches!(action, AddWorker | AddProducer)
        && runner.processes.iter().filter(|process| process.is_running).count() >= MAX_TOOLS
    {
        runner.show_status(format!("A lesson can run at most {MAX_TOOLS} tools."));
        return Ok(());
    }
    for peers in pipelines {
        let running = peers.iter().copied().rfind(|&id| runner[id].is_running);
        let first = runner[peers[0]].spec.clone();
        match (action, running) {
            (AddWorker, Some(_)) if first.binds() => {
                runner.show_status(
                    "This consumer binds, and only one tool can bind an address.".into(),
                );
            }
            (AddWorker, _) => {
                let number = distinct_names(runner, kind) + 1;
                runner.start(ToolSpec::worker(number, &first.wiring, first.flags))?;
            }
            (AddProducer, _) => {
                let name = format!("extra-{}", distinct_names(runner, kind));
                runner.start(ToolSpec::producer(
                    &name,
                    &first.wiring,
                    format!("--counter -i {}", runner.ticks(1.0)),
                ))?;
            }
            (KillWorker, Some(id)) => runner.stop(id, Signal::KILL)?,
            (SlowWorker, Some(id)) => {
                let slow = ToolSpec {
                    flags: format!("--delay {}", runner.ticks(10.0)),
                    ..runner[id].spec.clone()
                };
                runner.stop(id, Signal::KILL)?;
                runner.start(slow)?;
            }
            (ToggleDevice, Some(id)) => runner.stop(id, Signal::KILL)?,
            (ToggleDevice, None) => drop(runner.start(ToolSpec { flags: String::new(), ..first })?),
            _ => runner.show_status("No worker is left. Press a to add one.".into()),
        }
    }
    Ok(())
}

/// The visible tools of this kind, grouped by their mode and endpoints.
fn by_wiring(runner: &Runner, kind: Kind) -> Vec<Vec<ProcessId>> {
    let mut ids: Vec<_> = visible(runner, kind).collect();
    ids.sort_by_key(|&id| &runner[id].spec.wiring);
    ids.chunk_by(|&a, &b| runner[a].spec.wiring == runner[b].spec.wiring).map(Vec::from).collect()
}

fn distinct_names(runner: &Runner, kind: Kind) -> usize {
    let names = visible(runner, kind).map(|id| &runner[id].spec.name);
    names.collect::<std::collections::HashSet<_>>().len()
}

fn visible(runner: &Runner, kind: Kind) -> impl Iterator<Item = ProcessId> {
    (runner.first_visible..runner.processes.len()).filter(move |&id| runner[id].spec.kind == kind)
}
