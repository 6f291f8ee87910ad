//! What the keys do during a live lesson. With two pipelines on the screen, they act on both.

use fanpipe_core::report::Kind;
use rustix::process::Signal;

use self::Deed::*;
use crate::actor::Part;
use crate::class::{Class, Id};

pub const KEYS: &[(&str, &str)] = &[
    ("a", "add worker"),
    ("k", "kill"),
    ("s", "slow"),
    ("p", "producer"),
    ("d", "device off/on"),
    ("space", "pause"),
    ("q", "quit"),
];

const MOST_TOOLS: usize = 250;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deed {
    AddWorker,
    KillWorker,
    SlowWorker,
    AddProducer,
    ToggleDevice,
}

impl Deed {
    pub fn of(key: char) -> Option<Self> {
        Some(match key {
            'a' => AddWorker,
            'k' => KillWorker,
            's' => SlowWorker,
            'p' => AddProducer,
            'd' => ToggleDevice,
            _ => return None,
        })
    }
}

pub fn obey(class: &mut Class, deed: Deed) -> anyhow::Result<()> {
    let kind = match deed {
        AddWorker | KillWorker | SlowWorker => Kind::Consumer,
        AddProducer => Kind::Producer,
        ToggleDevice => Kind::Device,
    };
    let mut pipelines = by_wiring(class, kind);
    let is_down = |peers: &Vec<Id>| !peers.iter().any(|&id| class[id].is_running);
    if deed == ToggleDevice && pipelines.iter().any(is_down) {
        pipelines.retain(is_down);
    }
    if pipelines.is_empty() {
        class.remark(format!("This lesson has no {}.", kind.name()));
    } else if matches!(deed, AddWorker | AddProducer)
        && class.cast.iter().filter(|actor| actor.is_running).count() >= MOST_TOOLS
    {
        class.remark(format!("{MOST_TOOLS} tools are enough for one lesson."));
        return Ok(());
    }
    for peers in pipelines {
        let running = peers.iter().copied().rfind(|&id| class[id].is_running);
        let first = class[peers[0]].part.clone();
        match (deed, running) {
            (AddWorker, Some(_)) if first.binds() => {
                class.remark("This consumer binds, and only one tool can bind an address.".into());
            }
            (AddWorker, _) => {
                let number = distinct_names(class, kind) + 1;
                class.start(Part::worker(number, &first.wiring, first.flags))?;
            }
            (AddProducer, _) => {
                let name = format!("extra-{}", distinct_names(class, kind));
                class.start(Part::producer(
                    &name,
                    &first.wiring,
                    format!("--counter -i {}", class.beats(1.0)),
                ))?;
            }
            (KillWorker, Some(id)) => class.stop(id, Signal::KILL)?,
            (SlowWorker, Some(id)) => {
                let slow = Part {
                    flags: format!("--delay {}", class.beats(10.0)),
                    ..class[id].part.clone()
                };
                class.stop(id, Signal::KILL)?;
                class.start(slow)?;
            }
            (ToggleDevice, Some(id)) => class.stop(id, Signal::KILL)?,
            (ToggleDevice, None) => drop(class.start(Part { flags: String::new(), ..first })?),
            _ => class.remark("No worker is left. Press a to add one.".into()),
        }
    }
    Ok(())
}

/// The tools of this kind on the stage, in sets that are wired alike.
fn by_wiring(class: &Class, kind: Kind) -> Vec<Vec<Id>> {
    let mut ids: Vec<_> = on_stage(class, kind).collect();
    ids.sort_by_key(|&id| &class[id].part.wiring);
    ids.chunk_by(|&a, &b| class[a].part.wiring == class[b].part.wiring).map(Vec::from).collect()
}

fn distinct_names(class: &Class, kind: Kind) -> usize {
    let names = on_stage(class, kind).map(|id| &class[id].part.name);
    names.collect::<std::collections::HashSet<_>>().len()
}

fn on_stage(class: &Class, kind: Kind) -> impl Iterator<Item = Id> {
    (class.first_on_stage..class.cast.len()).filter(move |&id| class[id].part.kind == kind)
}
