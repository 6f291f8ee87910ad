//! What the keys do during a live lesson. With two pipelines on the screen, they act on both.

use fanpipe_core::report::Kind;
use rustix::process::Signal;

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

pub fn obey(class: &mut Class, key: char) -> anyhow::Result<()> {
    let kind = match key {
        'a' | 'k' | 's' => Kind::Consumer,
        'p' => Kind::Producer,
        'd' => Kind::Device,
        _ => return Ok(()),
    };
    let mut pipelines = by_wiring(class, kind);
    let is_down = |peers: &Vec<Id>| !peers.iter().any(|&id| class[id].is_running);
    if key == 'd' && pipelines.iter().any(is_down) {
        pipelines.retain(is_down);
    }
    class.hand_over();
    if pipelines.is_empty() {
        class.remark(format!("This lesson has no {}.", kind.name()));
    } else if "ap".contains(key)
        && class.cast.iter().filter(|actor| actor.is_running).count() >= MOST_TOOLS
    {
        class.remark(format!("{MOST_TOOLS} tools are enough for one lesson."));
        return Ok(());
    }
    for peers in pipelines {
        let running = peers.iter().copied().rfind(|&id| class[id].is_running);
        let first = class[peers[0]].part.clone();
        match (key, running) {
            ('a', Some(_)) if first.wiring.contains("-b") => {
                class.remark("This consumer binds, and only one tool can bind an address.".into());
            }
            ('a', _) => {
                let number = distinct_names(class, kind) + 1;
                class.start(Part::worker(number, &first.wiring, first.flags))?;
            }
            ('p', _) => {
                let name = format!("extra-{}", distinct_names(class, kind));
                class.start(Part::producer(
                    &name,
                    &first.wiring,
                    format!("--counter -i {}", class.beats(1.0)),
                ))?;
            }
            ('k', Some(id)) => class.stop(id, Signal::KILL)?,
            ('s', Some(id)) => {
                let slow = Part {
                    flags: format!("--delay {}", class.beats(10.0)),
                    ..class[id].part.clone()
                };
                class.stop(id, Signal::KILL)?;
                class.start(slow)?;
            }
            ('d', Some(id)) => class.stop(id, Signal::KILL)?,
            ('d', None) => drop(class.start(Part { flags: String::new(), ..first })?),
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
